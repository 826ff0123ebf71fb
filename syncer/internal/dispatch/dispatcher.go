// Package dispatch decides which source gets a pass, and when. It turns the events
// of one child's watches into tasks, and runs those on one queue and one pool of workers.
package dispatch

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// Config is what a dispatcher works with.
type Config struct {
	primary.Config

	Service *apiserver.Server
	Tenancy tenancy.Tenancy
	// Workers is the number of objects in flight.
	Workers      int
	ResyncPeriod time.Duration
	// ServiceEpoch and TenantEpoch change when the kind is redefined on that side, and it must be listed afresh.
	ServiceEpoch, TenantEpoch string
}

// Dispatcher runs once. Health may be called at any time after Warm.
type Dispatcher struct {
	config Config
	copies *apiserver.Cache
	syncer *primary.Syncer
	// service holds the other caches on the service cluster.
	service *view.Set
	queue   queue
	sweeps  sweeps
	// warmed releases the watches that Warm has opened, the one on the copies first.
	warmed []func()

	mu        sync.Mutex // guards the fields below
	endpoints map[tenancy.Endpoint]*endpoint
	// homes holds where each tenant's sources are. That is one endpoint, unless the tenant is moving.
	homes   map[string][]*endpoint
	orphans orphanCount
}

// New acquires nothing.
func New(config Config) *Dispatcher {
	d := &Dispatcher{config: config, homes: map[string][]*endpoint{}}
	d.sweeps.due, d.sweeps.left = sets.New[string](), map[string]int{}
	d.queue = queue{workers: config.Workers, perform: d.perform, entries: map[task]*entry{}}
	d.service = view.NewSet(object.ServiceSide, config.Service, nil, func() {
		for _, e := range d.current() {
			e.recheck.Raise()
		}
	})
	return d
}

func (d *Dispatcher) copiesQuery() apiserver.Query {
	return apiserver.Query{Resource: d.config.Plan.Service.GroupVersionResource, Epoch: d.config.ServiceEpoch}
}

func (d *Dispatcher) sourcesQuery() apiserver.Query {
	return apiserver.Query{Resource: d.config.Plan.Tenant.GroupVersionResource, Epoch: d.config.TenantEpoch}
}

// Warm opens the watches that Run will need, and waits for the copies to be
// listed. Unless served is set, tenants have another revision of the kind, or
// none, and listing the sources now would prune them by the wrong one.
func (d *Dispatcher) Warm(ctx context.Context, served bool) error {
	open := func(server *apiserver.Server, query apiserver.Query) *apiserver.Cache {
		cache, release := server.Watch(query, apiserver.Handler{})
		d.warmed = append(d.warmed, release)
		return cache
	}
	d.copies = open(d.config.Service, d.copiesQuery())
	d.syncer = primary.New(d.config.Config, d.copies)
	for _, entry := range d.config.Plan.Related {
		_, _ = d.service.Cache(entry.On(object.ServiceSide)) // It need not have filled yet.
	}
	for _, e := range d.config.Tenancy.Endpoints() {
		if served {
			open(e.Server(), d.sourcesQuery())
		}
		for _, entry := range d.config.Plan.Related {
			open(e.Server(), apiserver.Query{Resource: entry.On(object.TenantSide)})
		}
	}
	return failure.Wrap(d.copies.Wait(ctx), "watch %s in the service cluster", d.config.Plan.Service.GroupResource())
}

// Close releases every watch. Run must have returned.
func (d *Dispatcher) Close() {
	d.service.Close()
	for _, release := range d.warmed {
		release()
	}
}

// Run follows the endpoints until drain closes or ctx ends. It returns once every pass in flight has.
func (d *Dispatcher) Run(ctx context.Context, drain <-chan struct{}) {
	changed := apiserver.NewSignal()
	defer d.config.Tenancy.Subscribe(changed.Raise)()
	_, release := d.config.Service.Watch(d.copiesQuery(), apiserver.Handler{Object: d.copyChanged})
	defer release()

	var running sync.WaitGroup
	defer running.Wait()
	intake, stopIntake := context.WithCancel(ctx)
	defer stopIntake()
	d.followEndpoints(ctx, intake, &running)
	for _, release := range d.warmed[1:] { // The endpoints hold these watches now, and release them when they leave.
		release()
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-drain:
			return
		case <-changed:
			d.followEndpoints(ctx, intake, &running)
		}
	}
}

