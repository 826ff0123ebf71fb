package fate

import (
	"cmp"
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
	// Inherited is set for an object with no record that is ours by a takeover, or by its
	// primary's word. The record then lists what is known to have been sent.
	Inherited bool
	// Reversed is as in [Claims.Reversed]. It can be set with no object, if the real original has gone.
	Reversed bool
	// Unclaimed is set if the use is a member of a set, and no member is the original that the record names.
	Unclaimed bool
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
	case at.Standing == record.Sibling && (p.repointed(use, rec) || p.vacated(use, at)):
	case at.Standing != record.Recorded:
		return rec, &failure.Taken{Key: at.Object.Key, Why: "is the copy of another original"}
	}
	if record.Paused(at.Object) {
		return rec, record.ErrPaused
	}

	rec.Origin, rec.Users = use.OriginDigest(p.Source.Tenant), slices.Clone(rec.Users)
	position := slices.IndexFunc(rec.Users, p.IsUser(use))
	if position < 0 {
		position, rec.Users = len(rec.Users), append(rec.Users, record.User{})
	}
	user := p.user(use, rec.Users[position])
	rec.Users[position] = user
	for i, other := range rec.Users {
		if other.ID() == user.ID() {
			rec.Users[i].Rules = user.Rules
		}
	}
	if use.Cleanup != v1alpha1.CleanupOrphan {
		rec.Kept = slices.DeleteFunc(slices.Clone(rec.Kept), func(id string) bool { return id == user.ID() })
	}
	if position > 0 && p.idle(rec.Users[0], use) {
		rec.Users[0], rec.Users[position], position = user, rec.Users[0], 0
	}
	if position == 0 {
		rec.Owner = owner
	}
	return rec, nil
}

// user brings what a copy records of a use up to date.
func (p Primary) user(use record.Use, user record.User) record.User {
	user.Resource, user.Entry, user.Set = p.Source.Resource, use.Entry, use.Set
	user.Rules, user.Cleanup = p.EntryOf(use).Rules.Digest, use.Cleanup
	if user.Name == "" {
		user.Tenant = use.Origin.Key(p.Source.Tenant, "", "").Tenant
		user.Namespace, user.Name = p.Source.Namespace, p.Source.Name
	}
	user.Naming = cmp.Or(p.Namings[use], user.Naming)
	if use.Set != "" && use.Supplied() {
		user.Original = use.Original.Name
	}
	return user
}

// IsUser returns a test for the user that stands for a use.
func (p Primary) IsUser(use record.Use) func(record.User) bool {
	return func(user record.User) bool {
		return user.Resource == p.Source.Resource && user.Entry == use.Entry && user.Set == use.Set
	}
}

// repointed reports whether the primary has merely pointed an entry at another
// original, and nobody else follows the former one. The copy then changes in place.
func (p Primary) repointed(use record.Use, rec record.Record) bool {
	return len(rec.Users) == 1 && p.IsUser(use)(rec.Users[0]) && slices.ContainsFunc(p.Uses, func(former record.Use) bool {
		return former.State != record.Active && samePlace(former, use) &&
			former.OriginDigest(p.Source.Tenant) == rec.Origin && !p.othersHave(p.Source.FollowTerm(former))
	})
}

// vacated is [Primary.repointed] for a member of a set.
func (p Primary) vacated(use record.Use, at Occupant) bool {
	return at.Unclaimed && len(at.Record.Users) > 0 && !slices.ContainsFunc(at.Record.Users, func(user record.User) bool {
		return user.Entry != use.Entry || !p.IsUser(use)(user) && (user.Set == "" || !p.idle(user, use))
	})
}

// idle reports whether a user of a copy is another entry of this definition, which no primary follows.
func (p Primary) idle(user record.User, use record.Use) bool {
	use.Entry, use.Set = user.Entry, user.Set
	return user.Resource == p.Source.Resource && len(p.Copies.Find(p.Source.FollowTerm(use))) == 0
}

func (p Primary) othersHave(term string) bool {
	return slices.ContainsFunc(p.Copies.Find(term), p.isOther)
}

func (p Primary) isOther(copied *object.Object) bool {
	return p.Copy == nil || copied.UID != p.Copy.UID
}

