package fate

import (
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// WithdrawalGrace lets one command delete a primary and its credentials in either order.
	WithdrawalGrace = 5 * time.Second
	// Recheck is the pause between looks at something that no watch reports.
	Recheck = 2 * time.Second
)

// Withdrawn reports whether a tenant has deleted an original that they supplied.
func Withdrawn(use record.Use, original *object.Object) bool {
	return use.Supplied() && original != nil && original.Terminating()
}

// A Withdrawal is what is known of an original that is [Withdrawn].
type Withdrawal struct {
	// Age is the time since the deletion was first seen.
	Age time.Duration
	// Used is set if a primary that has a source follows the original, and TearingDown if any follower is being deleted.
	Used, TearingDown bool
	// InDoubt is set if the tenant has a source whose uses are unknown, such as one that another agent syncs.
	InDoubt bool
	// WithNamespace is set if the original's namespace is being deleted.
	WithNamespace bool
	// Retain is set if the copies of primaries outlive their sources.
	Retain bool
}

// A Verdict says what becomes of a withdrawn original. Unless it waits, the original is let go.
type Verdict struct {
	Wait time.Duration
	// Keep leaves its copies to go with their last primary.
	Keep bool
}

// Decide never takes credentials from an operator that is tearing down, and never holds up a namespace.
func (w Withdrawal) Decide() Verdict {
	switch {
	case w.Used && (w.WithNamespace || w.Retain), w.TearingDown && w.WithNamespace:
		return Verdict{Keep: true}
	case w.TearingDown:
		return Verdict{Wait: Recheck}
	case w.Used && w.Age < WithdrawalGrace:
		return Verdict{Wait: min(WithdrawalGrace-w.Age, Recheck)}
	case !w.Used && w.InDoubt && w.Age < 2*WithdrawalGrace: // Whoever uses it goes first.
		return Verdict{Wait: Recheck}
	default:
		return Verdict{}
	}
}

// OnlyOrphansHave reports whether a use is that of primaries with no source, whom a tenant's deletion does not reach.
func (p Primary) OnlyOrphansHave(use record.Use) bool {
	users := p.Copies.Find(p.Source.UseTerm(use))
	return len(users) > 0 && !slices.ContainsFunc(users, p.HasSource)
}

// Withdraw takes all of the definition's users off the copy of a withdrawn original.
// Another definition's may still need it for a teardown.
func (p Primary) Withdraw(at Occupant) Step {
	return at.without(func(user record.User) bool { return user.Resource == p.Source.Resource }, true)
}
