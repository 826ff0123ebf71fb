package dispatch

import (
	"cmp"
	"container/list"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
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
)

// A task is one job at one endpoint.
type task struct {
	at  *endpoint
	key object.Key
	job job
	// original is the resource of a finalizeJob.
	original *schema.GroupVersionResource
}

// routineLane holds the routine checks. Each tenant has a lane of its own.
const routineLane = "routine"

func (t task) lane() string { return "tenant " + t.key.Tenant }

var retryBackoff = apiserver.Backoff(20*time.Millisecond, 30*time.Second)

// A queue holds the tasks of one child, and runs them on one pool of workers. A task never runs twice at once.
//
// A free worker goes to the endpoint with the fewest tasks in flight. Within an
// endpoint tenants take turns, and routine checks together count as one more
// tenant, so neither a flood nor the sweep after a restart keeps an edit waiting.
//
// An endpoint may take its even share of the workers, and at least one, even if the pool is full.
// So one that hangs with every worker holds up no other. Workers exist only while there is work.
type queue struct {
	workers int
	perform func(task, primary.Turn) decide.Outcome

	mu      sync.Mutex // guards the fields below, and every share
	entries map[task]*entry
	waiting []*share // those that are open and have lanes, the one that was served longest ago first
	// busy counts the tasks in flight, and active the endpoints that have any.
	busy, active int
}

// A share is one endpoint's part of a queue.
type share struct {
	open, closed bool
	busy         int
	inFlight     sync.WaitGroup
	lanes        map[string]*list.List // of task
	turns        []string              // the names of the lanes; one that has emptied is dropped at its turn
	length       int
}

// An entry is a task that is due, running, or waiting for a timer.
type entry struct {
	lane    string // set while it is due
	element *list.Element
	running bool
	woken   time.Time
	retries int
	backoff wait.Backoff
	timer   *time.Timer
}

// wake queues a task because something has changed.
func (q *queue) wake(t task) { q.add(t, t.lane(), time.Now()) }

// check queues a task as a routine check.
func (q *queue) check(t task) { q.add(t, routineLane, time.Time{}) }

func (q *queue) add(t task, lane string, woken time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.at.share.closed {
		return
	}
	e := q.entries[t]
	if e == nil {
		e = &entry{backoff: retryBackoff}
		q.entries[t] = e
	}
	e.woken = cmp.Or(e.woken, woken)
	if e.lane == lane || e.lane != "" && lane == routineLane {
		return
	}
	if e.element != nil { // A routine check has become urgent.
		t.at.share.lanes[e.lane].Remove(e.element)
		t.at.share.length--
	}
	e.lane = lane
	if !e.running {
		q.push(t, e)
		q.startWorkers()
	}
}

func (q *queue) push(t task, e *entry) {
	s := &t.at.share
	if s.lanes[e.lane] == nil {
		s.lanes[e.lane], s.turns = list.New(), append(s.turns, e.lane)
	}
	e.element = s.lanes[e.lane].PushBack(t)
	s.length++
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

// start takes the next task, if any may start.
func (q *queue) start() (t task, turn primary.Turn, found bool) {
	if len(q.waiting) == 0 {
		return t, turn, false
	}
	s := slices.MinFunc(q.waiting, func(a, b *share) int { return a.busy - b.busy })
	if s.busy == 0 {
		q.active++
	} else if q.busy >= q.workers && s.busy >= q.workers/q.active {
		return t, turn, false
	}
	for s.lanes[s.turns[0]].Len() == 0 {
		delete(s.lanes, s.turns[0])
		s.turns = s.turns[1:]
	}
	lane := s.lanes[s.turns[0]]
	t, s.turns = lane.Remove(lane.Front()).(task), append(s.turns[1:], s.turns[0])
	s.length--
	q.waiting = slices.DeleteFunc(q.waiting, func(other *share) bool { return other == s })
	if s.length > 0 {
		q.waiting = append(q.waiting, s)
	}

	e := q.entries[t]
	turn = primary.Turn{Source: t.key, Woken: e.woken, Retries: e.retries}
	e.lane, e.element, e.woken, e.running = "", nil, time.Time{}, true
	q.busy, s.busy = q.busy+1, s.busy+1
	s.inFlight.Add(1)
	return t, turn, true
}

// finish schedules what a task's outcome asks for, and returns the worker's next task.
func (q *queue) finish(t task, outcome decide.Outcome) (next task, turn primary.Turn, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s, e, delay := &t.at.share, q.entries[t], outcome.Wait
	q.busy, s.busy, e.running = q.busy-1, s.busy-1, false
	s.inFlight.Done()
	if s.busy == 0 {
		q.active--
	}
	if outcome.Retry {
		e.retries++
		delay = min(e.backoff.Step(), cmp.Or(delay, math.MaxInt64))
	} else {
		e.retries, e.backoff = 0, retryBackoff
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	switch {
	case s.closed, e.lane == "" && delay == 0:
		delete(q.entries, t)
	case e.lane != "":
		q.push(t, e)
	default:
		e.timer = time.AfterFunc(delay, func() { q.add(t, t.lane(), time.Time{}) })
	}
	next, turn, found = q.start()
	q.startWorkers()
	return next, turn, found
}

// open lets an endpoint's tasks start.
func (q *queue) open(s *share) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.open = true
	if s.length > 0 {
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
		if &t.at.share == s && !e.running {
			if e.timer != nil {
				e.timer.Stop()
			}
			delete(q.entries, t)
		}
	}
	q.mu.Unlock()
	s.inFlight.Wait()
}
