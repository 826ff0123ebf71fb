package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor/lease"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// shutdownMargin is the time that a stop may take beyond the drain.
const shutdownMargin = 5 * time.Second

// Run runs the agent until ctx ends, and then drains every child. If the lease
// is lost it returns an error at once, and the process must exit.
func Run(ctx context.Context, options Options) (err error) {
	var kcpConfig *rest.Config
	if options.KCPKubeconfig != "" || !options.TenantClusters {
		if kcpConfig, err = apiserver.FollowKubeconfig(options.KCPKubeconfig); err != nil {
			return fmt.Errorf("--kcp-kubeconfig: %w", err)
		}
	}
	publishes := !slices.Contains(options.Disabled, PartSchemas) && !slices.Contains(options.Disabled, PartExport)
	if options.TenantClusters && !publishes {
		return errors.New("with --tenant-clusters the agent publishes, so --disabled-controllers takes only sync")
	}
	if options.LoadService != nil {
		if options.Service, err = apiserver.Follow(options.LoadService); err != nil {
			return fmt.Errorf("the service cluster's kubeconfig: %w", err)
		}
	}
	a := &agent{Options: options}
	if a.DryRun {
		a.dryRun, a.Election = apiserver.NewDryRun(), nil
	}
	managerOptions, err := a.forManager()
	if err != nil {
		return err
	}
	var provider *kcp.Provider
	mgr, err := lease.NewManager(a.restrain(a.Service), managerOptions)
	if err == nil && kcpConfig != nil {
		if provider, err = kcp.New(mgr.Fenced(a.restrain(kcpConfig)), a.EndpointSlice, a.Name, a.dryRun); err != nil {
			return fmt.Errorf("--kcp-kubeconfig: %w", err)
		}
		provider.Remaps = a.EndpointRemaps
	}
	if err == nil {
		err = a.setUp(ctx, mgr, provider)
	}
	if meta.IsNoMatchError(err) {
		return errors.New("the service cluster has no PublishedResource CRD; install the chart, or apply apis/crds")
	}
	if err != nil {
		return fmt.Errorf("set up against the service cluster at %s: %w", a.Service.Host, err)
	}
	return mgr.Start(ctx)
}

func (o Options) forManager() (manager.Options, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)); err != nil {
		return manager.Options{}, err
	}
	options := manager.Options{
		Scheme:      scheme,
		BaseContext: func() context.Context { return runtimelog.IntoContext(context.Background(), runtimelog.Log) },
		Cache: cache.Options{NewInformer: newInformer, ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.PublishedResource{}: {Label: o.Selector, Transform: cache.TransformStripManagedFields()},
			&object.CRD{}:                 {Transform: outlineCRD},
		}},
		Metrics:                 metricsserver.Options{BindAddress: cmp.Or(o.MetricsAddress, "0")},
		HealthProbeBindAddress:  o.HealthAddress,
		PprofBindAddress:        o.PprofAddress,
		GracefulShutdownTimeout: new(o.DrainTimeout + shutdownMargin),
	}
	if o.Election == nil {
		return options, nil
	}

	options.LeaderElection, options.LeaderElectionReleaseOnCancel = true, true
	options.LeaderElectionNamespace, options.LeaderElectionID = o.Namespace, record.LeasePrefix+o.Name
	options.LeaderElectionConfig = o.Service // Renewals must not queue behind the rate limit.
	options.LeaseDuration, options.RenewDeadline = &o.Election.LeaseDuration, &o.Election.RenewDeadline
	options.RetryPeriod = &o.Election.RetryPeriod
	return options, nil
}

func newInformer(
	source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(apiserver.Unbroken(source), example, resync, indexers)
}

// everywhere is a runnable that standbys run too.
type everywhere func(ctx context.Context) error

func (run everywhere) Start(ctx context.Context) error { return run(ctx) }
func (everywhere) NeedLeaderElection() bool            { return false }

// A connection is how the agent stands with the server of one side.
type connection struct {
	// watching says why the watches that the agent cannot do without are not running.
	watching func() error
	pulse    *apiserver.Pulse
}

// check is for /readyz. It may send a request.
func (c connection) check(probe *http.Request) error {
	if err := c.watching(); err != nil {
		return err
	}
	return c.pulse.Take(probe.Context())
}

func (c connection) usable() bool { return cmp.Or(c.watching(), c.pulse.Last()) == nil }
