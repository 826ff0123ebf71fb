package syncer

import (
	"errors"
	"fmt"
	"maps"
	"net/http"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/lease"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// restrain returns a copy of a config with a rate limit of its own, and in a dry run with no way to write.
func (a *agent) restrain(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1
	if a.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(a.QPS, a.Burst)
	}
	if a.DryRun { // A fence that never gets a lease stops any write that the dry run has missed.
		config.Wrap(lease.NewFence(nil, 0).Wrap)
	}
	return config
}

// addKCP makes the workspaces of a kcp tenants.
func (a *agent) addKCP(mgr *lease.Manager, provider *kcp.Provider) error {
	a.tenancy, a.kcp = provider, provider
	a.connections[object.TenantSide] = connection{provider.Ready, provider.Pulse}
	provider.Subscribe(a.recheckOnNews(provider, mgr.Elected()))
	return errors.Join(
		mgr.Add(everywhere(provider.Start)),
		mgr.AddReadyzCheck("kcp", a.connections[object.TenantSide].check),
	)
}

// addClusters makes plain clusters tenants, beside any that there are.
func (a *agent) addClusters(mgr *lease.Manager) error {
	selects := a.TenantClusterSelector
	if selects == nil {
		selects = labels.Everything()
	}
	a.clusters = cluster.New(cluster.Config{
		Service: a.service, Namespace: a.Namespace, Agent: a.Name, Definitions: a.directory, DryRun: a.dryRun,
		Selects: selects, Roster: a.roster,
		Prepare: func(config *rest.Config) *rest.Config { return mgr.Fenced(a.restrain(config)) },
	})
	if a.tenancy == nil {
		a.tenancy = a.clusters
	} else {
		a.tenancy = tenancy.Joint{First: a.tenancy, Second: a.clusters}
	}
	_, err := a.directory.definitionEvents.AddEventHandler(onChange(
		func(*definition) { a.clusters.Refresh() },
		func(before, after *definition) bool { return !maps.Equal(before.Labels, after.Labels) },
	))
	if !a.DryRun {
		a.clusterWriter = &clusterWriter{agent: a}
		err = errors.Join(err, mgr.Add(a.clusterWriter))
	}
	return errors.Join(err,
		mgr.Add(everywhere(a.clusters.Start)),
		mgr.AddReadyzCheck("tenantclusters", func(*http.Request) error { return a.clusters.Ready() }),
	)
}

// recheckOnNews returns a listener that retries the definitions which were waiting for kcp. On a standby it also warms
// the endpoints that have appeared.
func (a *agent) recheckOnNews(provider *kcp.Provider, elected <-chan struct{}) func() {
	var last string // Listeners are called from one goroutine.
	return func() {
		news := fmt.Sprint(provider.Ready() == nil)
		for _, endpoint := range provider.Endpoints("") {
			news += endpoint.Server().URL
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
