package related

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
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
		return use.State == link.Active && use.Origin == v1alpha1.SideKCP && use.Original.ID() == original.ID()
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

// loosen gives up the hold on an original, and keeps its copy.
func (p *pass) loosen(ctx context.Context, use link.Use) error {
	defer p.lock(p.identity.Cluster, use.Original)()
	if err := cmp.Or(p.granted(tenantResource(use)), p.catchUp(ctx, p.identity.Cluster)); err != nil || p.stillHeld(use.Original) {
		return err
	}
	return p.unhold(ctx, p.View, use.Original)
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
	copied, err := target.get(ctx, use.Copy)
	if copied == nil {
		return err
	}
	if unmarked(copied) {
		if _, ours, err := p.takeOver(ctx, use, "", merge.Keep); !ours || !deletes {
			return err
		}
		return target.delete(ctx, copied)
	}
	record, ours, err := p.ownRecord(ctx, p.View, p.identity.Cluster, use, copied)
	if !ours || !slices.ContainsFunc(record.Users, p.isUser(use)) {
		return err
	}
	if record.Users = slices.DeleteFunc(record.Users, p.isUser(use)); len(record.Users) > 0 || !deletes {
		_, err := copier.Amend(ctx, target, copied, record)
		return err
	}
	return target.delete(ctx, copied)
}

// ownRecord reads an object's record, and reports whether it really is the copy of a use's original.
func (s *Syncer) ownRecord(ctx context.Context, v *view.View, cluster string, use link.Use, copied *kube.Object) (record link.Record, ours bool, err error) {
	record, err = link.Read(copied)
	switch {
	case errors.Is(err, link.ErrFutureFormat):
		return record, false, err
	case copied.Terminating(), record.Origin != originOf(cluster, use):
		return record, false, nil
	case record.Owner.Matches(s.Owner):
		return record, true, nil
	}
	// Another agent made it, and only the original's UID can show that we share it.
	original, err := reach(v, originalOf(use)).get(ctx, use.Original)
	return record, original != nil && record.Owner.Matches(s.Owner.Of(original)), err
}
