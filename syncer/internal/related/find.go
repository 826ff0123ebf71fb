package related

import (
	"cmp"
	"context"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// find gathers the facts for a survey. It writes nothing.
func (p *Pass) find(ctx context.Context) fate.Findings {
	facts, found := p.facts(), fate.Findings{Failed: p.failed, Seen: map[record.Use]fate.Sighting{}}
	for _, entry := range p.syncer.Plan.Related {
		located, err := facts.Followed(entry), p.granted(entry.On(object.TenantSide))
		if err == nil && p.Primary.InSync {
			located, err = p.locate(ctx, entry, plan.ListedLimit)
		} else if err == nil && slices.ContainsFunc(located, record.Use.IsHeader) {
			_, _ = p.locate(ctx, entry, 0) // It yields the selectors of the sets that have not changed.
		}
		for _, use := range located {
			found.Seen[use] = p.see(use)
			err = cmp.Or(err, found.Seen[use].OriginalErr)
		}
		p.fail(entry.ID, err)
		if err == nil {
			found.Located = append(found.Located, located...)
			p.fail(entry.ID, p.peek(located))
		}
	}
	for _, use := range facts.Current() {
		if facts.EntryOf(use) == nil {
			continue
		}
		seen, located := found.Seen[use]
		if !located {
			seen = p.see(use)
		}
		switch {
		case p.failed[use.Entry], !fate.AtRisk(use, seen):
		case use.IsHeader():
			p.fail(use.Entry, p.catchUpOn(ctx, use))
			seen = p.see(use)
		default:
			seen.CopyErr = p.confirmCopy(ctx, use, seen.Occupant)
		}
		found.Seen[use] = seen
	}
	return found
}

// confirmCopy fails if the server has a use's copy, and the cache does not show it as it is. A new leader's can lack
// both the original and the copy. The source is woken when the cache catches up.
func (p *Pass) confirmCopy(ctx context.Context, use record.Use, cached *object.Object) error {
	if !p.scope.View.Server(use.Origin.Opposite()).Reaches(use.Copy.Namespace) { // No cache will ever show it.
		return nil
	}
	live, err := p.live(ctx, use, use.Origin.Opposite())
	switch {
	case err != nil && !outOfReach(err):
		p.fail(use.Entry, err)
		return err
	case live != nil && (cached == nil || cached.Version != live.Version):
		return failure.ErrStale
	}
	return nil
}

// see reads a use's objects from the caches.
func (p *Pass) see(use record.Use) (seen fate.Sighting) {
	seen.Original, seen.OriginalErr = p.original(use)
	if seen.Original == nil && !use.Supplied() {
		namesake, _, _ := p.cached(use, use.Origin)
		seen.PassedOver = namesake != nil && !fate.IsOriginal(use, namesake, p.scope.Name)
	}
	copied, into, err := p.cached(use, use.Origin.Opposite())
	seen.Occupant, seen.CopyErr = copied, err
	if copied != nil {
		link := p.syncer.Keeper.WhoseRelated(copied, p.scope.Name, use)
		stripped := link.Standing == record.Unlinked && p.Primary.Record.Vouches(use, copied)
		if link.IsCopy() || stripped {
			seen.Copy, seen.CopyKind, seen.Users = copied, into.Type().GroupVersionKind(), link.Record.Users
			seen.Joined = stripped || slices.ContainsFunc(seen.Users, p.facts().IsUser(use))
		}
	}
	if use.IsHeader() && use.State == record.Dormant {
		seen.Joined = len(into.Find(p.source().MemberTerm(use.Set))) > 0
	}
	if entry := p.facts().EntryOf(use); entry != nil && entry.Namespaces.Selects() {
		namespace, _ := p.scope.View.Get(use.Origin.Resource(object.Namespaces), "", use.Original.Namespace)
		seen.NamespaceHidden = namespace == nil
	}
	return seen
}
