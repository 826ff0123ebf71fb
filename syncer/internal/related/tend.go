package related

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// slice is how long work on a set may keep a worker from other tasks.
const slice = time.Second

// Tend brings the members of a set in step that have changed. It returns when to go on, or zero.
// inherit returns the records that a source's copies get from before a takeover.
func (p *Pass) Tend(ctx context.Context, id string, inherit func(source object.Key) record.Inherit) time.Duration {
	set := p.scope.Crowds.get(p.scope.Name, id)
	if set == nil {
		return 0
	}
	set.tending.Lock()
	defer set.tending.Unlock()
	witness, selection, rescan := set.begin()
	if witness.Name == "" {
		return 0
	}
	p.crowd, p.made, p.namings = set, set.made, set.namings
	p.Primary.Source, p.Primary.Record.Made = &object.Object{Key: witness}, set.made
	p.Primary.Inherit = p.inheritFromAny(ctx, inherit(witness))
	if rescan {
		p.rescan(selection)
	}
	originals, _ := set.unnamed.due()
	places, _ := set.unplaced.due()
	set.add(set.originals, originals...)
	set.add(set.places, places...)

	// All names come first, or a copy whose original has not had its turn would pass for a stray.
	for deadline := time.Now().Add(slice); ; {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return failure.Breather
		} else if original, found := set.next(set.originals); found {
			set.unnamed.note(original, p.nameMember(ctx, selection, original))
		} else if place, found := set.next(set.places); found {
			set.unplaced.note(place, p.placeMember(ctx, selection, place))
		} else {
			break
		}
	}
	set.publish(selection, set.summarize(set.header))
	return nextRetry(set.unnamed, set.unplaced)
}

func nextRetry(all ...setbacks) (soonest time.Duration) {
	for _, failures := range all {
		if due, wait := failures.due(); len(due) > 0 {
			return failure.Breather
		} else if wait > 0 {
			soonest = min(cmp.Or(soonest, wait), wait)
		}
	}
	return soonest
}

// inheritFromAny also takes the word of the tenant's other primaries, since the witness may be younger than the copies.
func (p *Pass) inheritFromAny(ctx context.Context, own record.Inherit) record.Inherit {
	return func(original object.Key, kind string, mode record.Mode) (record.Record, bool, error) {
		rec, found, err := own(original, kind, mode)
		if !found && err == nil {
			found, err = p.syncer.WasOriginal(ctx, p.scope.Name, original, kind)
		}
		return rec, found, err
	}
}

func (p *Pass) rescan(selection *plan.Selection) {
	set, header := p.crowd, p.crowd.header
	// A follower has found both caches filled.
	matching, _ := p.scope.View.Select(p.facts().EntryOf(header).From(), header.Original.Namespace, selection)
	for _, original := range matching {
		set.add(set.originals, original.Name)
	}
	set.add(set.originals, slices.Collect(maps.Keys(set.placeOf))...)
	_, into, _ := p.cached(header, header.Origin.Opposite())
	for _, copied := range into.Find(p.source().MemberTerm(header.Set)) {
		set.add(set.places, copied.Name)
	}
}

// nameMember finds out where an original's copy belongs, if anywhere.
func (p *Pass) nameMember(ctx context.Context, selection *plan.Selection, name string) (err error) {
	set := p.crowd
	use := member(set.header, name, "")
	if original, _ := p.original(use); original != nil && selection.Matches(original.Labels()) {
		if use, err = p.name(ctx, use, selection, original); err != nil {
			return err
		}
	}
	strayed, _ := set.strayed.LoadAndDelete(name)
	last, _ := strayed.(string)
	for _, place := range []string{set.claim(set.header, name, use.Copy.Name), use.Copy.Name, last} {
		if place != "" {
			set.add(set.places, place)
		}
	}
	return nil
}

