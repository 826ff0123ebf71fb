package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/flowcontrol"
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
func Run(ctx context.Context, options Options) error {
	kcpConfig, err := apiserver.FollowKubeconfig(options.KCPKubeconfig)
	if err != nil {
		return fmt.Errorf("--kcp-kubeconfig: %w", err)
	}
	service := rest.CopyConfig(options.Service)
	var dryRun *apiserver.DryRun
	if options.DryRun {
		dryRun, options.Election = apiserver.NewDryRun(), nil
		// A fence that never gets a lease stops any write that the dry run has missed.
		service.Wrap(lease.NewFence(nil, 0).Wrap)
		kcpConfig.Wrap(lease.NewFence(nil, 0).Wrap)
	}
	managerOptions, err := options.forManager()
	if err != nil {
		return err
	}
	for _, config := range []*rest.Config{service, kcpConfig} {
		config.QPS = -1
		if options.QPS > 0 {
			config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(options.QPS, options.Burst)
		}
		if fence, elected := managerOptions.LeaderElectionResourceLockInterface.(*lease.Fence); elected {
			config.Wrap(fence.Wrap)
		}
	}
	provider, err := kcp.New(kcpConfig, options.EndpointSlice, options.Name, dryRun)
	if err != nil {
		return fmt.Errorf("--kcp-kubeconfig: %w", err)
	}

	mgr, err := manager.New(service, managerOptions)
	if err == nil {
		err = (&agent{Options: options, dryRun: dryRun}).setUp(ctx, mgr, provider)
	}
	if meta.IsNoMatchError(err) {
		return errors.New("the service cluster has no PublishedResource CRD; install the chart, or apply apis/crds")
	}
	if err != nil {
		return fmt.Errorf("set up against the service cluster at %s: %w", service.Host, err)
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

	host, _ := os.Hostname() // It only makes the identity readable.
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	name, timing := record.LeasePrefix+o.Name, o.Election
	lock, err := resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, o.Namespace, name, holder, o.Service, timing.RenewDeadline)
	if err != nil {
		return options, fmt.Errorf("set up leader election: %w", err)
	}
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionReleaseOnCancel = true, name, true
	options.LeaderElectionResourceLockInterface = lease.NewFence(lock, timing.RenewDeadline)
	options.LeaseDuration, options.RenewDeadline = &timing.LeaseDuration, &timing.RenewDeadline
	options.RetryPeriod = &timing.RetryPeriod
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

// probe adapts a check to the health server, which names it when it fails.
func probe(check func() error) func(*http.Request) error {
	return func(*http.Request) error { return check() }
}
