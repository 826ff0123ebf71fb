// Package engine copies the objects of one definition, for as long as its child runs.
package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// Tenants is all that an engine knows of where tenants live.
type Tenants interface {
	// Endpoints returns the servers that hold the tenants' objects. None is normal.
	Endpoints() []*kube.Server
	// Subscribe calls listener when the endpoints may have changed.
	Subscribe(listener func()) (cancel func())
	// InFlux reports whether the watches on a resource at an endpoint may be dropping fields.
	InFlux(endpoint *kube.Server, resource schema.GroupResource) bool
	// Path returns the readable name of the tenant that a view is of.
	Path(v *view.View) (string, error)
	// Granted fails unless that tenant lets the agent see a resource.
	Granted(v *view.View, resource schema.GroupResource) error
}

// Settings are the same for every definition of an agent.
type Settings struct {
	// Agent and Namespace are the agent's.
	Agent, Namespace string
	// Workers is the number of objects in flight at each endpoint.
	Workers      int
	ResyncPeriod time.Duration
	// AdoptUnlinked takes over an object that has a copy's name and belongs to nobody.
	AdoptUnlinked bool
	// AllEvents adds Normal events to the warnings that tenants get.
	AllEvents bool
	// ForeignSchemas is set if the schemas in kcp are not the agent's own.
	ForeignSchemas bool
}

// Meter is told of an engine's work.
type Meter interface {
	// Synced gets the time from an object's change to the end of the pass over it.
	Synced(latency time.Duration)
	Failed()
}

// Config is what an engine works with.
type Config struct {
	Settings

	Plan    *plan.Plan
	Owner   link.Owner
	Service *kube.Server
	Tenants Tenants
	Meter   Meter
	// ServiceEpoch and TenantEpoch change when the kind is redefined on that side, and it must be listed afresh.
	ServiceEpoch, TenantEpoch string
	// MayBePrimary reports whether some agent could be syncing a resource in its own right.
	MayBePrimary func(resource schema.GroupResource) bool
}

// Engine runs once. Health may be called at any time.
type Engine struct {
	Config

	copier *copier.Copier
	copies *kube.Cache
	// warmed releases the watches that Warm opened.
	warmed []func()

	mu      sync.Mutex // guards shards and orphans
	shards  map[*kube.Server]*shard
	orphans orphanCount
}

// New acquires nothing.
func New(config Config) *Engine { return &Engine{Config: config, copier: copier.New()} }

func (e *Engine) copiesQuery() kube.Query {
	return kube.Query{Resource: e.Plan.Service.GroupVersionResource, Epoch: e.ServiceEpoch}
}

func (e *Engine) copiesResource() view.Resource {
	return view.Resource{Side: v1alpha1.SideService, GroupVersionResource: e.Plan.Service.GroupVersionResource}
}

func (e *Engine) sourcesQuery() kube.Query {
	return kube.Query{Resource: e.Plan.Tenant.GroupVersionResource, Epoch: e.TenantEpoch}
}

// Warm opens the watches that Run will need, and waits for the copies to be
// listed. Unless served is set, kcp has another schema for the kind, or none,
// and listing the sources now would prune them by the wrong one.
func (e *Engine) Warm(ctx context.Context, served bool) error {
	open := func(server *kube.Server, query kube.Query) *kube.Cache {
		cache, release := server.Watch(query, kube.Handler{})
		e.warmed = append(e.warmed, release)
		return cache
	}
	e.copies = open(e.Service, e.copiesQuery())
	for _, entry := range e.Plan.Related {
		open(e.Service, kube.Query{Resource: entry.On(v1alpha1.SideService)})
	}
	for _, endpoint := range e.Tenants.Endpoints() {
		if served {
			open(endpoint, e.sourcesQuery())
		}
		for _, entry := range e.Plan.Related {
			open(endpoint, kube.Query{Resource: entry.On(v1alpha1.SideKCP)})
		}
	}
	if err := e.copies.Wait(ctx); err != nil {
		return fmt.Errorf("watch %s in the service cluster: %w", e.Plan.Service.GroupResource(), err)
	}
	return nil
}

// Close releases what Warm opened.
func (e *Engine) Close() {
	for _, release := range e.warmed {
		release()
	}
}

// Run follows the endpoints, with a shard for each, until drain closes or ctx
// ends. It returns once every pass in flight has.
func (e *Engine) Run(ctx context.Context, drain <-chan struct{}) {
	changed := kube.NewSignal()
	defer e.Tenants.Subscribe(changed.Raise)()
	_, release := e.Service.Watch(e.copiesQuery(), kube.Handler{Object: e.copyChanged})
	defer release()

	var running sync.WaitGroup
	defer running.Wait()
	for first := true; ; first = false {
		e.followEndpoints(ctx, drain, &running)
		if first {
			// Only the copies stay held, or an endpoint that leaves the slice would be watched on.
			for _, release := range e.warmed[1:] {
				release()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-drain:
			return
		case <-changed:
		}
	}
}

func (e *Engine) followEndpoints(ctx context.Context, drain <-chan struct{}, running *sync.WaitGroup) {
	shards := map[*kube.Server]*shard{}
	for _, endpoint := range e.Tenants.Endpoints() {
		if shards[endpoint] = e.shards[endpoint]; shards[endpoint] == nil {
			shards[endpoint] = newShard(e, endpoint)
		}
	}
	e.mu.Lock()
	before := e.shards
	e.shards, e.orphans.stale = shards, e.orphans.stale || !maps.Equal(before, shards)
	e.mu.Unlock()

	for endpoint, shard := range before {
		if shards[endpoint] == nil {
			shard.abandon()
		}
	}
	// A shard starts only now that copyChanged can find it, so it misses nothing.
	for endpoint, shard := range shards {
		if before[endpoint] == nil {
			var work context.Context
			work, shard.abandon = context.WithCancel(ctx)
			running.Go(func() { shard.run(work, drain) })
		}
	}
}

func (e *Engine) currentShards() []*shard {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.shards))
}

// copyChanged wakes the source of a copy, at whichever endpoint that is.
func (e *Engine) copyChanged(before, after *kube.Object) {
	shards := e.currentShards()
	if after == nil {
		for _, shard := range shards {
			shard.views.Notify(e.copiesResource(), before, nil) // Another source may be waiting for the name.
		}
	}
	for _, object := range []*kube.Object{before, after} {
		if object == nil {
			continue
		}
		if source, ours := e.sourceOf(object); ours {
			if !sourceExists(shards, source) {
				e.recountOrphans()
			}
			for _, shard := range shards {
				shard.copyChanged(source, object, after == nil)
			}
		}
	}
}

// sourceOf returns the source that an object claims to be a copy of.
func (e *Engine) sourceOf(object *kube.Object) (source kube.Key, found bool) {
	if record, err := link.Skim(object); err == nil {
		if record.Source == nil || record.Source.Resource != e.Plan.Tenant.GroupResource().String() {
			return source, false
		}
		return record.Source.Key(), true
	}
	source = link.MarkedSource(object)
	return source, source.Cluster != "" && source.Name != ""
}
