package related

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// outOfReach reports whether only someone else can cure a failure to release.
func outOfReach(err error) bool {
	return apierrors.IsForbidden(err) || errors.As(err, new(copier.PublicError)) || errors.Is(err, link.ErrFutureFormat)
}

// releaseLeaving releases the uses that are recorded as leaving, and returns those that remain.
//
// Recording that first is what keeps a shared copy from being left behind:
// of two users that leave at once, at least one sees that the other has.
func (p *pass) releaseLeaving(ctx context.Context, primaryDeleted bool) (remaining []link.Use, err error) {
	if !slices.ContainsFunc(p.Record.Uses, func(use link.Use) bool { return use.State == link.Leaving }) {
		return p.Record.Uses, nil
	}
	if !primaryDeleted { // A deletion has been confirmed already.
		if err := p.Confirm(ctx); err != nil {
			return nil, err
		}
	}
	if err := p.catchUp(ctx, p.identity.Cluster); err != nil {
		return nil, err
	}
	for _, use := range p.Record.Uses {
		if use.State == link.Leaving && !slices.ContainsFunc(p.pending, func(heir link.Use) bool { return sameCopy(use, heir) }) {
			err := p.release(ctx, use, primaryDeleted)
			if err == nil {
				continue
			}
			p.fail(use.Entry, err)
		}
		remaining = append(remaining, use)
	}
	return remaining, nil
}

// catchUp makes sure that the index has every user that an earlier leader recorded for a tenant.
func (s *Syncer) catchUp(ctx context.Context, cluster string) error {
	if s.Horizon.Passed() {
		return nil
	}
	_, err := s.Copies.Select(ctx, link.ClusterLabel+"="+cluster)
	return err
}

func (p *pass) usedByOthers(term string) bool {
	return slices.ContainsFunc(p.Copies.Find(term), func(user *kube.Object) bool { return p.Copy == nil || user.UID != p.Copy.UID })
}

// stillHeld reports whether any use of any primary needs the finalizer on an original.
func (p *pass) stillHeld(original link.Ref) bool {
	return p.usedByOthers(p.identity.HoldTerm(original)) || slices.ContainsFunc(p.Record.Uses, func(use link.Use) bool {
		return use.State != link.Leaving && use.Origin == v1alpha1.SideKCP && use.Original.ID() == original.ID()
	})
}

// release reads from the servers, since the use's kinds may no longer be watched.
func (p *pass) release(ctx context.Context, use link.Use, primaryDeleted bool) error {
	defer p.lock(p.identity.Cluster, use.Original)()

	if !primaryDeleted {
		if err := p.confirmAbsence(ctx, use); err != nil {
			return err
		}
	}
	var copyErr error
	grantErr := p.granted(tenantResource(use))
	if grantErr != nil && !outOfReach(grantErr) {
		return grantErr
	}
	if !p.usedByOthers(p.identity.UseTerm(use)) && (grantErr == nil || use.Origin == v1alpha1.SideKCP) {
		deletes := use.Origin == v1alpha1.SideKCP || use.Cleanup == v1alpha1.CleanupMatchOrigin ||
			use.Cleanup == v1alpha1.CleanupOnPrimaryDeletion && primaryDeleted
		copyErr = p.leaveCopy(ctx, use, deletes)
	}
	switch {
	case copyErr != nil && !outOfReach(copyErr):
		return copyErr
	case grantErr != nil:
		return grantErr
	case use.Origin == v1alpha1.SideKCP && !p.stillHeld(use.Original):
		if err := p.unhold(ctx, p.View, use.Original); err != nil {
			return err
		}
	}
	return copyErr
}

// confirmAbsence keeps a miss in the cache from deleting the copy of an original that exists.
func (p *pass) confirmAbsence(ctx context.Context, use link.Use) error {
	if use.Cleanup != v1alpha1.CleanupMatchOrigin || p.entryOf(use) == nil {
		return nil
	}
	if cached, err := p.View.Get(originalOf(use), use.Original.Namespace, use.Original.Name); cached != nil || err != nil {
		return err
	}
	live, err := reach(p.View, originalOf(use)).get(ctx, use.Original)
	if live != nil {
		return copier.ErrStale
	}
	return err
}

// leaveCopy takes an entry off a copy's users. If it was the last, and deletes is set, the copy goes.
func (p *pass) leaveCopy(ctx context.Context, use link.Use, deletes bool) error {
	target := reach(p.View, copyOf(use))
	copied, record, err := p.ownCopy(ctx, p.View, p.identity.Cluster, use)
	if copied == nil || !slices.ContainsFunc(record.Users, p.isUser(use)) {
		return err
	}
	if record.Users = slices.DeleteFunc(record.Users, p.isUser(use)); len(record.Users) > 0 || !deletes {
		_, err := copier.Amend(ctx, target, copied, record)
		return err
	}
	return target.delete(ctx, copied)
}

// ownCopy reads a use's copy. It returns nil unless that really is the copy of the use's original.
func (s *Syncer) ownCopy(ctx context.Context, v *view.View, cluster string, use link.Use) (*kube.Object, link.Record, error) {
	copied, err := reach(v, copyOf(use)).get(ctx, use.Copy)
	if copied == nil || copied.Terminating() {
		return nil, link.Record{}, err
	}
	record, err := link.Read(copied)
	if errors.Is(err, link.ErrFutureFormat) {
		return nil, record, err
	}
	if record.Origin != originOf(cluster, use) {
		return nil, record, nil
	}
	owner := s.Owner
	if !record.Owner.Matches(owner) { // Another agent made it, and only the original's UID can show that we share it.
		original, err := reach(v, originalOf(use)).get(ctx, use.Original)
		if original == nil || !record.Owner.Matches(owner.Of(original)) {
			return nil, record, err
		}
	}
	return copied, record, nil
}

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
			copied, _, err := s.ownCopy(ctx, v, key.Cluster, use)
			if copied != nil {
				err = reach(v, copyOf(use)).delete(ctx, copied)
			}
			if err != nil && !outOfReach(err) { // The primaries report what is out of reach.
				return err
			}
		}
	}
	return s.unhold(ctx, v, ref)
}

// direct reaches a resource without a cache.
type direct struct {
	view     *view.View
	resource view.Resource
}

func reach(v *view.View, resource view.Resource) direct { return direct{v, resource} }

// get returns nil for an object that is not found.
func (d direct) get(ctx context.Context, ref link.Ref) (*kube.Object, error) {
	key := d.view.Key(d.resource.Side, ref.Namespace, ref.Name)
	object, err := d.view.Server(d.resource.Side).Get(ctx, d.resource.GroupVersionResource, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	return object, nil
}

// Patch writes metadata, and hides what the server says in case the object is a Secret.
func (d direct) Patch(ctx context.Context, object *kube.Object, change kube.Change) (*kube.Object, error) {
	patched, err := d.view.Server(d.resource.Side).Patch(ctx, d.resource.GroupVersionResource, object, change)
	return patched, copier.Redact(err)
}

func (d direct) delete(ctx context.Context, object *kube.Object) error {
	err := d.view.Server(d.resource.Side).Delete(ctx, d.resource.GroupVersionResource, object, metav1.DeletePropagationBackground)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", object.Key, copier.Redact(err))
	}
	return nil
}
