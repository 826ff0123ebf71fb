package engine

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// A task is a source to sync or, with a resource, a related original to finalize.
type task struct {
	key      kube.Key
	original *schema.GroupVersionResource
}

// queue is client-go's work queue with a fair order. Tenants take turns, and
// routine checks together count as one more tenant, so neither a flood from one
// workspace nor the sweep after a restart keeps another's edit waiting.
type queue struct {
	workqueue.TypedRateLimitingInterface[task]

	lanes *lanes
}

func newQueue() *queue {
	order := &lanes{byName: map[string]*list.List{}, waiting: map[task]*waiting{}, routine: map[task]bool{}, since: map[task]time.Time{}}
	return &queue{lanes: order, TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[task](20*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[task]{DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(
			workqueue.TypedDelayingQueueConfig[task]{Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[task]{Queue: order})},
		)},
	)}
}

// wake queues a task because something has changed.
func (q *queue) wake(t task) {
	q.lanes.mu.Lock()
	delete(q.lanes.routine, t)
	if _, pending := q.lanes.since[t]; !pending {
		q.lanes.since[t] = time.Now()
	}
	q.lanes.mu.Unlock()
	q.Add(t)
}

// check queues a task as a routine check.
func (q *queue) check(t task) {
	q.lanes.mu.Lock()
	if _, woken := q.lanes.since[t]; !woken {
		q.lanes.routine[t] = true
	}
	q.lanes.mu.Unlock()
	q.Add(t)
}

// begin returns when a task was first woken since its last pass, or zero.
func (q *queue) begin(t task) time.Time {
	q.lanes.mu.Lock()
	defer q.lanes.mu.Unlock()
	since := q.lanes.since[t]
	delete(q.lanes.since, t)
	delete(q.lanes.routine, t)
	return since
}

// routineLane cannot be a workspace's name.
const routineLane = "*"

// lanes is the [workqueue.Queue] that takes from each lane in turn.
type lanes struct {
	// The work queue's own lock guards these three.
	byName  map[string]*list.List // of task
	turns   list.List             // of the names of lanes; one that has emptied is dropped at its turn
	waiting map[task]*waiting

	mu      sync.Mutex // guards the fields below
	routine map[task]bool
	since   map[task]time.Time
}

type waiting struct {
	lane    string
	element *list.Element
}

func (l *lanes) laneOf(t task) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.routine[t] {
		return routineLane
	}
	return t.key.Cluster
}

func (l *lanes) Len() int { return len(l.waiting) }

func (l *lanes) Push(t task) {
	name := l.laneOf(t)
	if l.byName[name] == nil {
		l.byName[name] = list.New()
		l.turns.PushBack(name)
	}
	l.waiting[t] = &waiting{name, l.byName[name].PushBack(t)}
}

// Touch promotes a routine check that has become urgent.
func (l *lanes) Touch(t task) {
	if place := l.waiting[t]; place != nil && place.lane == routineLane && l.laneOf(t) != routineLane {
		l.byName[routineLane].Remove(place.element)
		l.Push(t)
	}
}

func (l *lanes) Pop() task {
	for {
		turn := l.turns.Front()
		name := turn.Value.(string)
		lane := l.byName[name]
		if lane.Len() == 0 {
			l.turns.Remove(turn)
			delete(l.byName, name)
			continue
		}
		l.turns.MoveToBack(turn)
		t := lane.Remove(lane.Front()).(task)
		delete(l.waiting, t)
		return t
	}
}
