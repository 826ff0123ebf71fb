package decide

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// quietRetries is how many times in a row a source may meet a stale read before that counts as a failure.
const quietRetries = 10

// State is how a source counts in its definition's status.
type State string

// The states.
const (
	Synced  State = "synced"
	Paused  State = "paused"
	Failing State = "failing"
	// Missing sources have lost their copy, and get no other until they ask.
	Missing State = "missing"
	// Waiting sources are held back by a reference, a quota or a filter.
	Waiting State = "waiting"
	// Suspended sources are those of a suspended tenant.
	Suspended State = "suspended"
	// Ignored sources are gone, outside the filter, or released.
	Ignored State = "ignored"
	// Undecided sources keep the state that they had.
	Undecided State = "undecided"
)

// Outcome is the sum of a pass.
type Outcome struct {
	State State
	// Failures are those that are worth reporting.
	Failures []error
	// Delay is set if the source waits for something. It then counts as waiting, whatever its state.
	Delay Delay
	// Waiting is set in that state and for a suspension, and says the same to the tenant.
	Waiting *failure.Waiting
	// Unfinished is set while an order or its deletion has not been carried out.
	Unfinished Unfinished
	// Stale is set if the pass has rested on an outdated read.
	Stale bool
	// Visited is set if the pass has got as far as it can for now.
	Visited bool
	// Retry asks for another pass after a backoff, and Wait for one after a given time.
	Retry bool
	Wait  time.Duration
}

// Conclude sums up a pass, given all its errors and the number of retries that led to it.
func Conclude(f *Facts, errs []error, wait time.Duration, retries int) Outcome {
	outcome, undecided := Outcome{Wait: wait}, false
	paused := record.Paused(f.Copy) && (f.Selected || f.Source.Terminating())
	for _, err := range errs {
		outcome.Stale = outcome.Stale || failure.IsStale(err)
		waiting, waits := errors.AsType[*failure.Waiting](err)
		later, early := errors.AsType[failure.Later](err)
		switch fight, fighting := errors.AsType[*failure.Fight](err); {
		case errors.Is(err, failure.ErrFilling): // Every source is checked once the cache has filled.
			undecided = true
		case waits:
			outcome.Waiting = waiting
		case early:
			outcome.Wait, undecided = time.Duration(later), true
		case errors.Is(err, failure.ErrUnfinished):
			outcome.Wait, undecided = failure.Breather, true
		case paused && errors.Is(err, record.ErrPaused): // Resuming changes the copy, which wakes the source.
		case failure.IsStale(err) && retries < quietRetries:
			outcome.Retry, undecided = true, true
		case fighting:
			outcome.Failures, outcome.Wait = append(outcome.Failures, err), cmp.Or(fight.RetryIn, outcome.Wait)
		case failure.IsFinal(err), errors.As(err, new(*failure.OtherAgent)): // Any change to its cause wakes the source.
			outcome.Failures = append(outcome.Failures, err)
		default:
			outcome.Failures, outcome.Retry = append(outcome.Failures, err), true
		}
	}
	outcome.Visited = !undecided || slices.Contains(errs, ErrTakingOver)

	switch {
	case len(outcome.Failures) > 0:
		outcome.State = Failing
	case undecided:
		outcome.State = Undecided
	case outcome.Waiting != nil && outcome.Waiting == f.Suspension:
		outcome.State = Suspended
		return outcome // The provider has chosen this, so nothing counts as unfinished or delayed.
	case outcome.Waiting != nil:
		outcome.State = Waiting
	case f.Raced:
		outcome.State = Ignored
	case paused:
		outcome.State = Paused
	case f.took(Place) && f.missing():
		outcome.State = Missing
	case f.took(Hold, ReleaseRelated), f.Copy != nil && f.Source.Terminating():
		outcome.State = Synced
	default:
		outcome.State = Ignored
	}
	if outcome.State != Waiting { // That is for the tenant to end, and no alert for the provider.
		outcome.Unfinished = f.unfinished()
	}
	switch {
	case outcome.State == Waiting && f.Copy == nil && f.elsewhere() == "":
		outcome.Delay = Delay{outcome.Waiting.For, f.Source.CreatedAt()}
	case outcome.State == Waiting:
		outcome.Delay = Delay{outcome.Waiting.For, f.Now}
	case outcome.State != Failing && outcome.State != Undecided:
		outcome.Delay = f.delay()
	}
	return outcome
}
