package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// sweepDelay lets one sweep cover a burst of deletions.
const sweepDelay = time.Second

// sweeps holds which tenants are due for a sweep of their related objects, and what the last one of each has left.
type sweeps struct {
	mu   sync.Mutex
	due  sets.Set[string]
	left map[string]leftovers
}

type leftovers struct {
	copies int
	holds  map[record.Ref]decide.Delay
	// failure is what went wrong in the sweep.
	failure string
}

// note reports whether the sweep has failed in a new way.
func (s *sweeps) note(tenant string, left related.Leftovers, err error) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, after := s.left[tenant], leftovers{copies: left.Copies, holds: map[record.Ref]decide.Delay{}}
	if err != nil {
		after.copies, after.failure = cmp.Or(left.Copies, before.copies), failure.Steady(err.Error())
	}
	for original, err := range left.Holds {
		after.holds[original] = decide.Delay{For: unreleased(err), Since: cmp.Or(before.holds[original].Since, time.Now())}
	}
	s.left[tenant] = after
	if after.copies == 0 && err == nil {
		delete(s.left, tenant)
	}
	return err != nil && after.failure != before.failure
}

func (s *sweeps) hasLeft(tenant string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left[tenant].copies > 0
}

func (s *sweeps) addTo(health *conditions.Sync, realm string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tenant, left := range s.left {
		if realmOf(tenant) != realm {
			continue
		}
		health.Counts.Orphans += int32(left.copies) //nolint:gosec // It counts objects in memory.
		for original, delay := range left.holds {
			resource := original.GroupVersionResource().GroupResource().String()
			primary.AddWaiting(health, resource, original.Key(object.TenantSide, tenant), delay)
		}
	}
}

// sweepSoon asks for a sweep of a tenant's related objects. It does not block.
func (d *Dispatcher) sweepSoon(tenant string) {
	if len(d.config.Plan.Related) == 0 {
		return
	}
	d.sweeps.mu.Lock()
	defer d.sweeps.mu.Unlock()
	if len(d.sweeps.due) == 0 {
		time.AfterFunc(sweepDelay, d.queueSweeps)
	}
	d.sweeps.due.Insert(tenant)
}

func (d *Dispatcher) queueSweeps() {
	d.sweeps.mu.Lock()
	due := d.sweeps.due
	d.sweeps.due = sets.New[string]()
	d.sweeps.mu.Unlock()
	realms := d.realms()
	for tenant := range due {
		if endpoints := realms[realmOf(tenant)]; len(endpoints) > 0 {
			d.queue.check(task{at: d.homeOf(tenant, endpoints), key: object.Key{Tenant: tenant}, job: sweepJob})
		}
	}
}

// homeOf returns the endpoint that shows a tenant, or else one that has its sources, or else the first.
func (d *Dispatcher) homeOf(tenant string, endpoints []*endpoint) *endpoint {
	d.mu.Lock()
	candidates := slices.Concat(d.homes[tenant], endpoints)
	d.mu.Unlock()
	candidates = slices.DeleteFunc(candidates, func(e *endpoint) bool { return !slices.Contains(endpoints, e) })
	return candidates[max(0, slices.IndexFunc(candidates, func(e *endpoint) bool { return e.shows(tenant) }))]
}

// sweepAll asks for a sweep of each tenant that has anything to sweep.
func (e *endpoint) sweepAll() {
	d := e.dispatcher
	if tenant := e.realm(); tenant != "" {
		d.sweepSoon(tenant)
		return
	}
	resources := d.config.Plan.Destinations()
	for _, supplied := range d.config.Plan.Supplies() {
		resources = append(resources, object.TenantSide.Resource(supplied))
	}
	for _, resource := range resources {
		views := e.views
		if resource.Side == object.ServiceSide {
			views = d.service
		}
		cache, _ := views.Cache(resource.GroupVersionResource)
		for _, obj := range cache.All() {
			for _, tenant := range d.syncer.Related.Tenants(obj) {
				d.sweepSoon(tenant)
			}
		}
	}
}

func (d *Dispatcher) sweep(ctx context.Context, t task, scope func(*view.View) related.Scope) decide.Outcome {
	endpoints, tenant := d.realms()[t.at.realm()], t.key.Tenant
	if len(endpoints) > 0 && d.homeOf(tenant, endpoints) != t.at {
		d.sweepSoon(tenant)
		return decide.Outcome{}
	}
	if t.at.shows(tenant) { // Otherwise it may be at any endpoint.
		endpoints = []*endpoint{t.at}
	}
	// Until each of the tenant's sources has had a pass, a use may be missing only because it is yet to be recorded.
	incomplete := func(e *endpoint) bool { return !e.site.Ledger.CompleteFor(tenant) }
	if !allKnown(endpoints) || slices.ContainsFunc(endpoints, incomplete) {
		return decide.Outcome{Wait: fate.Recheck}
	}
	v := t.at.views.Begin(d.service, t.key, func() { d.sweepSoon(tenant) })
	defer v.End()
	left, err := d.syncer.Related.Begin(scope(v), related.Primary{}).Sweep(ctx, t.at.site.Ledger.Synced)
	passing := errors.Is(err, related.ErrInDoubt) || errors.Is(err, failure.ErrFilling) || failure.IsStale(err)
	if d.sweeps.note(tenant, left, err) && !passing {
		logr.FromContextOrDiscard(ctx).Info("Could not release related objects that nothing uses", "cause", err.Error())
	}
	return decide.Outcome{Retry: err != nil}
}

func (e *endpoint) shows(tenant string) bool {
	shown, _ := e.site.Endpoint.Tenant(e.views.Peek(e.dispatcher.service, tenant)).InSight()
	return shown
}
