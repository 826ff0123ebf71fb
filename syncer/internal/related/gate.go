package related

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// returnTime is how long new credentials may take to reach their tenant, which shows them to be that tenant's.
const returnTime = 3 * time.Second

// Admit refuses a write that would make the primary's copy name what is not its tenant's own, or is required
// and missing. next is the copy as it would be. What the copy names already is only reported, by [Pass.Sync].
func (p *Pass) Admit(ctx context.Context, next *object.Object) error {
	var required []record.Use
	for _, entry := range p.syncer.Plan.Related {
		if !entry.Gates() {
			continue
		}
		uses, err := p.newlyNamed(ctx, entry, next)
		for _, use := range uses {
			err = cmp.Or(err, p.check(use))
		}
		if err != nil {
			return &failure.Entry{Entry: entry.ID, Err: err}
		} else if entry.Required {
			required = append(required, uses...)
		}
	}
	for _, use := range required { // The operator must find them when it first sees their names.
		if original, _ := p.original(use); original == nil {
			continue
		}
		if err := p.acquire(ctx, use); err != nil {
			return &failure.Entry{Entry: use.Entry, Err: err}
		}
	}
	return nil
}

func (p *Pass) newlyNamed(ctx context.Context, entry *plan.Entry, next *object.Object) ([]record.Use, error) {
	uses, err := p.named(ctx, entry, next)
	if p.Primary.Copy != nil {
		running, _ := p.named(ctx, entry, p.Primary.Copy)
		uses = slices.DeleteFunc(uses, func(use record.Use) bool {
			return slices.ContainsFunc(running, func(other record.Use) bool { return other.Copy == use.Copy })
		})
	}
	// An entry that cannot be evaluated holds up only a name that the tenant has just chosen.
	names := func(copied *object.Object) []plan.Pair {
		primaries := p.Primary.Primaries
		primaries.Copy = copied
		return entry.Names.Named(ctx, primaries)
	}
	if err == nil || len(names(next)) == 0 || p.Primary.Copy != nil && slices.Equal(names(next), names(p.Primary.Copy)) {
		return uses, nil
	} else if entry.Required || entry.Names.Refers() || errors.Is(err, failure.ErrFilling) {
		return nil, err
	}
	return uses, nil
}

func (p *Pass) named(ctx context.Context, entry *plan.Entry, copied *object.Object) (uses []record.Use, _ error) {
	primaries := p.Primary.Primaries
	primaries.Copy = copied
	namespaces, err := p.namespaces(ctx, entry, primaries)
	if err == nil && len(namespaces) == 0 && !entry.Namespaces.Selects() {
		// An operator that is given no namespace looks in the copy's.
		namespaces = []plan.Pair{{Original: primaries.Source.Namespace, Copy: copied.Namespace}}
	}
	for _, within := range namespaces {
		for _, name := range entry.Names.Named(ctx, primaries) {
			uses = append(uses, entry.Use(within, name))
		}
	}
	return uses, err
}

// check fails if a use of an entry that [plan.Entry.Gates] leads to a foreign object, or lacks a required original.
func (p *Pass) check(use record.Use) error {
	entry := p.facts().EntryOf(use)
	original, _ := p.original(use)
	found, _, _ := p.cached(use, object.ServiceSide)
	if found != nil && !entry.AllowForeign {
		switch own, err := p.isOwn(use, found, original); {
		case err != nil:
			return err
		case !own && original == nil && time.Since(found.CreatedAt()).Abs() < returnTime:
			return failure.ErrStale
		case !own:
			return &failure.Taken{Key: found.Key, Why: "is not this tenant's own; set allowForeign if tenants may name it"}
		}
	}
	// With allowForeign, the provider's object stands in for an original.
	if entry.Required && (original == nil || original.Terminating()) && (found == nil || !entry.AllowForeign) {
		return cmp.Or(p.granted(entry.Original), error(failure.Public(
			"it waits for "+entry.Original.GroupResource().String()+" "+use.Original.Key(object.ServiceSide, "").String())))
	}
	return nil
}

func (p *Pass) isOwn(use record.Use, found, original *object.Object) (bool, error) {
	keeper := p.syncer.Keeper
	if original != nil {
		keeper = keeper.For(original)
	}
	_, theirs, _ := p.cached(use, object.TenantSide)
	ownership := fate.Ownership{
		Keeper: p.syncer.Keeper, Tenant: p.scope.Name, Primary: p.Primary.Copy,
		Delivered: theirs.Find(p.source().OriginTerm(use.Reverse())),
	}
	at := fate.Occupant{Object: found, Link: keeper.WhoseRelated(found, p.scope.Name, use)}
	if own := ownership.Covers(at); own || at.Standing != record.Unlinked {
		return own, nil
	}
	err := p.inherit(&at, use)
	return at.Inherited, err
}
