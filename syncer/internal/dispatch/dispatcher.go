// Package dispatch decides which source gets a pass, and when. It turns the events
// of one child's watches into tasks, and runs those on one queue and one pool of workers.
package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/memory"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/namespaces"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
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
	// Definition is the name under which the tenancy knows the child.
	Definition string
	// Workers is the number of objects in flight.
	Workers      int
	Memory       *memory.Budget
	Gate         *namespaces.Gate
	ResyncPeriod time.Duration
	// ServiceEpoch and TenantEpoch change when the kind is redefined on that side, and it must be listed afresh.
	ServiceEpoch, TenantEpoch string
	// Demand is what tenants must have bound and granted.
	Demand tenancy.Demand
	// Failures returns those that an earlier child has reported.
	Failures func() []v1alpha1.ObjectFailure
	// Generation is the one that the plan was compiled from.
	Generation int64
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
	remover *namespaces.Remover
	// events is nil unless they are relayed.
	events atomic.Pointer[apiserver.Cache]
	// warmed releases the watches that Warm has opened, the one on the copies first.
	warmed []func()

	mu        sync.Mutex // guards the fields below
	endpoints map[tenancy.Endpoint]*endpoint
	unseen    sets.Set[string]
	// started is when Run first followed the endpoints.
	started time.Time
	// homes holds where each tenant's sources are. That is one endpoint, unless the tenant is moving.
	homes   map[string][]*endpoint
	orphans orphanCount
	// unserved is since when no tenant has had the kind.
	unserved doubt
}

// New acquires nothing.
func New(config Config) *Dispatcher {
	d := &Dispatcher{config: config, homes: map[string][]*endpoint{}}
	d.sweeps.due, d.sweeps.left = sets.New[string](), map[string]leftovers{}
	d.remover = namespaces.NewRemover(config.Gate, config.Service, config.Keeper.Resource)
	d.queue = queue{workers: config.Workers, perform: d.perform, entries: map[task]*entry{}}
	d.service = view.NewSet(object.ServiceSide, config.Service, d.wants, nil, d.Recheck)
	return d
}

// Recheck has every object checked. It does not block.
func (d *Dispatcher) Recheck() {
	for _, e := range d.current() {
		e.recheck.Raise()
	}
}

// AgentsChanged is told when others have begun or ceased to run the definition. It does not block.
func (d *Dispatcher) AgentsChanged() {
	d.recountOrphans()
	d.Recheck()
	d.remover.Reconsider()
}

func (d *Dispatcher) copiesQuery() apiserver.Query {
	return apiserver.Query{
		Resource: d.config.Plan.Service.GroupVersionResource, Epoch: d.config.ServiceEpoch, Sparse: true,
	}
}

func (d *Dispatcher) sourcesQuery() apiserver.Query {
	return apiserver.Query{Resource: d.config.Plan.Tenant.GroupVersionResource, Epoch: d.config.TenantEpoch, Sparse: true}
}

// wants keeps only the metadata of the objects that nothing uses, of a related kind or one that references name.
func (d *Dispatcher) wants(resource object.Resource) func(*object.Object) bool {
	compiled := d.config.Plan
	isIt := func(entry *plan.Entry) bool { return entry.On(resource.Side) == resource.GroupVersionResource }
	related := slices.ContainsFunc(compiled.Related, isIt)
	lookedUp := resource.Side == object.ServiceSide && slices.ContainsFunc(compiled.Lookups, isIt)
	named := resource.Side == object.ServiceSide && slices.Contains(compiled.Referents(), resource.GroupVersionResource)
	if !related && !lookedUp && !named || resource.GroupVersionResource == object.Namespaces {
		return nil
	}
	return func(obj *object.Object) bool {
		return related && d.config.Keeper.InUse(resource.GroupVersionResource, obj, d.copies) ||
			lookedUp && len(d.copies.InNamespace("", obj.Namespace)) > 0
	}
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
	d.config.Namespaces = d.config.Gate.Enter(namespaces.Child{Vacated: d.remover.Vacated, Misses: d.missesCopy})
	d.syncer = primary.New(d.config.Config, d.copies)
	endpoints := d.config.Tenancy.Endpoints(d.config.Definition)
	for _, e := range endpoints {
		if served {
			open(e.Server(), d.sourcesQuery())
		}
	}
	if err := d.copies.Wait(ctx); err != nil { // They say which related objects are in use.
		return fmt.Errorf("watch %s in the service cluster: %w", d.config.Plan.Service.GroupResource(), err)
	}
	for _, entry := range d.config.Plan.Related {
		_, _ = d.service.Cache(entry.On(object.ServiceSide)) // It need not have filled yet.
		for _, e := range endpoints {
			resource := object.TenantSide.Resource(entry.On(object.TenantSide))
			_, release := view.Wants(d.wants).Watch(e.Server(), resource, apiserver.Handler{})
			d.warmed = append(d.warmed, release)
		}
	}
	for _, entry := range d.config.Plan.Lookups {
		_, _ = d.service.Cache(entry.On(object.ServiceSide))
	}
	for _, resource := range d.config.Plan.Referents() {
		_, _ = d.service.Cache(resource)
	}
	return nil
}

