package supervisor_test

import (
	"context"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestSourceDeliversKeysUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).lead()
		defer w.stop()
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer queue.ShutDown()
		expect := func(when, want string) {
			t.Helper()
			synctest.Wait()
			got := ""
			for queue.Len() > 0 {
				request, _ := queue.Get()
				queue.Done(request)
				got += request.Name
			}
			if got != want {
				t.Errorf("%s: got %q, want %q", when, got, want)
			}
		}
		w.set("a", "one")
		w.set("b", "one")
		w.remove("b")
		synctest.Wait()

		ctx, cancel := context.WithCancel(t.Context())
		if err := w.supervisor.Source().Start(ctx, queue); err != nil {
			t.Fatal(err)
		}
		expect("at the start", "a")
		w.set("b", "invalid")
		expect("after a rejection", "b")
		w.remove("b")
		expect("after a deletion", "b")
		w.supervisor.Announce(client.ObjectKey{Name: "a"})
		expect("after an announcement", "a")
		cancel()
		synctest.Wait()
		w.set("a", "two")
		expect("after the end", "")
	})
}
