package supervisor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/supervisor"
)

// withChild runs a test in virtual time, with the child v1 running for the key "a".
func withChild(t *testing.T, behaviour string, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).lead()
		defer func() { w.stop() }()
		w.set("a", "v1 "+behaviour)
		w.after(0, "warm v1", "prepare v1", "run v1")
		test(w)
	})
}

func (w *world) expectState(want supervisor.State) {
	w.t.Helper()
	if got := w.status().State; got != want {
		w.t.Errorf("the state is %s, want %s", got, want)
	}
}

// forget discards the history, for steps whose order is not fixed.
func (w *world) forget() {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = nil
}

func (w *world) expectRunning(want string) {
	w.t.Helper()
	if status := w.status(); status.State != supervisor.Running || status.Child.words[0] != want {
		w.t.Errorf("the status is %+v, want %s to run", status, want)
	}
}

func TestSuccessorIsPreparedBeforeTheDrainAndStartedAfterIt(t *testing.T) {
	withChild(t, "slow", func(w *world) {
		w.set("a", "v2")
		w.after(4*time.Second, "warm v2", "prepare v2")
		w.expectState(supervisor.Draining)
		time.Sleep(time.Second)
		w.expectRunning("v2")
	})
}

func TestEqualFingerprintRestartsNothing(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v1 ")
		w.after(time.Hour)
		if got := w.status().ChildGeneration; got != 2 {
			t.Errorf("the child stands for generation %d, want 2", got)
		}
	})
}

func TestGenerationThatComesTwiceAfterARestoreIsAnEdit(t *testing.T) {
	withChild(t, "", func(w *world) {
		lost := w.definitions["a"]
		restored := lost.DeepCopy()
		restored.Data["spec"] = "v2"
		w.handler.OnUpdate(lost, restored)
		w.forget()
		w.expectRunning("v2")
	})
}

func TestBadEditLeavesTheChildRunning(t *testing.T) {
	for _, behaviour := range []string{"invalid", "withdrawn", "panicky"} {
		withChild(t, "", func(w *world) {
			w.set("a", "v2 "+behaviour)
			w.after(time.Hour)
			if status := w.status(); status.ValidateErr == nil || status.Generation != 2 || status.ChildGeneration != 1 {
				t.Errorf("%s: the status is %+v", behaviour, status)
			}
		})
	}
}

func TestFailedPrepareIsRetriedWithBackoffBesideTheOldChild(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v2 unprepared")
		for _, delay := range []time.Duration{0, 250 * time.Millisecond, 500 * time.Millisecond, time.Second} {
			w.after(delay, "warm v2", "close v2")
		}
		w.expectRunning("v1")
		if w.status().PrepareErr == nil {
			t.Error("the failure is not reported")
		}
	})
}

func TestRestartDuringABadEditResumesTheLastValid(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v2 invalid")
		w.stop()
		w.lead().expectRunning("v1")
	})
}

func TestTransientFailureResumesNoOutdatedRules(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v2 unlucky")
		w.expectRunning("v1")
		w.stop()
		w.lead().expectState(supervisor.Idle)
	})
}

func TestNamesakeInheritsNothing(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.remove("a")
		w.set("a", "v2 invalid")
		w.after(time.Hour, "return v1", "close v1")
	})
}

func TestWithdrawalStopsTheChildUntilItEnds(t *testing.T) {
	withChild(t, "", func(w *world) {
		withdraw := func(withdrawn bool) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.withdrawn = withdrawn
		}
		withdraw(true)
		w.supervisor.Recheck(client.ObjectKey{Name: "a"})
		w.after(time.Hour, "return v1", "close v1")
		withdraw(false)
		w.after(time.Minute, "warm v1", "prepare v1", "run v1")
	})
}

func TestEditsDuringADrainCollapse(t *testing.T) {
	withChild(t, "slow", func(w *world) {
		w.set("a", "v2")
		w.after(time.Second, "warm v2", "prepare v2")
		w.set("a", "v3")
		w.set("a", "v4 sluggish")
		w.after(5*time.Second, "return v1", "close v1", "warm v4")
		time.Sleep(5 * time.Second)
		w.expectRunning("v4")
	})
}

func TestDeletionInterruptsAPrepare(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v2 sluggish")
		w.after(time.Second, "warm v2")
		w.remove("a")
		w.after(0, "close v2", "return v1", "close v1")
	})
}

func TestDrainIsCancelledAtTheTimeout(t *testing.T) {
	withChild(t, "deaf", func(w *world) {
		w.remove("a")
		w.after(drainTimeout - time.Nanosecond)
		w.after(time.Nanosecond, "return v1", "close v1")
	})
}

func TestStuckChildBlocksOnlyItsSuccessorAndFailsLiveness(t *testing.T) {
	withChild(t, "stuck", func(w *world) {
		w.set("a", "v2")
		w.after(2*drainTimeout, "warm v2", "prepare v2")
		w.expectState(supervisor.Stuck)
		w.set("b", "other")
		w.after(0, "warm other", "prepare other", "run other")

		healthyAtFirst := w.supervisor.Healthy() == nil
		w.after(8 * drainTimeout)
		if !healthyAtFirst || w.supervisor.Healthy() == nil {
			t.Errorf("healthy at first: %t; in the end: %v", healthyAtFirst, w.supervisor.Healthy())
		}
		time.Sleep(time.Hour)
		w.expectRunning("v2")
	})
}

func TestCrashedChildRestartsWithGrowingBackoff(t *testing.T) {
	withChild(t, "", func(w *world) {
		for i, delay := range []time.Duration{250 * time.Millisecond, 500 * time.Millisecond, time.Second} {
			w.crash("a", i%2 == 0)
			w.after(delay-time.Nanosecond, "return v1")
			w.expectState(supervisor.Restarting)
			if w.status().RunErr == nil {
				t.Error("the crash is not reported")
			}
			time.Sleep(time.Nanosecond)
			w.expectRunning("v1")
			w.forget()
		}
	})
}

func TestEditDoesNotWaitForACrashLoop(t *testing.T) {
	withChild(t, "", func(w *world) {
		w.set("a", "v2 broken")
		time.Sleep(time.Minute)
		w.set("a", "v3")
		w.expectRunning("v3")
	})
}

func TestStandbyOnlyWarms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).standBy()
		defer w.stop()
		w.set("a", "v1")
		w.after(time.Hour, "warm v1")
		w.set("a", "v2")
		w.after(time.Hour, "warm v2", "close v1")
		close(w.elected)
		w.expectRunning("v2")
	})
}

func TestShutdownDrainsInParallel(t *testing.T) {
	withChild(t, "slow", func(w *world) {
		w.set("b", "v1 slow")
		w.set("c", "v1 slow")
		synctest.Wait()
		began := time.Now()
		w.stop()
		if time.Since(began) != 5*time.Second {
			t.Errorf("three drains of 5 s took %s", time.Since(began))
		}
	})
}