// Close releases every watch. Run must have returned.
func (d *Dispatcher) Close() {
	if d.config.Namespaces != nil {
		d.config.Namespaces.Leave()
	}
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
	defer d.watchEvents()()

	var running sync.WaitGroup
	defer running.Wait()
	intake, stopIntake := context.WithCancel(ctx)
	defer stopIntake()

	for _, entry := range d.config.Plan.Related {
		if cache, err := d.service.Cache(entry.On(object.ServiceSide)); err == nil {
			_ = cache.LoadBodies(ctx) // Failing that, each pass reads its own.
		}
	}
	d.followEndpoints(ctx, intake, &running)
	if d.config.Plan.Namespaces.RemoveEmpty {
		running.Go(func() { d.remover.Run(intake, d.sparesNamespace) })
	}
	if d.syncer.Line != nil {
		running.Go(func() { d.rollOut(intake) })
	}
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
	unseen := d.config.Tenancy.Unseen(d.config.Definition)
	for _, listed := range d.config.Tenancy.Endpoints(d.config.Definition) {
		after[listed] = before[listed]
		if before[listed] == nil {
			after[listed] = d.newEndpoint(work, listed)
		}
	}
	unseen = unseen.Union(d.config.Tenancy.Unseen(d.config.Definition)) // One may have been lost in between.
	shared := d.config.Roster().Shared()                                // A cluster may have moved between two others.
	d.mu.Lock()
	d.endpoints, d.orphans.stale = after, d.orphans.stale || shared || !maps.Equal(before, after)
	d.unseen, d.started = unseen, cmp.Or(d.started, time.Now())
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
	d.orphans.stale = d.orphans.stale || d.orphans.byRealm[realmOf(tenant)] != leftBehind{}
}

// addHome needs the lock.
func (d *Dispatcher) addHome(tenant string, e *endpoint) {
	if d.endpoints[e.site.Endpoint] == e && !slices.Contains(d.homes[tenant], e) {
		d.homes[tenant] = append(d.homes[tenant], e)
		e.hosted.Insert(tenant)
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
		d.config.Namespaces.Vacated(before.Namespace)
	}
	for _, copied := range []*object.Object{before, after} {
		if copied == nil {
			continue
		}
		link := d.config.Keeper.Whose(copied)
		if after == nil || link.Standing != record.Recorded {
			d.reviewQuotas(link.Source.Tenant)
		}
		homes := d.holding(link.Source)
		if len(homes) == 0 && link.Source.Name != "" {
			d.sourceless(link, after == nil)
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

// reviewQuotas has those of a tenant's waiting sources woken that there is now room for.
func (d *Dispatcher) reviewQuotas(tenant string) {
	if len(d.config.Plan.Quotas) == 0 {
		return
	}
	d.mu.Lock()
	homes := slices.Clone(d.homes[tenant])
	d.mu.Unlock()
	for _, e := range homes {
		d.queue.wake(task{at: e, key: object.Key{Tenant: tenant}, job: quotaJob})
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

	ticket := d.config.Memory.Ticket(t.key.Tenant)
	defer ticket.Release()
	scope := func(v *view.View) related.Scope {
		tenant := site.Scope(t.key.Tenant, v, ticket)
		tenant.Suspension = d.config.Suspension(t.key.Tenant)
		return tenant
	}
	peek := func() related.Scope { return scope(t.at.views.Peek(d.service, t.key.Tenant)) }
	switch t.job {
	case finalizeJob:
		return d.finalize(ctx, t, peek())
	case tendJob:
		inherit := func(source object.Key) record.Inherit { return d.config.Inherit(ctx, source) }
		return decide.Outcome{Wait: d.syncer.Related.Begin(peek(), related.Primary{}).Tend(ctx, t.key.Name, inherit)}
	case sweepJob:
		return d.sweep(ctx, t, scope)
	case quotaJob:
		due, again, err := d.syncer.Due(ctx, peek())
		for _, source := range due {
			d.queue.wake(task{at: t.at, key: source})
		}
		return decide.Outcome{Wait: again, Retry: err != nil}
	case noticeJob:
		refusal := peek().Tenant.Granted(apiserver.Events.GroupResource())
		return decide.Outcome{Wait: site.Notices.Flush(ctx, t.key.Tenant, refusal)}
	default:
		v := t.at.views.Begin(d.service, t.key, func() { d.queue.wake(t) })
		defer v.End()
		return d.syncer.Pass(ctx, site, scope(v), turn)
	}
}
