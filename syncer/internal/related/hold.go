package related

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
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

func (p *Pass) unhold(ctx context.Context, use record.Use) error {
	original, err := p.live(ctx, use, use.Origin)
	if original == nil {
		return err
	}
	change := p.syncer.holdsOn(use.Original, original).Without(p.syncer.Keeper.Resource).Change(original)
	_, err = p.scope.View.Server(use.Origin).Patch(ctx, use.Original.GroupVersionResource(), original, change)
	return failure.Wrap(client.IgnoreNotFound(err), "remove the finalizer from %s", original.Key)
}

// Finalize deletes the copies of an original that its tenant has deleted, and
// lets it go. It waits for no primary, since one may be filtered out or orphaned.
func (p *Pass) Finalize(ctx context.Context, ref record.Ref) error {
	defer p.lock(ref)()
	supplied := record.Use{Origin: object.TenantSide, Original: ref}
	if original, err := p.live(ctx, supplied, supplied.Origin); !fate.Withdrawn(supplied, original) {
		return err
	}
	if p.syncer.Plan.Retain { // Its primary may be about to be retained, and would be no use without the copy.
		return p.unhold(ctx, supplied)
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	var uses []record.Use
	for _, user := range p.syncer.users(p.scope.Name, ref) {
		uses = append(uses, p.syncer.Keeper.Whose(user).Record.Uses...)
	}
	for _, use := range fate.CopiesOf(ref, uses) {
		at, err := p.liveOccupant(ctx, use)
		if err == nil {
			err = p.take(ctx, use, at, fate.Step{Delete: at.Ours()})
		}
		if err != nil && !outOfReach(err) { // The primaries report what is out of reach.
			return err
		}
	}
	return p.unhold(ctx, supplied)
}
