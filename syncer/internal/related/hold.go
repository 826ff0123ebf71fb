package related

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// holdsOn reads an original's holds. A finalizer with no list of holders, as api-syncagent
// leaves it, counts as ours only if no agent could be syncing the object as a primary.
func (s *Syncer) holdsOn(ref record.Ref, original *object.Object) record.Holds {
	unsigned := original.Annotation(record.HoldersAnnotation) == ""
	if unsigned && s.MayBePrimary(ref.GroupVersionResource().GroupResource()) {
		return record.HoldsOn(original, record.Primary)
	}
	return record.HoldsOn(original, s.Keeper.Resource)
}

// Holds reports whether the definition has a part in the finalizer of a tenant's object.
func (s *Syncer) Holds(resource schema.GroupVersionResource, original *object.Object) bool {
	ref := record.NewRef(resource, original.Namespace, original.Name)
	signed := original.Annotation(record.HoldersAnnotation) != ""
	return s.holdsOn(ref, original).Has(s.Keeper.Resource) && (signed || len(s.users(original.Tenant, ref)) > 0)
}

func (s *Syncer) users(tenant string, original record.Ref) []*object.Object {
	return s.Copies.Find(s.Keeper.Source(object.Key{Tenant: tenant}).HoldTerm(original))
}

// hold puts the finalizer on an original, provided that the tenant's limits let it come off again.
func (p *Pass) hold(ctx context.Context, use record.Use, original *object.Object) (*object.Object, error) {
	limits, holds := p.limits(use), p.syncer.holdsOn(use.Original, original)
	switch {
	case !use.Supplied(), limits.ReadOnly:
		return original, nil
	case limits.Holdable() && !p.uncopiable(use):
		holds = holds.With(p.syncer.Keeper.Resource)
	default:
		holds = holds.Without(p.syncer.Keeper.Resource)
	}
	_, from, _ := p.cached(use, use.Origin)
	held, err := p.syncer.Copier.Hold(ctx, from, original, holds.Change(original))
	return held, failure.Wrap(limits.Explain(err), "add the finalizer to %s", original.Key)
}

// uncopiable reports whether a member of a set has failed to get the copy that alone would lead back to its hold.
func (p *Pass) uncopiable(use record.Use) bool {
	if p.crowd == nil {
		return false
	}
	last := p.crowd.unplaced[use.Copy.Name].err
	return last != nil && !failure.IsStale(last) && p.see(use).Copy == nil && !p.facts().StillHeld(use.Original)
}

func (p *Pass) members(original record.Ref) []record.Use {
	uses, _ := p.usesOnCopies(original) // A hold that is taken off too early is put back by the set.
	return slices.DeleteFunc(uses, func(use record.Use) bool {
		return use.Set == "" || p.crowd != nil && use.Set == p.crowd.header.Set
	})
}

func (p *Pass) unhold(ctx context.Context, use record.Use) error {
	original, err := p.live(ctx, use, use.Origin)
	if original == nil {
		return err
	}
	change := p.syncer.holdsOn(use.Original, original).Without(p.syncer.Keeper.Resource).Change(original)
	_, err = p.scope.View.Server(use.Origin).Patch(ctx, use.Original.GroupVersionResource(), original, change)
	if err == nil {
		p.syncer.Copier.Released(use.Original.GroupVersionResource().GroupResource(), original.Key)
	}
	return failure.Wrap(p.limits(use).Explain(client.IgnoreNotFound(err)), "remove the finalizer from %s", original.Key)
}
