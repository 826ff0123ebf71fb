package kcp

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

const (
	// bindingLag is how long a shard gets to act on a change of bindings before we list again.
	bindingLag = time.Second
	// suspectPeriod is how long after such a change the watches may omit fields. It covers the new list.
	suspectPeriod = 30 * time.Second
)

// An endpoint is one shard's view of the export's tenants.
//
// A shard serves a watch across workspaces by the schema of any one binding,
// and keeps to it. A watch that is opened while tenants move to a new schema
// can therefore drop the new fields for good, with no error. So the endpoint
// follows the bindings, and has a resource listed again when its schemas change.
type endpoint struct {
	server *apiserver.Server
	stop   context.CancelFunc

	mu sync.Mutex // guards the fields below
	// following is unset while the bindings cannot be watched. Nothing is known of their schemas then.
	following bool
	bound     map[schema.GroupResource]sets.Set[string]
	changed   map[schema.GroupResource]time.Time
}

func openEndpoint(ctx context.Context, server *apiserver.Server) *endpoint {
	e := &endpoint{server: server, changed: map[schema.GroupResource]time.Time{}}
	ctx, e.stop = context.WithCancel(ctx)
	go e.followBindings(ctx)
	return e
}

func (e *endpoint) Server() *apiserver.Server                 { return e.server }
func (*endpoint) Tenant(reader tenancy.Reader) tenancy.Tenant { return workspace{reader} }

func (e *endpoint) followBindings(ctx context.Context) {
	const boundResources = "status.boundResources"
	changed := apiserver.NewSignal()
	cache, release := e.server.Watch(apiserver.Query{Resource: bindings.GroupVersionResource}, apiserver.Handler{
		State: changed.Raise,
		Object: func(before, after *object.Object) {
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
		_, err := cache.State()
		for _, resource := range e.note(bound, err == nil) {
			e.relistSoon(resource)
		}
	}
}

func (e *endpoint) relistSoon(resource schema.GroupResource) {
	time.AfterFunc(bindingLag, func() { e.server.Relist(resource) })
}

// note returns the resources whose set of schemas has changed.
func (e *endpoint) note(
	bound map[schema.GroupResource]sets.Set[string], following bool,
) (outdated []schema.GroupResource) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.changed, func(_ schema.GroupResource, at time.Time) bool { return time.Since(at) > suspectPeriod })
	for resource, uids := range bound {
		if before := e.bound[resource]; len(before) > 0 && !before.Equal(uids) {
			outdated, e.changed[resource] = append(outdated, resource), time.Now()
		}
	}
	e.bound, e.following = bound, following
	return outdated
}

func (e *endpoint) MayOmitFields(resource schema.GroupResource) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.following || len(e.bound[resource]) > 1 || time.Since(e.changed[resource]) < suspectPeriod
}
