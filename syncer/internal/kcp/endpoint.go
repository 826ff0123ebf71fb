package kcp

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

const (
	// bindingLag is how long a shard gets to act on a change of bindings before we list again.
	bindingLag = time.Second
	// fluxPeriod is how long after such a change the watches stay suspect. It covers the new list.
	fluxPeriod = 30 * time.Second
)

// An endpoint is one shard's view of the export's tenants.
//
// A shard serves a watch across workspaces by the schema of any one binding,
// and keeps to it. A watch that is opened while tenants move to a new schema
// can therefore drop the new fields for good, with no error. So the endpoint
// follows the bindings, and has a resource listed again when its schemas change.
type endpoint struct {
	*kube.Server

	stop context.CancelFunc

	mu      sync.Mutex // guards the two below
	bound   map[schema.GroupResource]sets.Set[string]
	changed map[schema.GroupResource]time.Time
}

func openEndpoint(ctx context.Context, server *kube.Server) *endpoint {
	e := &endpoint{Server: server, changed: map[schema.GroupResource]time.Time{}}
	ctx, e.stop = context.WithCancel(ctx)
	go e.followBindings(ctx)
	return e
}

func (e *endpoint) followBindings(ctx context.Context) {
	const boundResources = "status.boundResources"
	changed := kube.NewSignal()
	cache, release := e.Watch(kube.Query{Resource: bindings.GroupVersionResource}, kube.Handler{
		State: changed.Raise,
		Object: func(before, after *kube.Object) {
			if before == nil || after == nil || before.Field(boundResources).Raw != after.Field(boundResources).Raw {
				changed.Raise()
			}
		},
	})
	defer release()

	for changed.Wait(ctx) {
		bound := map[schema.GroupResource]sets.Set[string]{}
		for _, binding := range cache.All() {
			for _, item := range binding.Field(boundResources).Array() {
				resource := schema.GroupResource{Group: item.Get("group").Str, Resource: item.Get("resource").Str}
				bound[resource] = bound[resource].Union(sets.New(item.Get("schema.UID").Str))
			}
		}
		outdated := e.note(bound)
		if len(outdated) > 0 && !kube.Sleep(ctx, bindingLag) {
			return
		}
		for _, resource := range outdated {
			e.Relist(resource)
		}
	}
}

// note returns the resources whose set of schemas has changed.
func (e *endpoint) note(bound map[schema.GroupResource]sets.Set[string]) (outdated []schema.GroupResource) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.changed, func(_ schema.GroupResource, at time.Time) bool { return time.Since(at) > fluxPeriod })
	for resource, schemas := range bound {
		if before := e.bound[resource]; len(before) > 0 && !before.Equal(schemas) {
			outdated, e.changed[resource] = append(outdated, resource), time.Now()
		}
	}
	e.bound = bound
	return outdated
}

// InFlux reports whether the watches on a resource at an endpoint may be dropping fields.
func (p *Provider) InFlux(server *kube.Server, resource schema.GroupResource) bool {
	p.mu.Lock()
	e := p.endpoints[server.URL]
	p.mu.Unlock()
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.bound[resource]) > 1 || time.Since(e.changed[resource]) < fluxPeriod
}