// Releases reports whether a use is to be released now. It waits while a use that takes its copy over is failing.
func Releases(use record.Use, failing []record.Use) bool {
	return use.State == record.Leaving && (use.IsHeader() || !some(failing, use, sameCopy))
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
	return p.leaves(use, access), access == Granted && use.Supplied() && !p.StillHeld(use.Original)
}

// ReleaseSet is [Primary.Release] for a header. Each original is let go only if it is not [Primary.StillHeld].
func (p Primary) ReleaseSet(header record.Use, access Access) (leave, unhold bool) {
	return p.leaves(header, access), access == Granted && header.Supplied() && !p.followed(p.Source.FollowTerm(header))
}

func (p Primary) leaves(use record.Use, access Access) bool {
	reachable := access == Granted || access == Denied && use.Supplied()
	return use.State == record.Leaving && reachable && !p.othersHave(p.Source.UseTerm(use))
}

// followed reports whether a term finds another primary that has a source.
func (p Primary) followed(term string) bool {
	return slices.ContainsFunc(p.Copies.Find(term), func(copied *object.Object) bool {
		return p.isOther(copied) && p.HasSource(copied)
	})
}

// NeedsProof reports whether a use may be leaving only because a cache lacks its original.
func (p Primary) NeedsProof(use record.Use) bool {
	return use.Cleanup == v1alpha1.CleanupMatchOrigin && p.EntryOf(use) != nil
}

// StillHeld reports whether any primary needs the finalizer on an original. An orphan does not.
func (p Primary) StillHeld(original record.Ref) bool {
	members := p.Members(original)
	return p.followed(p.Source.HoldTerm(original)) ||
		slices.ContainsFunc(members, func(member record.Use) bool { return p.followed(p.Source.FollowTerm(member)) }) ||
		slices.ContainsFunc(p.Uses, func(use record.Use) bool {
			inSet := some(members, use, func(a, b record.Use) bool { return a.Set == b.Set })
			return use.State == record.Active && use.Supplied() && (inSet || use.Original.ID() == original.ID())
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
	renamed := p.EntryOf(use) == nil && some(p.Uses, use, func(_, other record.Use) bool {
		return other.State == record.Active && sameCopy(use, other)
	})
	if use.Cleanup == v1alpha1.CleanupOrphan && !renamed {
		at.keepFor(record.User{Resource: p.Source.Resource, Entry: use.Entry})
	}
	return at.without(p.IsUser(use), deletes(use.Origin, use.Cleanup, primaryDeleted))
}

func deletes(origin object.Side, policy v1alpha1.CleanupPolicy, primaryDeleted bool) bool {
	return origin == object.TenantSide || policy == v1alpha1.CleanupMatchOrigin ||
		policy == v1alpha1.CleanupOnPrimaryDeletion && primaryDeleted
}

// keepFor lets a user's policy outlast it, so that the order in which users leave does not matter.
func (at *Occupant) keepFor(user record.User) {
	if !slices.Contains(at.Record.Kept, user.ID()) {
		at.Record.Kept = append(slices.Clone(at.Record.Kept), user.ID())
	}
}

// without takes users off a copy. The last one deletes it, if every policy allows.
func (at Occupant) without(leaves func(record.User) bool, deletes bool) Step {
	if at.Inherited {
		return Step{Delete: deletes}
	}
	if !at.Ours() || !slices.ContainsFunc(at.Record.Users, leaves) {
		return Step{}
	}
	at.Record.Users = slices.DeleteFunc(slices.Clone(at.Record.Users), leaves)
	if len(at.Record.Users)+len(at.Record.Kept) == 0 && deletes {
		return Step{Delete: true}
	}
	return Step{Record: &at.Record}
}

// Ours reports whether the occupant is recorded as the use's copy, and is not being deleted.
func (at Occupant) Ours() bool {
	return at.Standing == record.Recorded && !at.Reversed && !at.Object.Terminating()
}

// MustReplace reports whether a write has failed because the copy is immutable, and its original has been made anew.
func (at Occupant) MustReplace(err error, next record.Record) bool {
	return at.Object != nil && failure.IsImmutable(err) && at.Record.Owner.UID != next.Owner.UID
}
