package related

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// occupant says what the object at the name of a use's copy is. Either object may be nil.
func (p *Pass) occupant(
	ctx context.Context, use record.Use, found, original *object.Object,
) (at fate.Occupant, err error) {
	if found != nil {
		keeper := p.syncer.Keeper
		if original != nil { // If another agent has made it, only the original's UID shows that we share it.
			keeper = keeper.For(original)
		}
		at = fate.Occupant{Object: found, Link: keeper.WhoseRelated(found, p.scope.Name, use)}
	}
	at.Unclaimed = p.crowd != nil && !p.claimed(use.Copy.Name, at.Record)
	switch at.Standing {
	case record.Future:
		return at, record.ErrFutureFormat
	case record.Unlinked:
		err = p.inherit(&at, use)
	default:
	}
	if original == nil || err != nil {
		return at, err
	}

	claims := fate.Claims{Forward: at.IsCopy() || at.Inherited, Backward: use.Mirrors(original, p.scope.Name)}
	inDoubt := at.Inherited && !claims.Backward && !p.Primary.Record.Vouches(use, found) &&
		fate.Claims{Forward: true, Backward: true}.Reversed(use, original, found)
	if inDoubt { // api-syncagent has synced such pairs both ways, and has left no mark on either object.
		claims.Backward = use.Supplied() && original.MadeByAgent
		if !claims.Backward {
			claims.Backward, err = p.syncer.WasOriginal(ctx, p.scope.Name, found.Key, p.kind(use, use.Origin.Opposite()))
		}
	}
	at.Reversed = claims.Reversed(use, original, found)
	at.Inherited = at.Inherited && !at.Reversed
	return at, err
}

// inherit finds out whether an occupant with no record is ours all the same.
func (p *Pass) inherit(at *fate.Occupant, use record.Use) (err error) {
	if at.Inherited = p.Primary.Record.Vouches(use, at.Object); at.Inherited || p.Primary.Inherit == nil {
		return nil
	}
	mode := record.Keep
	if entry := p.facts().EntryOf(use); entry != nil {
		mode = entry.Rules.Mode
	}
	original := use.Original.Key(use.Origin, p.scope.Name)
	at.Record, at.Inherited, err = p.Primary.Inherit(original, p.kind(use, use.Origin), mode)
	return err
}

// kind returns the kind of a use's object on one side, or "" if that is no longer watched.
func (p *Pass) kind(use record.Use, side object.Side) string {
	if p.facts().EntryOf(use) == nil {
		return ""
	}
	cache, _ := p.scope.View.Cache(side.Resource(use.On(side).GroupVersionResource()))
	return cache.Type().Kind
}

// liveOccupant asks the servers. It reads the original only if the occupant is not plainly our copy.
func (p *Pass) liveOccupant(ctx context.Context, use record.Use) (fate.Occupant, error) {
	found, err := p.live(ctx, use, use.Origin.Opposite())
	if found == nil {
		return fate.Occupant{}, err
	}
	var original *object.Object
	standing := p.syncer.Keeper.WhoseRelated(found, p.scope.Name, use).Standing
	if standing != record.Recorded || !found.MadeByAgent {
		original, err = p.live(ctx, use, use.Origin)
	}
	if err != nil && (!outOfReach(err) || standing == record.OtherInstallation) {
		return fate.Occupant{}, err
	}
	return p.occupant(ctx, use, found, original)
}
