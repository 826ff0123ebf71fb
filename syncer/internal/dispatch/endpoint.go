package dispatch

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/notice"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// soleDrain is all that a drain waits for a server that a tenant runs, since every other tenant waits with it.
const soleDrain = time.Second

// soleBacklog bounds the tasks of such a server, which can make objects come and go faster than passes end.
// It is more than twice the objects that it may have at once.
const soleBacklog = 120_000

// An endpoint is one child's watches on one server with tenants. An idle one costs nothing else.
type endpoint struct {
	dispatcher  *Dispatcher
	site        primary.Site
	share       share
	views       *view.Set
	withdrawals withdrawals
	// notFound is since when the endpoint has answered 404 where it must not. The dispatcher's lock guards it.
	notFound doubt
	// hosted holds the tenants that have ever had a source here. The same lock guards it.
	hosted sets.Set[string]
	// recheck asks for a check of every object.
	recheck apiserver.Signal
	release func()
	// relayedEarlier is only run's.
	relayedEarlier bool
	// work is the context of the passes. abandon cancels it when the endpoint is no longer listed.
	work    context.Context
	abandon context.CancelFunc

	// notReady says why passes have not begun. It is nil once they have.
	notReady atomic.Pointer[error]
}

func (d *Dispatcher) newEndpoint(work context.Context, listed tenancy.Endpoint) *endpoint {
	e := &endpoint{dispatcher: d, recheck: apiserver.NewSignal(), share: share{lanes: map[string]*lane{}}}
	e.site.Endpoint, e.withdrawals.delays = listed, map[task]decide.Delay{}
	e.hosted = sets.New[string]()
	if e.realm() != "" {
		e.share.limit = soleBacklog
	}
	e.site.Notices = notice.NewBoard(listed.Server(), func(tenant string) {
		d.queue.wake(task{at: e, key: object.Key{Tenant: tenant}, job: noticeJob})
	})
	e.site.Crowds = related.NewCrowds(func(set object.Key) { d.queue.wake(task{at: e, key: set, job: tendJob}) })
	e.site.Review = d.reviewQuotas
	e.work, e.abandon = context.WithCancel(work)
	e.notReady.Store(&failure.ErrFilling)
	e.views = view.NewSet(object.TenantSide, listed.Server(), d.wants, e.originalChanged, e.recheck.Raise)
	handler := apiserver.Handler{Object: e.sourceChanged, Deleted: d.syncer.SourceDeleted, State: e.recheck.Raise}
	e.site.Sources, e.release = listed.Server().Watch(d.sourcesQuery(), handler)
	for _, entry := range d.config.Plan.Related {
		_, _ = e.views.Cache(entry.On(object.TenantSide)) // It need not have filled yet.
	}
	return e
}

func (e *endpoint) realm() string { return e.site.Endpoint.Sole() }

func (e *endpoint) url() string { return e.site.Endpoint.Server().URL }

// run keeps checking every object until intake ends or the endpoint is abandoned. It then
// waits for the passes in flight. The backlog is dropped, since a successor checks everything.
func (e *endpoint) run(intake context.Context) {
	d := e.dispatcher
	intake, stop := context.WithCancel(intake)
	context.AfterFunc(e.work, stop)
	defer func() {
		if e.realm() != "" {
			defer time.AfterFunc(soleDrain, e.abandon).Stop()
			defer d.sweeps.note(e.realm(), related.Leftovers{}, nil)
		}
		d.queue.close(&e.share)
		e.site.Notices.Drain(e.work)
		e.abandon()
		e.site.Crowds.Close()
		e.site.Notices.Close()
		e.views.Close()
		e.release()
		d.setTenants(e, func() []*object.Object { return nil })
		d.dropUnseen()
	}()

	for !e.begin(intake) {
		if !e.pause(intake, time.Second) {
			return
		}
	}
	for {
		select {
		case <-e.recheck: // The check below covers it.
		default:
		}
		e.checkAll()
		e.relayEarlier()
		if !e.pause(intake, wait.Jitter(d.config.ResyncPeriod, 0.1)) {
			return
		}
	}
}

// pause blocks until a check is asked for, or at most for some time. It returns false when ctx ends.
func (e *endpoint) pause(ctx context.Context, longest time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-e.recheck:
	case <-time.After(longest):
	}
	return ctx.Err() == nil
}

// begin lets passes start if the sources have been listed. It first notes how
// far both caches must get to have seen the last writes of whoever ran before.
func (e *endpoint) begin(ctx context.Context) bool {
	d, site := e.dispatcher, &e.site
	if filled, _ := site.Sources.State(); !filled {
		return false
	}
	d.setTenants(e, site.Sources.All)
	var sourceErr, copyErr error
	site.SourceHorizon, sourceErr = site.Sources.Horizon(ctx)
	site.CopyHorizon, copyErr = d.copies.Horizon(ctx)
	if err := errors.Join(sourceErr, copyErr); err != nil {
		e.notReady.Store(&err)
		return false
	}
	site.Began, site.Unsettled = time.Now(), d.syncer.Unsettled(site.Sources)
	site.Ledger.Open(site.Sources.All(), d.config.Failures())
	e.notReady.Store(nil)
	d.recountOrphans()
	d.remover.Reconsider() // Its tenants may have been another agent's.
	d.queue.open(&e.share)
	return true
}

func (e *endpoint) checkAll() {
	if e.dispatcher.queue.full(&e.share) {
		return
	}
	e.dispatcher.queue.tidy(&e.share)
	e.dispatcher.setTenants(e, e.site.Sources.All)
	for _, source := range e.site.Sources.All() {
		e.dispatcher.queue.check(task{at: e, key: source.Key})
	}
	for _, resource := range e.dispatcher.config.Plan.Supplies() {
		cache, _ := e.views.Cache(resource)
		for _, original := range cache.All() {
			e.originalChanged(resource, original)
		}
	}
	e.site.Crowds.Recheck()
	e.sweepAll()
}

func (e *endpoint) sourceChanged(before, after *object.Object) {
	d := e.dispatcher
	switch {
	case d.queue.full(&e.share) && !e.site.Ledger.Knows(cmp.Or(after, before).Key):
		return
	case before == nil:
		d.sourceArrived(e, after.Tenant)
		e.site.Ledger.Expect(after.Key, decide.Unfinished{Since: after.CreatedAt()})
	case after == nil:
		d.recountOrphans()
	case after.Terminating():
		e.site.Ledger.Expect(after.Key, decide.Deletion(after))
	}
	if tenant := cmp.Or(after, before).Tenant; after == nil || before == nil && d.sweeps.hasLeft(tenant) {
		d.sweepSoon(tenant)
	}
	d.queue.wake(task{at: e, key: cmp.Or(after, before).Key})
}

// originalChanged queues a related original that its tenant has deleted.
func (e *endpoint) originalChanged(resource schema.GroupVersionResource, original *object.Object) {
	d := e.dispatcher
	for _, entry := range d.config.Plan.Related {
		if entry.Origin == object.TenantSide && entry.Original == resource {
			if original.Terminating() && d.syncer.Related.Holds(resource, original) && !d.queue.full(&e.share) {
				d.queue.wake(task{e, original.Key, finalizeJob, &entry.Original})
			}
			return
		}
	}
}
