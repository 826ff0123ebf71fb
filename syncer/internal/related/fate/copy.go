package fate

import (
	"slices"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Occupant is what has the name of a use's copy.
type Occupant struct {
	// Object is nil if nothing has.
	Object *object.Object
	record.Link
	// Inherited is set for an unlinked object that is ours by a takeover. The record then lists what was sent.
	Inherited bool
}

// Join returns the record that a copy must have to serve a use, or refuses the occupant.
// owner is that of the original.
func (p Primary) Join(use record.Use, owner record.Owner, at Occupant) (record.Record, error) {
	rec := at.Record
	switch {
	case at.Object == nil, at.Inherited:
		rec.Owner = owner
	case rec.Origin == "":
		return rec, &failure.Taken{Key: at.Object.Key, Why: "is not a related copy"}
	case at.Standing != record.Recorded && (at.Standing != record.Sibling || !p.repointed(use, rec)):
		return rec, &failure.Taken{Key: at.Object.Key, Why: "is the copy of another original"}
	}
	if record.Paused(at.Object) {
		return rec, record.ErrPaused
	}

	rec.Origin, rec.Users = use.OriginDigest(p.Source.Tenant), slices.Clone(rec.Users)
	user := record.User{Resource: p.Source.Resource, Entry: use.Entry, Rules: p.EntryOf(use).Rules.Digest}
	position := slices.IndexFunc(rec.Users, p.isUser(use))
	if position < 0 {
		position, rec.Users = len(rec.Users), append(rec.Users, user)
	}
	rec.Users[position] = user
	if position > 0 && p.idle(rec.Users[0], use) {
		rec.Users[0], rec.Users[position], position = user, rec.Users[0], 0
	}
	if position == 0 {
		rec.Owner = owner
	}
	return rec, nil
}

func (p Primary) isUser(use record.Use) func(record.User) bool {
	return func(user record.User) bool { return user.Resource == p.Source.Resource && user.Entry == use.Entry }
}

// repointed reports whether the primary has merely pointed an entry at another
// original, and nobody else follows the former one. The copy then changes in place.
func (p Primary) repointed(use record.Use, rec record.Record) bool {
	return len(rec.Users) == 1 && p.isUser(use)(rec.Users[0]) && slices.ContainsFunc(p.Uses, func(former record.Use) bool {
		return former.State != record.Active && samePlace(former, use) &&
			former.OriginDigest(p.Source.Tenant) == rec.Origin && !p.othersHave(p.Source.FollowTerm(former))
	})
}

// idle reports whether a user of a copy is another entry of this definition, which no primary follows.
func (p Primary) idle(user record.User, use record.Use) bool {
	use.Entry = user.Entry
	return user.Resource == p.Source.Resource && len(p.Copies.Find(p.Source.FollowTerm(use))) == 0
}

func (p Primary) othersHave(term string) bool {
	return slices.ContainsFunc(p.Copies.Find(term), func(user *object.Object) bool {
		return p.Copy == nil || user.UID != p.Copy.UID
	})
}

// Releases reports whether a use is to be released now. It waits while a use that takes its copy over is failing.
func Releases(use record.Use, failing []record.Use) bool {
	return use.State == record.Leaving && !some(failing, use, sameCopy)
}

// Access is what a tenant lets the agent do with its side of a use.
type Access int

// The kinds of access.
const (
	Granted Access = iota
	Denied
	// Undetermined passes by itself, so nothing is given up for it.
	Undetermined
)

// Release says whether releasing a use means to [Primary.Leave] its copy, and to take the hold off its original.
// A copy stays as it is while another primary has the same use.
func (p Primary) Release(use record.Use, access Access) (leave, unhold bool) {
	reachable := access == Granted || access == Denied && use.Supplied()
	leave = use.State == record.Leaving && reachable && !p.othersHave(p.Source.UseTerm(use))
	return leave, access == Granted && use.Supplied() && !p.stillHeld(use.Original)
}

// NeedsProof reports whether a use may be leaving only because a cache lacks its original.
func (p Primary) NeedsProof(use record.Use) bool {
	return use.Cleanup == v1alpha1.CleanupMatchOrigin && p.EntryOf(use) != nil
}

// CopiesOf picks one use for each copy of an original that a tenant has supplied.
func CopiesOf(original record.Ref, uses []record.Use) (distinct []record.Use) {
	for _, use := range uses {
		if use.Supplied() && use.Original.ID() == original.ID() && !some(distinct, use, sameCopy) {
			distinct = append(distinct, use)
		}
	}
	return distinct
}

// stillHeld reports whether any use of any primary needs the finalizer on an original.
func (p Primary) stillHeld(original record.Ref) bool {
	return p.othersHave(p.Source.HoldTerm(original)) || slices.ContainsFunc(p.Uses, func(use record.Use) bool {
		return use.State == record.Active && use.Supplied() && use.Original.ID() == original.ID()
	})
}

// A Step is what happens to a related copy. The zero value leaves it alone.
type Step struct {
	Delete bool
	// Record is set if the copy stays with this record.
	Record *record.Record
}

// Leave decides on the copy of a use that the last primary has given up.
func (p Primary) Leave(use record.Use, at Occupant, primaryDeleted bool) Step {
	deletes := use.Supplied() || use.Cleanup == v1alpha1.CleanupMatchOrigin ||
		use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion && primaryDeleted
	if at.Inherited {
		return Step{Delete: deletes}
	}
	if !at.Ours() || !slices.ContainsFunc(at.Record.Users, p.isUser(use)) {
		return Step{}
	}
	at.Record.Users = slices.DeleteFunc(slices.Clone(at.Record.Users), p.isUser(use))
	if len(at.Record.Users) == 0 && deletes {
		return Step{Delete: true}
	}
	return Step{Record: &at.Record}
}

// Ours reports whether the occupant is recorded as the use's copy, and is not being deleted.
func (at Occupant) Ours() bool { return at.Standing == record.Recorded && !at.Object.Terminating() }

// MustReplace reports whether a write has failed because the copy is immutable, and its original has been made anew.
func (at Occupant) MustReplace(err error, next record.Record) bool {
	return at.Object != nil && failure.IsImmutable(err) && at.Record.Owner.UID != next.Owner.UID
}
