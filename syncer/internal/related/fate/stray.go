package fate

import (
	"cmp"
	"slices"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Census judges related copies with no primary to ask, by what they record of their users.
type Census struct {
	Plan   *plan.Plan
	Keeper record.Keeper
	// Copies holds the copies of all primaries.
	Copies record.Index
	// Source returns nil if none is visible. Settled reports whether a source's copy lists all that it uses.
	Source  func(key object.Key) *object.Object
	Settled func(source object.Key) bool
	// Knows reports whether it means anything that no primary has a use, given by its term.
	// It does not while the tenant is out of sight, unless the last such primary was seen to go.
	Knows func(tenant, term string) bool
	// Doubts returns those about one tenant or, if it is given no name, about all.
	Doubts func(tenant string) Doubts
}

// A Reason says why a related copy stays, although no primary uses it.
type Reason string

// The reasons.
const (
	NoWitness    Reason = "an earlier release made it, and did not note for which object"
	FormerExport Reason = "it was made for another APIExport"
	OutOfSight   Reason = "its tenant is out of sight"
	Doubt        Reason = "an object of its tenant may still need it"
)

// A Stray is a related copy with users that no primary stands behind.
type Stray struct {
	// Step takes off the users that are known to be gone.
	Step Step
	// Left is set if the definition has no use for the copy, and yet it stays.
	Left Reason
	// Witness is the source that it was made for, as far as known.
	Witness object.Key
	// Shared is set if another definition uses it.
	Shared bool
}

func (s *Stray) stays(why Reason) { s.Left = cmp.Or(s.Left, why) }

// Judge decides on an object of a resource that entries copy into.
func (c Census) Judge(copied *object.Object, resource object.Resource) (stray Stray) {
	head, ours := c.Keeper.Related(copied)
	if !ours || copied.Terminating() {
		return stray
	}
	origin, needed := resource.Side.Opposite(), len(head.Kept) > 0
	place := record.NewRef(resource.GroupVersionResource, copied.Namespace, copied.Name)
	var gone []record.User
	for _, user := range head.Users {
		witness, policy := user.Witness(copied), c.policy(user, resource)
		term := user.Term(witness.Tenant, head.Origin, place)
		if user.Resource != c.Keeper.Resource {
			stray.Shared = true
			continue
		}
		if !deletes(origin, policy, true) || len(c.Copies.Find(term)) > 0 {
			needed = true
			continue
		}
		stray.Witness = witness
		source := c.Source(witness)
		lives := source != nil && !source.Terminating()
		doubt := lives && !c.Settled(witness) || c.Doubts(witness.Tenant).Cover(user.Entry)
		switch {
		case lives && !deletes(origin, policy, false), c.Keeper.Elsewhere(source) != "":
			needed = true
		case doubt: // It comes first, since no flag overrides it.
			stray.Left = Doubt
		case witness.Name == "":
			stray.stays(NoWitness)
		case head.Owner.Export != c.Keeper.In(witness.Tenant).Owner.Export:
			stray.stays(FormerExport)
		case !c.Knows(witness.Tenant, term):
			stray.stays(OutOfSight)
		default:
			gone = append(gone, user)
		}
	}
	if len(gone) > 0 {
		stray.Step = Recorded(copied).without(func(user record.User) bool { return slices.Contains(gone, user) }, true)
	}
	if needed {
		stray.Left = ""
	}
	return stray
}

// policy returns a user's cleanup policy of today or, if its entry has gone, its last.
func (c Census) policy(user record.User, into object.Resource) v1alpha1.CleanupPolicy {
	for _, entry := range c.Plan.Related {
		if entry.ID == user.Entry && entry.Into() == into {
			return entry.Cleanup
		}
	}
	return user.Cleanup
}

// Recorded returns a copy as an occupant. Its record must be known to be ours.
func Recorded(copied *object.Object) Occupant {
	rec, err := record.Read(copied)
	if err != nil {
		return Occupant{Object: copied, Link: record.Link{Standing: record.Foreign}}
	}
	return Occupant{Object: copied, Link: record.Link{Standing: record.Recorded, Record: rec}}
}
