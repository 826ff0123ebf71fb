package related

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// suspensionRecheck only notices an original that has gone. The end of a suspension wakes it at once.
const suspensionRecheck = 10 * time.Second

// Postponed says when to look at an original again, and what for. It is zero if there is no need.
type Postponed struct {
	Wait time.Duration
	For  string
}

// Finalize deletes the copies of an original that its tenant has deleted, and lets it go. It needs no
// pass of a primary, since one may be filtered out or orphaned.
func (p *Pass) Finalize(ctx context.Context, ref record.Ref) (Postponed, error) {
	supplied := record.Use{Origin: object.TenantSide, Original: ref}
	defer p.lock(supplied)()
	original, err := p.original(supplied)
	if !fate.Withdrawn(supplied, original) {
		return Postponed{}, err
	}
	if p.frozen(supplied) {
		return Postponed{suspensionRecheck, "the end of its tenant's suspension"}, nil
	}
	if err := p.catchUp(ctx); err != nil {
		return Postponed{}, err
	}
	uses, err := p.usesOf(ctx, ref)
	if errors.Is(err, failure.ErrFilling) {
		return Postponed{fate.Recheck, "the list of its copies"}, nil
	} else if err != nil {
		return Postponed{}, err
	}
	withdrawal := p.withdrawal(original, uses)
	verdict := withdrawal.Decide()
	switch {
	case verdict.Wait > 0 && withdrawal.TearingDown:
		return Postponed{verdict.Wait, "the deletion of a copy whose operator may still need it"}, nil
	case verdict.Wait > 0:
		return Postponed{verdict.Wait, "a moment, in case its primary is deleted too"}, nil
	}
	if live, err := p.live(ctx, supplied, supplied.Origin); live == nil || live.UID != original.UID {
		return Postponed{}, err
	}
	pruned, err := p.scope.Endpoint.KindDeleted(ctx, ref.GroupVersionResource(), original)
	if err != nil {
		return Postponed{}, err
	}
	for _, use := range uses {
		if verdict.Keep || pruned || p.facts().OnlyOrphansHave(use) {
			continue
		}
		at, err := p.liveOccupant(ctx, use)
		if err == nil {
			err = p.take(ctx, use, at, p.facts().Withdraw(at))
		}
		if err != nil && !outOfReach(err) { // The primaries report what is out of reach.
			return Postponed{}, err
		}
	}
	return Postponed{}, p.unhold(ctx, supplied)
}

func (p *Pass) withdrawal(original *object.Object, uses []record.Use) fate.Withdrawal {
	if p.syncer.withdrawn.Get(original.UID).IsZero() {
		p.syncer.withdrawn.Put(original.UID, time.Now())
	}
	w := fate.Withdrawal{Age: time.Since(p.syncer.withdrawn.Get(original.UID)), Retain: p.syncer.Plan.Retain}
	namespace, _ := p.scope.View.Get(object.TenantSide.Resource(object.Namespaces), "", original.Namespace)
	w.WithNamespace = namespace != nil && namespace.Terminating()
	for _, use := range uses {
		for _, copied := range p.syncer.Copies.Find(p.source().FollowTerm(use)) {
			source := p.sourceOf(copied)
			w.Used = w.Used || source != nil
			w.TearingDown = w.TearingDown || copied.Terminating() || source != nil && source.Terminating()
		}
	}
	w.InDoubt = !w.Used && p.doubts(func(object.Key) bool { return true }).Unknown
	return w
}

// usesOf returns the uses of a tenant's original that primaries list, and those that its copies name.
func (p *Pass) usesOf(ctx context.Context, original record.Ref) (uses []record.Use, err error) {
	if err := p.catchUpOnSets(ctx, original); err != nil {
		return nil, err
	}
	uses, err = p.usesOnCopies(original)
	for _, user := range p.syncer.users(p.scope.Name, original) {
		for _, use := range p.syncer.Keeper.Whose(user).Record.Uses {
			if use.Supplied() && use.Original.ID() == original.ID() && !fate.Includes(uses, use) {
				uses = append(uses, use)
			}
		}
	}
	return uses, err
}

func (p *Pass) usesOnCopies(original record.Ref) (uses []record.Use, unlisted error) {
	for _, entry := range p.syncer.Plan.Related {
		if entry.Origin != object.TenantSide || entry.Original != original.GroupVersionResource() {
			continue
		}
		use := record.Use{Origin: entry.Origin, Original: original}
		cache, err := p.scope.View.Cache(object.ServiceSide.Resource(entry.Copy))
		if hidesCopies(err) { // Joined errors would be judged by the first alone.
			unlisted = errors.Join(unlisted, err)
		}
		for _, copied := range cache.Find(p.source().OriginTerm(use)) {
			rec, _ := record.Related(copied)
			for _, user := range rec.Users {
				use.Entry, use.Set, use.Copy = user.Entry, user.Set, record.NewRef(entry.Copy, copied.Namespace, copied.Name)
				if user.Resource == p.syncer.Keeper.Resource && !slices.Contains(uses, use) {
					uses = append(uses, use)
				}
			}
		}
	}
	return uses, unlisted
}
