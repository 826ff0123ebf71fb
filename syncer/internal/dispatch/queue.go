package dispatch

import (
	"cmp"
	"container/list"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// A job is what a task does with its key.
type job int

const (
	syncJob     job = iota // a source
	finalizeJob            // a related original that its tenant has deleted
	tendJob                // a set of related objects
	sweepJob               // a tenant's related objects that nothing uses
	noticeJob              // a tenant's events
	quotaJob               // a tenant's sources that wait for room
)

// A task is one job at one endpoint.
type task struct {
	at  *endpoint
	key object.Key
	job job
	// original is the resource of a finalizeJob.
	original *schema.GroupVersionResource
}

const (
	// stallTime is how long a task may run before it counts as hanging.
	stallTime = time.Second
	// leastSpares is how many spare workers an endpoint may have, however small the pool.
	leastSpares = 8
)

var retryBackoff = apiserver.Backoff(20*time.Millisecond, 30*time.Second)

// A queue holds the tasks of one child, and runs them on one pool of workers. A task never runs twice at once.
//
// A free worker goes to the endpoint with the fewest tasks in flight, and its [share] says for which tenant.
// An endpoint may take its even share of the workers, and at least one, even if the pool is full.
// So one that hangs with every worker holds up no other. Workers exist only while there is work.
type queue struct {
	workers int
	perform func(task, primary.Turn) decide.Outcome

	mu      sync.Mutex // guards the fields below, and every share
	entries map[task]*entry
	waiting []*share // those that are open and have tasks due, the one that was served longest ago first
	// busy counts the tasks in flight, and active the endpoints that have any.
	busy, active int
}

// An entry is a task that is due, running, or waiting for a timer.
type entry struct {
	// due is when it was queued, and is zero unless it is to run, or to run again.
	due     time.Time
	class   class
	element *list.Element
	started time.Time // set while it runs
	woken   time.Time
	retries int
	backoff wait.Backoff
	// timer brings the task back, or while it runs notices that it has stalled.
	timer   *time.Timer
	stalled bool
}

// wake queues a task because something has changed.
func (q *queue) wake(t task) { q.add(t, urgent, time.Now()) }

// check queues a task as a routine check.
func (q *queue) check(t task) { q.add(t, routine, time.Time{}) }

func (q *queue) add(t task, as class, woken time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.at.share.closed {
		return
	}
	e := q.entries[t]
	if e == nil {
		e = &entry{backoff: retryBackoff}
		q.entries[t] = e
		t.at.share.tasks++
	}
	e.woken = cmp.Or(e.woken, woken)
	if !e.due.IsZero() && (e.class == as || as == routine) {
		return
	}
	if e.element != nil { // A routine check has become urgent.
		t.at.share.remove(t, e)
	}
	e.class, e.due = as, cmp.Or(e.due, time.Now())
	if e.started.IsZero() {
		q.push(t, e)
		q.startWorkers()
	}
}

// full reports whether an endpoint has so many tasks that it is to add none. It checks every object once half are done.
func (q *queue) full(s *share) bool {
	if s.limit == 0 {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	s.overflowed = s.overflowed || s.tasks >= s.limit
	return s.overflowed
}

func (q *queue) push(t task, e *entry) {
	s := &t.at.share
	s.push(t, e)
	if s.open && !slices.Contains(q.waiting, s) {
		q.waiting = append(q.waiting, s)
	}
}

// startWorkers gives a worker to each task that may start.
func (q *queue) startWorkers() {
	for t, turn, found := q.start(); found; t, turn, found = q.start() {
		go func(t task, turn primary.Turn) {
			for more := true; more; {
				t, turn, more = q.finish(t, q.perform(t, turn))
			}
		}(t, turn)
	}
}

// allowance returns how many tasks one tenant of an endpoint may have in flight now. With 0, none of them may start.
func (q *queue) allowance(s *share) int {
	tenantCap := max(1, q.workers-max(1, q.workers/4))
	evenShare, spares := q.workers/max(1, q.active), max(q.workers, leastSpares)
	switch {
	case q.busy < q.workers, s.busy == 0, s.busy < evenShare:
		return tenantCap
	// Tasks that hang have filled the pool. A tenant with nothing in flight gets a spare worker in place of each.
	case s.busy-s.stalled < evenShare && s.busy < q.workers+spares:
		return 1
	default:
		return 0
	}
}

// start takes the next task, if any may start.
func (q *queue) start() (t task, turn primary.Turn, found bool) {
	var s *share
	for _, candidate := range q.waiting {
		if s == nil || candidate.busy < s.busy {
			if next, can := candidate.next(q.allowance(candidate)); can {
				s, t = candidate, next
			}
		}
	}
	if s == nil {
		return t, turn, false
	}
	e := q.entries[t]
	if s.busy == 0 {
		q.active++
	}
	s.begin(t, e)
	q.busy++
	q.waiting = slices.DeleteFunc(q.waiting, func(other *share) bool { return other == s })
	if len(s.ready) > 0 {
		q.waiting = append(q.waiting, s)
	}
	turn = primary.Turn{Source: t.key, Woken: e.woken, Retries: e.retries}
	started := time.Now()
	e.due, e.woken, e.started = time.Time{}, time.Time{}, started
	e.setTimer(stallTime, func() { q.stall(s, e, started) })
	return t, turn, true
}

func (e *entry) setTimer(delay time.Duration, ring func()) {
	e.stopTimer()
	e.timer = time.AfterFunc(delay, ring)
}

func (e *entry) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
	}
}

