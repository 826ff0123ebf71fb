package controller

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func key(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

func withEachQueue(t *testing.T, test func(t *testing.T, newInner func() workQueue)) {
	for name, newInner := range map[string]func() workQueue{
		"priority": func() workQueue { return priorityqueue.New[reconcile.Request]("") },
		"client-go": func() workQueue {
			return workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newInner) }) })
	}
}

func TestQueueHandsOverWhatNoWorkerFinished(t *testing.T) {
	withEachQueue(t, func(t *testing.T, newInner func() workQueue) {
		q, now := newQueue(), time.Now()
		q.Add(key("done"))
		q.open(newInner)
		done, _ := q.Get()
		q.Done(done)
		q.Add(key("failed"))
		failed, _ := q.Get()
		q.AddAfter(key("later"), time.Hour)
		q.AddAfter(key("later"), time.Minute)
		q.AddWithOpts(priorityqueue.AddOpts{Priority: new(5)}, key("urgent"))

		drained := make(chan struct{})
		go func() {
			defer close(drained)
			q.ShutDownWithDrain()
		}()
		synctest.Wait()
		if _, shutDown := q.Get(); !shutDown || isClosed(drained) {
			t.Error("a drain must give out no key, and wait for the one that is out")
		}
		q.AddRateLimited(failed)
		q.Done(failed)
		<-drained
		q.ShutDown()

		got := backlog{}
		q.handOver(got.add)
		q.Add(key("straggler"))
		want := backlog{
			key("failed"): {0, now}, key("later"): {0, now.Add(time.Minute)}, key("urgent"): {5, now},
			key("straggler"): {0, now},
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestInheritedKeyKeepsItsTime(t *testing.T) {
	withEachQueue(t, func(t *testing.T, newInner func() workQueue) {
		l, heir, due := &lineage{ctx: t.Context(), kept: backlog{}}, &child{queue: newQueue()}, time.Now().Add(time.Minute)
		l.pass(key("later"), entry{due: due})
		time.Sleep(time.Second)
		l.enter(heir)
		heir.queue.open(newInner)
		defer heir.queue.ShutDown()
		if got, _ := heir.queue.Get(); got != key("later") || !time.Now().Equal(due) {
			t.Errorf("got %v with %s to go", got, time.Until(due))
		}
	})
}

func TestQueueDrainedBeforeItsControllerStartsStaysShut(t *testing.T) {
	q := newQueue()
	q.Add(key("kept"))
	q.ShutDownWithDrain()
	q.open(func() workQueue { panic("a queue was made that nobody would shut down") })
	if _, shutDown := q.Get(); !shutDown || len(q.pending) != 1 {
		t.Errorf("shut down: %v, pending: %v", shutDown, q.pending)
	}
}
