package dispatch

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// bench is a queue whose tasks run until the test ends them.
type bench struct {
	queue
	started chan string
	outcome chan decide.Outcome
}

func newBench(workers int) *bench {
	b := &bench{started: make(chan string, 100), outcome: make(chan decide.Outcome)}
	b.workers, b.entries = workers, map[task]*entry{}
	b.perform = func(t task, _ primary.Turn) decide.Outcome {
		b.started <- t.key.Name
		return <-b.outcome
	}
	return b
}

func idleEndpoint() *endpoint { return &endpoint{share: share{lanes: map[string]*lane{}}} }

// each queues tasks whose tenant is the first letter of their name.
func each(add func(task), at *endpoint, names string) {
	for name := range strings.FieldsSeq(names) {
		add(task{at: at, key: object.Key{Tenant: name[:1], Name: name}})
	}
}

// expect checks which tasks have started since it was last called.
func (b *bench) expect(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(b.started) > 0 {
		got = append(got, <-b.started)
	}
	if b.workers > 1 {
		slices.Sort(got)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%q have started, want %q", got, want)
	}
}

func TestTenantsAndRoutineChecksTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(1), idleEndpoint()
		each(b.check, e, "c1 c2 c3 b1 d1")
		each(b.wake, e, "a1 a2 a3 a4 b1 a1")
		b.expect(t, "")
		close(b.outcome)
		b.open(&e.share)
		b.expect(t, "a1 c1 b1 d1 a2 c2 a3 c3 a4")
	})
}

func TestEndpointsShareOnePoolAndOneThatHangsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, hanging, other := newBench(4), idleEndpoint(), idleEndpoint()
		b.open(&hanging.share)
		b.open(&other.share)
		each(b.wake, hanging, "a1 a2 a3 a4 a5")
		b.expect(t, "a1 a2 a3")
		each(b.wake, hanging, "c1 c2")
		b.expect(t, "c1")
		each(b.wake, other, "b1 b2 b3")
		b.expect(t, "b1 b2")
		close(b.outcome)
		b.expect(t, "a4 a5 b3 c2")
	})
}

func TestTenantsThatHangTogetherHoldUpNoOtherForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(4), idleEndpoint()
		b.open(&e.share)
		each(b.wake, e, "a1 a2 a3 a4 b1 b2 c1 c2")
		b.expect(t, "a1 a2 a3 b1")
		time.Sleep(stallTime)
		b.expect(t, "c1")
		if pile := b.backlog(); pile.Count != 3 || time.Since(pile.Since) != stallTime {
			t.Errorf("the backlog is %+v", pile)
		}
		close(b.outcome)
		b.expect(t, "a4 b2 c2")
	})
}

func TestTimeIsChargedToTheTenantThatCausesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(1), idleEndpoint()
		b.perform = func(t task, _ primary.Turn) decide.Outcome {
			b.started <- t.key.Name
			time.Sleep(map[string]time.Duration{"a": 350 * time.Millisecond, "b": 100 * time.Millisecond}[t.key.Tenant])
			return decide.Outcome{}
		}
		each(b.wake, e, "a1 a2 a3 b1 b2 b3 b4 b5 b6")
		b.open(&e.share)
		time.Sleep(time.Minute)
		b.expect(t, "a1 b1 b2 b3 b4 a2 b5 b6 a3")
	})
}

func TestTaskThatIsWokenWhileItRunsRunsOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(4), idleEndpoint()
		b.open(&e.share)
		each(b.wake, e, "a1 a1 a1")
		b.expect(t, "a1")
		close(b.outcome)
		b.expect(t, "a1")
	})
}

func TestRetriesBackOffAndWaitsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(1), idleEndpoint()
		b.open(&e.share)
		each(b.wake, e, "a1")
		<-b.started
		for _, next := range []struct {
			outcome decide.Outcome
			least   time.Duration
		}{
			{decide.Outcome{Retry: true}, 20 * time.Millisecond},
			{decide.Outcome{Retry: true, Wait: time.Hour}, 40 * time.Millisecond},
			{decide.Outcome{Wait: time.Minute}, time.Minute},
			{decide.Outcome{Retry: true}, 20 * time.Millisecond},
		} {
			ended := time.Now()
			b.outcome <- next.outcome
			<-b.started
			if delay := time.Since(ended); delay < next.least || delay > next.least*5/4 {
				t.Errorf("%+v is followed by a delay of %s", next.outcome, delay)
			}
		}
		close(b.outcome)
	})
}

func TestClosingDropsTheBacklogAndAwaitsWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(1), idleEndpoint()
		b.open(&e.share)
		each(b.wake, e, "a1 a2")
		var closed atomic.Bool
		go func() {
			b.close(&e.share)
			closed.Store(true)
		}()
		b.expect(t, "a1")
		if closed.Load() {
			t.Error("closing did not wait")
		}
		b.outcome <- decide.Outcome{Retry: true}
		each(b.wake, e, "a3")
		b.expect(t, "")
		if !closed.Load() || len(b.entries) > 0 {
			t.Errorf("closed is %t, with %d tasks left", closed.Load(), len(b.entries))
		}
	})
}

func TestEndpointThatHasOverflowedChecksEverythingOnceItHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, e := newBench(1), idleEndpoint()
		e.share.limit, e.recheck = 4, apiserver.NewSignal()
		each(b.wake, e, "a1 a2 a3 a4")
		b.open(&e.share)
		for left := 4; left > 0; left-- {
			synctest.Wait()
			if full, asked := b.full(&e.share), len(e.recheck) > 0; full != (left > 2) || asked == full {
				t.Errorf("with %d tasks, full is %t, and a check is asked for: %t", left, full, asked)
			}
			b.outcome <- decide.Outcome{}
		}
	})
}
