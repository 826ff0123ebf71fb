package adoption

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// A Handover is what becomes of the copy of an object that the former source's tenant has supplied. The adopted
// object needs that copy, and the agent would delete it once no source of the tenant in its record names it.
type Handover struct {
	From record.Use
	// To is the use by the new source. If it is nil, that does not name the copy, which is left to the provider.
	To *record.Use
}

// handOver returns the uses that the object keeps under a new source, with the copies that they have had.
func (a Adoption) handOver(
	ctx context.Context, in draft.Inputs,
) (uses []record.Use, made map[string]string, handovers []Handover) {
	former, made := a.Former().Tenant, map[string]string{}
	for _, use := range in.Record.Uses {
		next := &use
		switch {
		case use.Supplied() && use.State != record.Leaving:
			next = a.relocate(ctx, in, use)
			if next == nil || *next != use || former != a.To.Tenant {
				handovers = append(handovers, Handover{use, next})
			}
		case former != a.To.Tenant: // What was delivered is delivered anew.
			next = nil
		}
		if next != nil {
			uses = append(uses, *next)
		}
		if uid := in.Record.Made[use.Pair()]; next != nil && uid != "" {
			made[next.Pair()] = uid
		}
	}
	return uses, made, handovers
}

// relocate returns the use by which the new source leads to the same copy, or nil.
func (a Adoption) relocate(ctx context.Context, in draft.Inputs, use record.Use) *record.Use {
	entry := fate.Primary{Plan: in.Plan}.EntryOf(use)
	if entry == nil {
		return nil
	}
	primaries := plan.Primaries{TenantNames: in.Tenant, Source: in.Source, Copy: in.Copy}
	// originalOf follows a locator back from a copy. A selector is taken to find what it has found before.
	originalOf := func(locator *plan.Locator, pair plan.Pair) (string, bool) {
		if locator.Selects() {
			return pair.Original, true
		}
		pairs, _ := locator.Locate(ctx, primaries, nil)
		if i := slices.IndexFunc(pairs, func(p plan.Pair) bool { return p.Copy == pair.Copy }); i >= 0 {
			return pairs[i].Original, true
		}
		return "", false
	}
	within, placed := plan.Pair{Original: use.Original.Namespace, Copy: use.Copy.Namespace}, true
	if within.Original != "" && entry.Namespaces == nil {
		within.Original = a.To.Namespace
	} else if within.Original != "" && within.Copy != "" {
		within.Original, placed = originalOf(entry.Namespaces, within)
	}
	name, named := originalOf(entry.Names, plan.Pair{Original: use.Original.Name, Copy: use.Copy.Name})
	use.Original.Namespace, use.Original.Name = within.Original, name
	if use.IsHeader() {
		selected, _ := entry.Names.Select(ctx, primaries)
		if named = selected != nil; named {
			use.Set = selected.Identity(within)
		}
	}
	if !placed || !named {
		return nil
	}
	return &use
}

// Shares reports whether another copy of the former tenant uses what a handover is about.
func (a Adoption) Shares(h Handover, other record.Link) bool {
	return other.Source.Tenant == a.Former().Tenant && slices.ContainsFunc(other.Record.Uses, func(use record.Use) bool {
		theirs, ours := use.Copy, h.From.Copy
		if use.IsHeader() || h.From.IsHeader() { // A set may have any object of its namespace.
			theirs.Name, ours.Name = "", ""
		}
		return use.Supplied() && use.State != record.Leaving && theirs.ID() == ours.ID() &&
			use.Original.Namespace == h.From.Original.Namespace
	})
}

// Parallels reports whether two adoptions give a related copy that they share the same original.
func (a Adoption) Parallels(other Adoption) bool {
	stay := a.To.Namespace == a.Former().Namespace && other.To.Namespace == other.Former().Namespace
	return a.To.Tenant == other.To.Tenant && (stay || a.To.Namespace == other.To.Namespace)
}

// Original returns the former tenant's object of which a related object is the copy under a handover, if it is.
func (a Adoption) Original(h Handover, related *object.Object) (original record.Ref, concerned bool) {
	rec, ours := a.Rules.Keeper.Related(related)
	if !ours || related.Terminating() {
		return original, false
	}
	from := h.From
	to := ptr.Deref(h.To, from)
	i := slices.IndexFunc(rec.Users, func(user record.User) bool { return user.Set == from.Set || user.Set == to.Set })
	if from.IsHeader() && i >= 0 {
		from.Original.Name, to.Original.Name = rec.Users[i].Original, rec.Users[i].Original
	} else if from.IsHeader() {
		return original, false
	}
	// Another of the former tenant's objects may have taken it along already, or an earlier run.
	moved := h.To != nil && rec.Origin == to.OriginDigest(a.To.Tenant)
	return from.Original, moved || rec.Origin == from.OriginDigest(a.Former().Tenant)
}

// HandOver returns the write to a related copy that a handover concerns. It pauses the copy, so that no sweep
// deletes it before the adopted object's record has the new use.
func (a Adoption) HandOver(h Handover, related *object.Object) (object.Change, error) {
	original, concerned := a.Original(h, related)
	rec, err := record.Read(related)
	switch {
	case !concerned || err != nil:
		return object.Change{}, nil //nolint:nilerr // It is not the copy that the use had.
	case h.To == nil:
		return restamp(related, Resume(related), nil)
	}
	use, keeper := *h.To, a.Rules.Keeper.In(a.To.Tenant)
	if use.IsHeader() {
		use.Original.Name = original.Name
	}
	rec.Origin, rec.Owner.Export = use.OriginDigest(a.To.Tenant), keeper.Owner.Export
	ours := func(user record.User) bool {
		return user.Resource == keeper.Resource && user.Entry == use.Entry && (user.Set == h.From.Set || user.Set == use.Set)
	}
	if !slices.ContainsFunc(rec.Users, ours) {
		rec.Users = append(rec.Users, record.User{Resource: keeper.Resource, Entry: use.Entry, Set: use.Set})
	}
	for i := range rec.Users {
		user := &rec.Users[i]
		if user.Tenant = a.To.Tenant; ours(*user) {
			user.Set, user.Namespace, user.Name = use.Set, a.To.Namespace, a.To.Name
		}
	}
	return restamp(related, record.Marks{Annotations: pause(related)}, &rec)
}
