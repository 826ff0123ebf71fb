package controller

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// An entry says how urgently a key is to be reconciled.
type entry struct {
	priority int
	due      time.Time
}

// A backlog is a set of keys that no worker has taken yet.
type backlog map[reconcile.Request]entry

// add keeps the higher priority and the earlier time.
func (b backlog) add(request reconcile.Request, e entry) {
	if known, found := b[request]; found {
		e.priority = max(e.priority, known.priority)
		if known.due.Before(e.due) {
			e.due = known.due
		}
	}
	b[request] = e
}

// A queue stands in front of a controller's own, which drops its keys when it
// is shut down. It takes keys from before the controller starts until after it
// has stopped, and knows which of them nobody has worked on.
type queue struct {
	working sync.WaitGroup // the keys that workers hold

	// mu guards the rest, and is not held while waiting for a key.
	mu      sync.Mutex
	pending backlog
	inner   workQueue // nil until the controller starts
	stopped bool
	forward func(reconcile.Request, entry) // takes every key once the queue is handed over
}

var _ priorityqueue.PriorityQueue[reconcile.Request] = (*queue)(nil)

func newQueue() *queue { return &queue{pending: backlog{}} }

// open lets workers have the keys, through a queue that it makes.
func (q *queue) open(newInner func() workQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped {
		return
	}
	q.inner = newInner()
	for request, e := range q.pending {
		q.enqueue(request, priorityqueue.AddOpts{After: time.Until(e.due), Priority: &e.priority})
	}
}

// handOver gives away the pending keys, and all that still come.
func (q *queue) handOver(to func(reconcile.Request, entry)) {
	q.mu.Lock()
	pending := q.pending
	q.pending, q.forward = nil, to
	q.mu.Unlock()
	for request, e := range pending {
		to(request, e)
	}
}

func (q *queue) put(request reconcile.Request, e entry) {
	q.AddWithOpts(priorityqueue.AddOpts{After: time.Until(e.due), Priority: &e.priority}, request)
}

func (q *queue) AddWithOpts(options priorityqueue.AddOpts, requests ...reconcile.Request) {
	e := entry{priority: ptr.Deref(options.Priority, 0), due: time.Now().Add(options.After)}
	q.mu.Lock()
	if forward := q.forward; forward != nil {
		q.mu.Unlock()
		for _, request := range requests {
			forward(request, e)
		}
		return
	}
	defer q.mu.Unlock()
	for _, request := range requests {
		q.pending.add(request, e)
		if q.inner != nil && !q.stopped {
			q.enqueue(request, options)
		}
	}
}

// enqueue needs the lock.
func (q *queue) enqueue(request reconcile.Request, options priorityqueue.AddOpts) {
	options.After = max(options.After, 0)
	prioritized, ok := q.inner.(priorityqueue.PriorityQueue[reconcile.Request])
	switch {
	case ok:
		prioritized.AddWithOpts(options, request)
	case options.RateLimited:
		q.inner.AddRateLimited(request)
	default:
		q.inner.AddAfter(request, options.After)
	}
}

func (q *queue) GetWithPriority() (request reconcile.Request, priority int, shutDown bool) {
	switch inner := q.opened().(type) {
	case nil:
		return request, 0, true
	case priorityqueue.PriorityQueue[reconcile.Request]:
		request, priority, shutDown = inner.GetWithPriority()
	default:
		request, shutDown = inner.Get()
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if shutDown || q.stopped { // client-go's queue goes on handing out keys after a shutdown.
		return reconcile.Request{}, 0, true
	}
	delete(q.pending, request)
	q.working.Add(1)
	return request, priority, false
}

func (q *queue) Done(request reconcile.Request) {
	q.opened().Done(request)
	q.working.Done()
}

// ShutDown gives workers no more keys. Unlike the priority queue's, it may be called twice.
func (q *queue) ShutDown() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.inner != nil && !q.stopped {
		q.inner.ShutDown()
	}
	q.stopped = true
}

// ShutDownWithDrain also waits until the workers are done with the keys that they hold.
func (q *queue) ShutDownWithDrain() {
	q.ShutDown()
	q.working.Wait()
}

func (q *queue) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stopped
}

func (q *queue) opened() workQueue {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.inner
}

func (q *queue) Get() (reconcile.Request, bool) {
	request, _, shutDown := q.GetWithPriority()
	return request, shutDown
}

func (q *queue) Add(request reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *queue) AddAfter(request reconcile.Request, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: delay}, request)
}

func (q *queue) AddRateLimited(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}

func (q *queue) Forget(request reconcile.Request) {
	if inner := q.opened(); inner != nil {
		inner.Forget(request)
	}
}

func (q *queue) NumRequeues(request reconcile.Request) int {
	if inner := q.opened(); inner != nil {
		return inner.NumRequeues(request)
	}
	return 0
}

func (q *queue) Len() int {
	if inner := q.opened(); inner != nil {
		return inner.Len()
	}
	return 0
}