func (q *queue) stall(s *share, e *entry, started time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.started.Equal(started) {
		e.stalled, s.stalled = true, s.stalled+1
		q.startWorkers()
	}
}

// finish schedules what a task's outcome asks for, and returns the worker's next task.
func (q *queue) finish(t task, outcome decide.Outcome) (next task, turn primary.Turn, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s, e, delay := &t.at.share, q.entries[t], outcome.Wait
	s.end(t, e)
	e.stopTimer()
	q.busy, e.started, e.stalled = q.busy-1, time.Time{}, false
	if s.busy == 0 {
		q.active--
	}
	if outcome.Retry {
		e.retries++
		delay = min(e.backoff.Step(), cmp.Or(delay, math.MaxInt64))
	} else {
		e.retries, e.backoff = 0, retryBackoff
	}
	switch {
	case s.closed, e.due.IsZero() && delay == 0:
		delete(q.entries, t)
		s.tasks--
		if s.overflowed && s.tasks <= s.limit/2 {
			s.overflowed = false
			t.at.recheck.Raise()
		}
	case !e.due.IsZero():
		q.push(t, e)
	default:
		e.setTimer(delay, func() { q.add(t, urgent, time.Time{}) })
	}
	next, turn, found = q.start()
	q.startWorkers()
	return next, turn, found
}

// backlog returns the tasks that wait for a worker.
func (q *queue) backlog() (pile conditions.Pile) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.element != nil {
			pile.Add(e.due)
		}
	}
	return pile
}

// tidy forgets an endpoint's idle tenants.
func (q *queue) tidy(s *share) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(s.lanes, func(_ string, l *lane) bool { return l.busy == 0 && l.empty() })
}

// open lets an endpoint's tasks start.
func (q *queue) open(s *share) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.open = true
	if len(s.ready) > 0 {
		q.waiting = append(q.waiting, s)
		q.startWorkers()
	}
}

// close drops an endpoint's backlog, and blocks until its tasks in flight have ended.
func (q *queue) close(s *share) {
	q.mu.Lock()
	s.closed = true
	q.waiting = slices.DeleteFunc(q.waiting, func(other *share) bool { return other == s })
	for t, e := range q.entries {
		if &t.at.share == s && e.started.IsZero() {
			e.stopTimer()
			delete(q.entries, t)
		}
	}
	q.mu.Unlock()
	s.inFlight.Wait()
}