func (d *Dispatcher) followEndpoints(work, intake context.Context, running *sync.WaitGroup) {
	before, after := d.endpoints, map[tenancy.Endpoint]*endpoint{}
	for _, listed := range d.config.Tenancy.Endpoints() {
		after[listed] = before[listed]
		if before[listed] == nil {
			after[listed] = d.newEndpoint(work, listed)
		}
	}
	d.mu.Lock()
	d.endpoints, d.orphans.stale = after, d.orphans.stale || !maps.Equal(before, after)
	d.mu.Unlock()

	for listed, e := range before {
		if after[listed] == nil {
			e.abandon()
		}
	}
	for listed, e := range after {
		if before[listed] == nil {
			running.Go(func() { e.run(intake) })
		}
	}
}

// current returns the endpoints, ordered by URL.
func (d *Dispatcher) current() []*endpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	byURL := func(a, b *endpoint) int { return strings.Compare(a.url(), b.url()) }
	return slices.SortedFunc(maps.Values(d.endpoints), byURL)
}

// setTenants makes an endpoint the home of exactly the tenants of some sources.
// It reads them under the lock, so that a source which arrives meanwhile is not lost.
func (d *Dispatcher) setTenants(e *endpoint, sources func() []*object.Object) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for tenant, homes := range d.homes {
		d.homes[tenant] = slices.DeleteFunc(homes, func(home *endpoint) bool { return home == e })
	}
	for _, source := range sources() {
		d.addHome(source.Tenant, e)
	}
	maps.DeleteFunc(d.homes, func(_ string, homes []*endpoint) bool { return len(homes) == 0 })
}

func (d *Dispatcher) sourceArrived(e *endpoint, tenant string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.addHome(tenant, e)
	// A new source can only lower the number of orphans.
	d.orphans.stale = d.orphans.stale || d.orphans.orphans+d.orphans.retained > 0
}

// addHome needs the lock.
func (d *Dispatcher) addHome(tenant string, e *endpoint) {
	if d.endpoints[e.site.Endpoint] == e && !slices.Contains(d.homes[tenant], e) {
		d.homes[tenant] = append(d.homes[tenant], e)
	}
}

// holding returns the endpoints that have a source.
func (d *Dispatcher) holding(source object.Key) []*endpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.homes[source.Tenant]), func(e *endpoint) bool {
		return e.site.Sources.Get(source) == nil
	})
}

// copyChanged wakes the source that a copy names, or named before.
func (d *Dispatcher) copyChanged(before, after *object.Object) {
	if after == nil { // Another source may be waiting for the name.
		d.service.Notify(d.config.Plan.Service.GroupVersionResource, before, nil)
	}
	for _, copied := range []*object.Object{before, after} {
		if copied == nil {
			continue
		}
		link := d.config.Keeper.Whose(copied)
		homes := d.holding(link.Source)
		if len(homes) == 0 && link.Source.Name != "" {
			d.recountOrphans()
			if after == nil && link.Standing == record.Recorded {
				d.syncer.Related.Dropped(link.Record)
				d.sweepSoon(link.Source.Tenant)
			}
		}
		for _, e := range homes {
			if after == nil {
				d.syncer.CopyDeleted(link)
				if source := e.site.Sources.Get(link.Source); source != nil && !source.Terminating() {
					d.sweepSoon(source.Tenant) // Unless the copy is made again, its related copies count as left over.
				}
			}
			d.queue.wake(task{at: e, key: link.Source})
		}
	}
}

func (d *Dispatcher) perform(t task, turn primary.Turn) (outcome decide.Outcome) {
	log := logr.FromContextOrDiscard(t.at.work).WithValues("object", t.key.String())
	ctx, site := logr.NewContext(t.at.work, log), &t.at.site
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("panic: %v", cause)
			log.Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
			outcome = decide.Outcome{State: decide.Failing, Failures: []error{err}, Visited: true, Retry: true}
			if t.job == syncJob {
				site.Ledger.Note(t.key, outcome)
			}
		}
	}()

	switch t.job {
	case finalizeJob:
		wait, err := d.relatedPass(t).Finalize(ctx, record.NewRef(*t.original, t.key.Namespace, t.key.Name))
		if err != nil {
			log.Info("Could not release a related original", "cause", err.Error())
		}
		return decide.Outcome{Retry: err != nil, Wait: wait}
	case tendJob:
		inherit := func(source object.Key) record.Inherit { return d.config.Inherit(ctx, source) }
		return decide.Outcome{Wait: d.relatedPass(t).Tend(ctx, t.key.Name, inherit)}
	case sweepJob:
		return d.sweep(ctx, t)
	default:
		v := t.at.views.Begin(d.service, t.key, func() { d.queue.wake(t) })
		defer v.End()
		return d.syncer.Pass(ctx, site, v, turn)
	}
}

func (d *Dispatcher) relatedPass(t task) *related.Pass {
	scope := t.at.site.Scope(t.key.Tenant, t.at.views.Peek(d.service, t.key.Tenant))
	return d.syncer.Related.Begin(scope, related.Primary{})
}
