// Package conditions derives a definition's status from what is known of it. Its functions are pure.
package conditions

import (
	"errors"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

// Cause is an error with the reason that a condition gives for it.
type Cause struct {
	Reason string
	Err    error
}

func (c *Cause) Error() string { return c.Err.Error() }
func (c *Cause) Unwrap() error { return c.Err }

// Because gives an error a reason. It passes nil through.
func Because(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &Cause{Reason: reason, Err: err}
}

// ReasonOf returns an error's reason, or fallback if it has none.
func ReasonOf(err error, fallback string) string {
	if cause := new(Cause); errors.As(err, &cause) {
		return cause.Reason
	}
	return fallback
}

// Child is what a running child says of itself.
type Child struct {
	// Publishes and Syncs are unset for work that is switched off.
	Publishes, Syncs bool
	// Schema is set once the child's schema has been offered.
	Schema     string
	PublishErr error
	// Identity is that of the export now, if it is known. Empty is set if there is no copy that it could matter to.
	Identity string
	Empty    bool
	Sync     Sync
	Warnings []string
}

// Sync is the state of a child's copying.
type Sync struct {
	Err error
	// Starting is set while an endpoint is being listed, and Serving if any endpoint serves the kind.
	Starting, Serving bool
	// Counted is set once what follows covers every object, or is too important to wait for the rest.
	Counted bool
	Counts  v1alpha1.ObjectCounts
	// Failures and Waiting are complete, with the oldest first.
	Failures []Failure
	Waiting  []v1alpha1.WaitingObject
	// Pending sources have no copy yet, and Deleting ones are still held. Backlog is the work that waits for a worker.
	Pending, Deleting, Backlog Pile

	// Rollout is nil if the definition has none.
	Rollout *Rollout

	// Bindings is nil unless every endpoint has told of them.
	Bindings *v1alpha1.Bindings
	Warnings []string
}

// Absorb takes in the objects of a tenant that runs its own server, and nothing of how that server fares.
func (s *Sync) Absorb(tenant Sync) {
	sum, more := &s.Counts, tenant.Counts
	*sum = v1alpha1.ObjectCounts{
		Synced: sum.Synced + more.Synced, Failing: sum.Failing + more.Failing, Orphans: sum.Orphans + more.Orphans,
		Retained: sum.Retained + more.Retained, Paused: sum.Paused + more.Paused, Missing: sum.Missing + more.Missing,
		Waiting: sum.Waiting + more.Waiting, Suspended: sum.Suspended + more.Suspended,
	}
	s.Failures, s.Waiting = append(s.Failures, tenant.Failures...), append(s.Waiting, tenant.Waiting...)
	s.Pending.merge(tenant.Pending)
	s.Deleting.merge(tenant.Deleting)
	s.Serving = s.Serving || tenant.Serving
}

// Failure is one source's failure.
type Failure struct {
	v1alpha1.ObjectFailure
	// Gist is equal for failures with the same cause.
	Gist string
	// OtherAgent is set if the source's copy has that agent's name.
	OtherAgent string
}

// A Pile is a number of things, and the time since which the oldest has been there.
type Pile struct {
	Count int
	Since time.Time
}

// Add puts one more on the pile.
func (p *Pile) Add(since time.Time) { p.merge(Pile{1, since}) }

func (p *Pile) merge(other Pile) {
	if other.Count > 0 && (p.Count == 0 || other.Since.Before(p.Since)) {
		p.Since = other.Since
	}
	p.Count += other.Count
}
