package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/kcp"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/publish"
)

type (
	definition      = v1alpha1.PublishedResource
	childSupervisor = supervisor.Supervisor[*definition, *child]
)

// agent is what the children of one process share.
type agent struct {
	Options

	service    *kube.Server
	provider   *kcp.Provider
	publisher  *publish.Publisher
	directory  *directory
	resources  resourceLocks
	supervisor *childSupervisor
	statuses   *statusWriter
	metrics    *metrics
	dryRun     *kube.DryRun
}

func setUp(ctx context.Context, mgr manager.Manager, provider *kcp.Provider, dryRun *kube.DryRun, options Options) (err error) {
	a := &agent{Options: options, provider: provider, dryRun: dryRun, publisher: publish.New(options.Name, provider)}
	if a.service, err = kube.NewServer(mgr.GetConfig(), mgr.GetHTTPClient(), kube.Settings{Index: link.Terms, DryRun: dryRun}); err != nil {
		return err
	}
	if a.directory, err = newDirectory(ctx, mgr.GetCache()); err != nil {
		return err
	}
	a.supervisor, err = supervisor.New(supervisor.Options[*definition, *child]{
		Definitions:  a.directory.definitionEvents,
		Validate:     a.validate,
		LastValid:    lastValid,
		Observe:      a.observe,
		Elected:      mgr.Elected(),
		DrainTimeout: options.DrainTimeout,
	})
	if err != nil {
		return err
	}
	if a.statuses, err = newStatusWriter(mgr, a, ctx.Done()); err != nil {
		return err
	}
	if a.metrics, err = newMetrics(a); err != nil {
		return err
	}
	provider.Subscribe(a.recheckOnNews(mgr.Elected()))

	return errors.Join(
		a.directory.notify(a.recheck),
		mgr.Add(everywhere(provider.Start)),
		mgr.Add(a.supervisor),
		mgr.AddHealthzCheck("children", probe(a.supervisor.Healthy)),
		mgr.AddReadyzCheck("service-cluster", probe(a.directory.ready)),
		mgr.AddReadyzCheck("kcp", probe(func() error {
			_, err := provider.Export()
			return err
		})),
	)
}

func (a *agent) enabled(part string) bool { return !slices.Contains(a.Disabled, part) }

func (a *agent) recheck(name string) { a.supervisor.Recheck(client.ObjectKey{Name: name}) }

func (a *agent) observe(key client.ObjectKey, event supervisor.Event) {
	a.metrics.observe(key.Name, event)
	a.statuses.refresh(key.Name)
}

// recheckOnNews returns a listener that retries the definitions which were
// waiting for kcp. On a standby it also warms the endpoints that have appeared.
func (a *agent) recheckOnNews(elected <-chan struct{}) func() {
	var last string // Listeners are called from one goroutine.
	return func() {
		_, err := a.provider.Export()
		news := fmt.Sprint(err == nil)
		for _, endpoint := range a.provider.Endpoints() {
			news += endpoint.URL
		}
		if news == last {
			return
		}
		last = news
		for key, status := range a.supervisor.Statuses() {
			select {
			case <-elected:
				if status.PrepareErr == nil && status.State == supervisor.Running {
					continue
				}
			default:
			}
			a.supervisor.Recheck(key)
		}
	}
}

// lastValid returns a definition as it was when it was last prepared.
func lastValid(current *definition) (*definition, bool) {
	if current.Status.LastValid == nil {
		return nil, false
	}
	previous := *current
	previous.Spec, previous.Generation = current.Status.LastValid.Spec, current.Status.LastValid.Generation
	return &previous, true
}
