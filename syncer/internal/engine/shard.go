package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// memoSize bounds what a shard remembers about unusual sources.
const memoSize = 1 << 14

// A shard syncs the tenants of one endpoint. It has its own queue and workers,
// so that an endpoint which hangs holds up no other.
type shard struct {
	*Engine

	endpoint *kube.Server
	sources  *kube.Cache
	views    *view.Set
	queue    *queue
	ledger   ledger
	// lostUses keeps the uses of a copy that someone deleted, until the next copy records them.
	lostUses *lru.Cache
	// unanswered holds the time of each source's last creation whose outcome is unknown.
	unanswered *lru.Cache
	// sweep asks for a check of every object.
	sweep   kube.Signal
	release func()
	abandon context.CancelFunc

	// These are set before the first pass. Event handlers wait for ready.
	began                      time.Time
	sourceHorizon, copyHorizon *kube.Horizon
	related                    *related.Syncer
	ready                      atomic.Bool
}

func newShard(e *Engine, endpoint *kube.Server) *shard {
	s := &shard{Engine: e, endpoint: endpoint, queue: newQueue(), lostUses: lru.New(memoSize), unanswered: lru.New(memoSize), sweep: kube.NewSignal()}
	s.views = view.NewSet(e.Service, endpoint, view.Listener{Wake: s.wake, Object: s.originalChanged, State: s.sweep.Raise})
	s.sources, s.release = endpoint.Watch(e.sourcesQuery(), kube.Handler{Object: s.sourceChanged, State: s.sweep.Raise})
	for _, entry := range e.Plan.Related {
		for _, side := range []v1alpha1.Side{v1alpha1.SideKCP, v1alpha1.SideService} {
			_, _ = s.views.Cache(view.Resource{Side: side, GroupVersionResource: entry.On(side)}) // Opening it is enough.
		}
	}
	return s
}

// run syncs until drain closes, and then waits for the passes in flight. Those
// end early only with ctx. The backlog is dropped: a successor checks everything.
func (s *shard) run(ctx context.Context, drain <-chan struct{}) {
	intake, stopIntake := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() {
		stopIntake()
		s.queue.ShutDown()
		workers.Wait()
		s.views.Close()
		s.release()
	}()
	workers.Go(func() {
		select {
		case <-drain:
			stopIntake()
		case <-intake.Done():
		}
	})

	if !s.catchUp(intake) {
		return
	}
	s.ledger.expect(s.sources.All())
	for range s.Workers {
		workers.Go(func() { s.work(ctx, intake) })
	}
	for {
		select {
		case <-s.sweep: // The sweep below covers it.
		default:
		}
		s.checkAll()
		select {
		case <-intake.Done():
			return
		case <-s.sweep:
		case <-time.After(wait.Jitter(s.ResyncPeriod, 0.1)):
		}
	}
}

// catchUp waits for the sources to be listed, and notes how far both caches
// must get to have seen the last writes of whoever ran before.
func (s *shard) catchUp(ctx context.Context) bool {
	for {
		if filled, _ := s.sources.State(); filled {
			var sourceErr, err error
			s.sourceHorizon, sourceErr = s.sources.Horizon(ctx)
			s.copyHorizon, err = s.copies.Horizon(ctx)
			if err = errors.Join(sourceErr, err); err == nil {
				break
			}
			s.ledger.noteStartFailure(err)
		}
		select {
		case <-ctx.Done():
			return false
		case <-s.sweep:
		case <-time.After(time.Second):
		}
	}
	s.related = related.New(related.Config{
		Plan: s.Plan, Owner: s.Owner, Copier: s.copier, Copies: s.copies, Horizon: s.copyHorizon,
		Granted: s.Tenants.Granted, MayBePrimary: s.MayBePrimary,
	})
	s.began = time.Now()
	s.ready.Store(true)
	s.recountOrphans()
	return true
}

func (s *shard) checkAll() {
	for _, source := range s.sources.All() {
		s.queue.check(task{key: source.Key})
	}
	for _, entry := range s.Plan.Related {
		originals := view.Resource{Side: entry.Origin, GroupVersionResource: entry.Original}
		if cache, err := s.views.Cache(originals); err == nil && entry.Origin == v1alpha1.SideKCP {
			for _, original := range cache.All() {
				s.originalChanged(originals, original)
			}
		}
	}
}

func (s *shard) wake(source kube.Key) { s.queue.wake(task{key: source}) }

func (s *shard) sourceChanged(before, after *kube.Object) {
	if before == nil || after == nil {
		s.noteSourceChange(after == nil)
	}
	if after == nil {
		after = before
	}
	s.wake(after.Key)
}

func (s *shard) copyChanged(source kube.Key, copied *kube.Object, deleted bool) {
	if s.sources.Get(source) == nil {
		return
	}
	if deleted {
		record, _ := link.Read(copied)
		if uses := slices.DeleteFunc(record.Uses, func(use link.Use) bool { return use.State == link.Leaving }); len(uses) > 0 && record.Owner.Matches(s.Owner) {
			s.lostUses.Add(source, uses)
		}
	}
	s.wake(source)
}

// originalChanged queues a related original that its tenant has deleted.
func (s *shard) originalChanged(resource view.Resource, original *kube.Object) {
	if resource.Side != v1alpha1.SideKCP || !s.ready.Load() || !original.Terminating() {
		return
	}
	for _, entry := range s.Plan.Related {
		if entry.Origin == v1alpha1.SideKCP && entry.Original == resource.GroupVersionResource {
			if s.related.Holds(entry.Original, original) {
				s.queue.wake(task{key: original.Key, original: &entry.Original})
			}
			return
		}
	}
}

func (s *shard) work(ctx, intake context.Context) {
	for {
		next, shutDown := s.queue.Get()
		if shutDown || intake.Err() != nil {
			return
		}
		s.perform(ctx, next)
		s.queue.Done(next)
	}
}

func (s *shard) perform(ctx context.Context, t task) {
	log := logr.FromContextOrDiscard(ctx).WithValues("object", t.key.String())
	ctx = logr.NewContext(ctx, log)
	woken := s.queue.begin(t)
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("panic: %v", cause)
			log.Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
			s.ledger.note(t.key, stateFailing, err.Error())
			s.ledger.visit(t.key)
			s.queue.AddRateLimited(t)
		}
	}()

	if t.original != nil {
		// The view is only a way to the servers here, so it is not ended as a source's would be.
		if err := s.related.Finalize(ctx, s.views.Begin(t.key), *t.original, t.key); err != nil {
			log.Info("Could not release a related original", "cause", err.Error())
			s.queue.AddRateLimited(t)
			return
		}
		s.queue.Forget(t)
		return
	}

	p := &pass{shard: s, key: t.key, view: s.views.Begin(t.key)}
	defer p.view.End()
	if !woken.IsZero() && s.Tenants.InFlux(s.endpoint, s.Plan.Tenant.GroupResource()) {
		_, _ = s.sources.Fetch(ctx, t.key) // Its own workspace has it whole. Failing that, the new list will.
	}
	p.run(ctx)
	if ctx.Err() == nil {
		p.conclude(ctx, t)
	}
	if p.wrote && !woken.IsZero() {
		s.Meter.Synced(time.Since(woken))
	}
}
