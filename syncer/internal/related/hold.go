package related

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// holdsOn counts a finalizer that nobody has signed as a primary's, wherever it could be.
func (s *Syncer) holdsOn(resource schema.GroupResource, original *kube.Object) link.Holds {
	if s.MayBePrimary(resource) {
		return link.HoldsOn(original, link.Primary)
	}
	return link.HoldsOn(original, s.holder())
}

func (s *Syncer) holder() string { return s.Plan.Tenant.GroupResource().String() }

func (s *Syncer) unhold(ctx context.Context, v *view.View, ref link.Ref) error {
	target := reach(v, view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: ref.GroupVersionResource()})
	original, err := target.get(ctx, ref)
	if original == nil {
		return err
	}
	change, err := s.holdsOn(target.resource.GroupResource(), original).Without(s.holder()).Change(original)
	if err == nil && !change.Empty() {
		_, err = target.Patch(ctx, original, change)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the finalizer from %s: %w", original.Key, err)
	}
	return nil
}

// Holds reports whether the definition has a hand in the finalizer of an object in kcp.
func (s *Syncer) Holds(resource schema.GroupVersionResource, original *kube.Object) bool {
	if original.Annotation(link.HoldersAnnotation) != "" {
		return link.HoldsOn(original, "").Has(s.holder())
	}
	return s.holdsOn(resource.GroupResource(), original).Has(s.holder()) && len(s.users(resource, original.Key)) > 0
}

func (s *Syncer) users(resource schema.GroupVersionResource, original kube.Key) []*kube.Object {
	tenant := link.Source{Resource: s.holder(), Cluster: original.Cluster}
	return s.Copies.Find(tenant.HoldTerm(link.NewRef(resource, original.Namespace, original.Name)))
}

// Finalize deletes the copies of an original that its tenant has deleted, and
// lets it go. It waits for no primary, since one may be filtered out or orphaned.
func (s *Syncer) Finalize(ctx context.Context, v *view.View, resource schema.GroupVersionResource, key kube.Key) error {
	ref := link.NewRef(resource, key.Namespace, key.Name)
	defer s.lock(key.Cluster, ref)()

	original, err := reach(v, view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: resource}).get(ctx, ref)
	if original == nil || !original.Terminating() {
		return err
	}
	if s.Plan.Retain { // Its primary may be about to be retained, and would be no use without it.
		return s.unhold(ctx, v, ref)
	}
	if err := s.catchUp(ctx, key.Cluster); err != nil {
		return err
	}
	done := map[string]bool{}
	for _, user := range s.users(resource, key) {
		record, _ := link.Read(user) // It is indexed by its record.
		for _, use := range record.Uses {
			if use.Origin != v1alpha1.SideKCP || use.Original.ID() != ref.ID() || done[use.Copy.ID()] {
				continue
			}
			done[use.Copy.ID()] = true
			if err := s.deleteCopy(ctx, v, key.Cluster, use); err != nil && !outOfReach(err) { // The primaries report what is out of reach.
				return err
			}
		}
	}
	return s.unhold(ctx, v, ref)
}

func (s *Syncer) deleteCopy(ctx context.Context, v *view.View, cluster string, use link.Use) error {
	target := reach(v, copyOf(use))
	copied, err := target.get(ctx, use.Copy)
	if copied == nil {
		return err
	}
	if _, ours, err := s.ownRecord(ctx, v, cluster, use, copied); !ours {
		return err
	}
	return target.delete(ctx, copied)
}
