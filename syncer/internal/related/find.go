package related

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

var errNoNamespace = errors.New(
	"object.namespace is needed, because the primary is cluster-scoped and the related kind is not")

// find gathers the facts for a survey. It writes nothing.
func (p *Pass) find(ctx context.Context) fate.Findings {
	facts, found := p.facts(), fate.Findings{Failed: p.failed, Seen: map[record.Use]fate.Sighting{}}
	for _, entry := range p.syncer.Plan.Related {
		located, err := facts.Followed(entry), p.granted(entry.On(object.TenantSide))
		if err == nil && p.Primary.InSync {
			located, err = p.locate(ctx, entry)
		}
		for _, use := range located {
			found.Seen[use] = p.see(use)
			err = cmp.Or(err, found.Seen[use].OriginalErr)
		}
		p.fail(entry.ID, err)
		if err == nil {
			found.Located = append(found.Located, located...)
		}
	}
	for _, use := range facts.Current() {
		if _, seen := found.Seen[use]; !seen && facts.EntryOf(use) != nil {
			found.Seen[use] = p.see(use)
		}
	}
	return found
}

// see reads a use's objects from the caches.
func (p *Pass) see(use record.Use) (seen fate.Sighting) {
	seen.Original, _, seen.OriginalErr = p.cached(use, use.Origin)
	if fate.Withdrawn(use, seen.Original) {
		seen.Held = p.syncer.holdsOn(use.Original, seen.Original).Has(p.syncer.Keeper.Resource)
	}
	copied, into, err := p.cached(use, use.Origin.Opposite())
	seen.CopyErr = err
	if copied != nil && p.syncer.Keeper.WhoseRelated(copied, p.scope.Name, use).IsCopy() {
		seen.Copy, seen.CopyKind = copied, into.Type().GroupVersionKind()
	}
	if entry := p.facts().EntryOf(use); entry != nil && entry.Namespaces.Selects() {
		namespace, _ := p.scope.View.Get(use.Origin.Resource(object.Namespaces), "", use.Original.Namespace)
		seen.NamespaceHidden = namespace == nil
	}
	return seen
}

// locate pairs namespaces, and then names within each pair.
func (p *Pass) locate(ctx context.Context, entry *plan.Entry) (uses []record.Use, _ error) {
	originals, primaries := entry.Origin.Resource(entry.Original), p.Primary.Primaries
	from, fromErr := p.scope.View.Cache(originals)
	into, intoErr := p.scope.View.Cache(entry.Origin.Opposite().Resource(entry.Copy))
	if err := cmp.Or(fromErr, intoErr); err != nil {
		return nil, err
	}
	namespaces, err := p.namespaces(ctx, entry)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		if !from.Type().Namespaced {
			namespace.Original = ""
		}
		if !into.Type().Namespaced {
			namespace.Copy = ""
		}
		if from.Type().Namespaced && namespace.Original == "" || into.Type().Namespaced && namespace.Copy == "" {
			return nil, errNoNamespace
		}
		names, err := entry.Names.Locate(primaries, p.finder(ctx, originals, namespace.Original))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			use := record.Use{
				Entry: entry.ID, Origin: entry.Origin, Cleanup: entry.Cleanup,
				Original: record.NewRef(entry.Original, namespace.Original, name.Original),
				Copy:     record.NewRef(entry.Copy, namespace.Copy, name.Copy),
			}
			if !slices.Contains(uses, use) {
				uses = append(uses, use)
			}
		}
		if len(uses) > plan.LocatedLimit {
			return nil, plan.ErrTooMany
		}
	}
	return uses, nil
}

func (p *Pass) namespaces(ctx context.Context, entry *plan.Entry) ([]plan.Pair, error) {
	if entry.Namespaces == nil {
		original, copied := p.Primary.On(entry.Origin), p.Primary.On(entry.Origin.Opposite())
		return []plan.Pair{{Original: original.Namespace, Copy: copied.Namespace}}, nil
	}
	if entry.Namespaces.Selects() && entry.Origin == object.TenantSide {
		if err := p.granted(object.Namespaces); err != nil {
			return nil, err
		}
	}
	return entry.Namespaces.Locate(p.Primary.Primaries, p.finder(ctx, entry.Origin.Resource(object.Namespaces), ""))
}

func (p *Pass) finder(ctx context.Context, resource object.Resource, namespace string) plan.Finder {
	return func(selector labels.Selector, whole bool) ([]*object.Object, error) {
		found, err := p.scope.View.Select(resource, namespace, selector)
		if err != nil || !whole || len(found) > plan.LocatedLimit {
			return found, err
		}
		cache, err := p.scope.View.Cache(resource)
		for i := 0; err == nil && i < len(found); i++ {
			found[i], err = cache.WithBody(ctx, found[i])
		}
		return found, err
	}
}

// occupant says what an object at the name of a use's copy is. original is nil if it has not been read.
func (p *Pass) occupant(
	ctx context.Context, use record.Use, found, original *object.Object,
) (at fate.Occupant, err error) {
	if found == nil {
		return at, nil
	}
	at = fate.Occupant{Object: found, Link: p.syncer.Keeper.WhoseRelated(found, p.scope.Name, use)}
	// Another agent has made it, and only the original's UID can show that we share it.
	if at.Standing == record.OtherInstallation && original == nil {
		original, err = p.live(ctx, use, use.Origin)
	}
	switch {
	case at.Standing == record.Future:
		return at, record.ErrFutureFormat
	case at.Standing == record.OtherInstallation && original != nil:
		at.Link = p.syncer.Keeper.For(original).WhoseRelated(found, p.scope.Name, use)
	}
	return at, err
}

// inherit finds out whether an unlinked occupant is ours by a takeover.
func (p *Pass) inherit(at *fate.Occupant, use record.Use, kind string, mode record.Mode) (err error) {
	if at.Standing == record.Unlinked {
		at.Record, at.Inherited, err = p.Primary.Inherit(use.Original.Key(use.Origin, p.scope.Name), kind, mode)
	}
	return err
}
