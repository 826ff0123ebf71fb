package supervisor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/syncvisor/syncvisor/supervisor"
)

func TestSuspensionClosesTheChildAndKeepsTheLastValidRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).lead()
		defer w.stop()
		w.set("a", "one slow")
		w.after(0, "warm one", "prepare one", "run one")
		w.set("a", "two paused")
		w.after(time.Minute, "return one", "close one")

		w.set("a", "three paused invalid")
		if status := w.status(); status.State != supervisor.Suspended || status.ValidateErr == nil || status.Generation != 3 {
			t.Errorf("an invalid edit while suspended gave %+v", status)
		}
		w.after(time.Minute)
		w.set("a", "four invalid")
		w.after(0, "warm one", "prepare one", "run one")
	})
}

func TestSuspensionCancelsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).lead()
		defer w.stop()
		w.set("a", "one broken")
		w.after(0, "warm one", "prepare one", "run one", "return one")
		w.set("a", "one paused")
		w.after(time.Minute, "close one")
	})
}
