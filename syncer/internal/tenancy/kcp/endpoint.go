package kcp

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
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
	// err is set while the bindings cannot be watched. Nothing is known of their schemas then.
	err     error
	cohorts []*cohort
	bound   map[schema.GroupResource]sets.Set[string]
	changed map[schema.GroupResource]time.Time
}

func openEndpoint(ctx context.Context, server *apiserver.Server) *endpoint {
	e := &endpoint{server: server, err: failure.ErrFilling, changed: map[schema.GroupResource]time.Time{}}
	ctx, e.stop = context.WithCancel(ctx)
	go e.followBindings(ctx)
	return e
}

func (e *endpoint) Server() *apiserver.Server { return e.server }
func (*endpoint) Sole() string                { return "" }

func (*endpoint) Enforced(schema.GroupVersionResource) (*admission.Schema, error) { return nil, nil }

// KindDeleted takes the deletion of a binding for that of each of its objects, as api-syncagent does.
func (*endpoint) KindDeleted(context.Context, schema.GroupVersionResource, *object.Object) (bool, error) {
	return false, nil
}

func (*endpoint) Tenant(reader tenancy.Reader) tenancy.Tenant { return workspace{reader} }

func (e *endpoint) followBindings(ctx context.Context) {
	changed := apiserver.NewSignal()
	cache, release := e.server.Watch(apiserver.Query{Resource: bindings.GroupVersionResource}, apiserver.Handler{
		State: changed.Raise,
		Object: func(before, after *object.Object) {
			if before == nil || after == nil || standingOf(before) != standingOf(after) {
				changed.Raise()
			}
		},
	})
	defer release()

	for changed.Wait(ctx) {
		_, err := cache.State()
		for _, resource := range e.note(cohortsOf(cache.All()), err) {
			e.relistSoon(resource)
		}
	}
}

func (e *endpoint) relistSoon(resource schema.GroupResource) {
	time.AfterFunc(bindingLag, func() { e.server.Relist(resource) })
}

// note returns the resources whose set of schemas has changed.
func (e *endpoint) note(cohorts []*cohort, err error) (outdated []schema.GroupResource) {
	bound := map[schema.GroupResource]sets.Set[string]{}
	for _, c := range cohorts {
		for resource, has := range c.schemas {
			bound[resource] = bound[resource].Union(sets.New(has.uid))
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.changed, func(_ schema.GroupResource, at time.Time) bool { return time.Since(at) > suspectPeriod })
	for resource, uids := range bound {
		if before := e.bound[resource]; len(before) > 0 && !before.Equal(uids) {
			outdated, e.changed[resource] = append(outdated, resource), time.Now()
		}
	}
	e.bound, e.cohorts, e.err = bound, cohorts, err
	return outdated
}

func (e *endpoint) Bindings(demand tenancy.Demand) tenancy.Bindings {
	e.mu.Lock()
	defer e.mu.Unlock()
	sum := tenancy.Bindings{Err: e.err}
	for _, c := range e.cohorts {
		sum.Add(c.judge(demand))
	}
	return sum
}

func (e *endpoint) MayOmitFields(resource schema.GroupResource) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.err != nil || len(e.bound[resource]) > 1 || time.Since(e.changed[resource]) < suspectPeriod
}

// CheckRevision passes, since no workspace can choose its own.
func (*endpoint) CheckRevision(context.Context, schema.GroupResource) error { return nil }