// placeMember sees to the copy at one name.
func (p *Pass) placeMember(ctx context.Context, selection *plan.Selection, place string) (failed error) {
	set := p.crowd
	set.add(set.watched, place)
	failed = p.dropStray(ctx, selection, place)
	if len(set.claims[place]) == 0 {
		if failed == nil {
			set.unwatch(place)
		}
		return failed
	}
	failed = nil // A claimant takes the copy over, or says why it cannot.
	for _, name := range set.claims[place] {
		use := member(set.header, name, place)
		switch seen := p.see(use); {
		case seen.Original == nil, fate.Withdrawn(use, seen.Original):
		case seen.Copy == nil && len(set.placeOf) > plan.SetLimit:
			failed = plan.ErrSetTooLarge
		default:
			failed = cmp.Or(failed, p.acquire(ctx, use))
		}
		set.noteCopy(name, p.see(use).Copy != nil)
	}
	return failed
}

// claimed reports whether the original of a copy's record is among those that claim its name.
func (p *Pass) claimed(place string, rec record.Record) bool {
	return slices.ContainsFunc(p.crowd.claims[place], func(original string) bool {
		return member(p.crowd.header, original, place).OriginDigest(p.scope.Name) == rec.Origin
	})
}

// dropStray releases the copy at a name, if it is a member whose original no longer leads to it.
func (p *Pass) dropStray(ctx context.Context, selection *plan.Selection, place string) error {
	set := p.crowd
	copied, _, _ := p.cached(member(set.header, "", place), set.header.Origin.Opposite())
	use, rec, found := p.asMember(set.header, copied)
	switch {
	case !found, p.frozen(use), p.claimed(place, rec), !use.Supplied() && use.Cleanup != v1alpha1.CleanupMatchOrigin:
		return nil
	case !use.Supplied() && len(set.unnamed) > 0, set.unnamed[use.Original.Name].err != nil:
		return errPending // Its original may be one of those.
	}
	defer p.lockOrigin(rec.Origin)()
	if !use.Supplied() {
		if err := p.proveCaughtUp(ctx, selection); err != nil {
			return err
		}
		return p.take(ctx, use, fate.Recorded(copied), p.facts().Leave(use, fate.Recorded(copied), false))
	}

	set.strayed.Store(use.Original.Name, place)
	switch original, _ := p.original(use); {
	case original == nil:
		return p.confirmStale(ctx, use)
	case original.Terminating():
		return errPending // That is for [Pass.Finalize].
	}
	set.strayed.Delete(use.Original.Name)
	if set.placeOf[use.Original.Name] == "" && !p.facts().StillHeld(use.Original) {
		if err := p.unhold(ctx, use); err != nil {
			return err
		}
	}
	return p.take(ctx, use, fate.Recorded(copied), p.facts().Leave(use, fate.Recorded(copied), false))
}

// asMember returns the use that a copy, which may be nil, has in a set. It names only a tenant's original.
func (p *Pass) asMember(header record.Use, copied *object.Object) (use record.Use, rec record.Record, found bool) {
	if copied == nil || copied.Terminating() {
		return use, rec, false
	}
	rec, ours := p.syncer.Keeper.Related(copied)
	i := slices.IndexFunc(rec.Users, p.facts().IsUser(header))
	if !ours || i < 0 {
		return use, rec, false
	}
	return member(header, rec.Users[i].Original, copied.Name), rec, true
}

// proveCaughtUp keeps a cache that was filled from a lagging server from deleting the copy of an original that exists.
func (p *Pass) proveCaughtUp(ctx context.Context, selection *plan.Selection) error {
	set := p.crowd
	if set.proven {
		return nil
	}
	_, from, _ := p.cached(set.header, set.header.Origin)
	live, _, err := from.Server.List(ctx, apiserver.Query{
		Resource: from.Type().GroupVersionResource, Namespace: set.header.Original.Namespace,
		Labels: selection.String(), MetadataOnly: true,
	}, from.Type().Kind)
	behind := slices.ContainsFunc(live, func(original *object.Object) bool {
		cached := from.Get(original.Key)
		return cached == nil || !selection.Matches(cached.Labels())
	})
	if behind {
		return failure.ErrStale
	}
	set.proven = err == nil
	return err
}
