package related

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

const errNotLocated = failure.Public("it could not be located")

// outOfReach reports whether only someone else can cure a failure to release.
func outOfReach(err error) bool {
	return apierrors.IsForbidden(err) || errors.As(err, new(failure.Public)) || errors.Is(err, record.ErrFutureFormat)
}

// hidesCopies reports whether a cache that has not filled may yet show copies that the agent can delete.
func hidesCopies(err error) bool { return err != nil && !outOfReach(err) && !apierrors.IsNotFound(err) }

// Release lets go of what a deleted primary needs no more. What is out of the agent's
// reach comes back as warnings, and only what a retry can mend as an error.
func (p *Pass) Release(ctx context.Context, end fate.End) (warnings []error, _ error) {
	uses := p.facts().Current()
	if p.Primary.Copy != nil && p.Primary.Record.Source == nil { // It was deleted before it could record its uses.
		for _, entry := range p.syncer.Plan.Related {
			located, err := p.locate(ctx, entry, plan.LocatedLimit)
			if errors.Is(err, failure.ErrFilling) {
				return nil, err
			} else if err != nil || slices.ContainsFunc(located, record.Use.IsHeader) {
				p.fail(entry.ID, errNotLocated)
			}
			uses = append(uses, located...)
		}
		if end != fate.Gone && len(uses) > 0 { // They must outlast this pass.
			p.Primary.Record.Owner = p.syncer.Keeper.In(p.scope.Name).For(p.Primary.Source).Owner
			p.Primary.Record.Source = new(p.source())
		}
	}
	// A copy that refuses every write, or undoes it, must not keep its source from going.
	err := p.save(ctx, fate.Dismiss(uses, end))
	if err != nil && !failure.IsRefusal(err) && !errors.As(err, new(*failure.Fight)) {
		return nil, err
	}
	if len(uses) > 0 {
		if err := p.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	for _, use := range p.Primary.Record.Uses {
		switch {
		case use.State != record.Active:
			p.fail(use.Entry, p.release(ctx, use, true, nil))
		case p.facts().EntryOf(use) != nil && !use.IsHeader():
			_ = p.acquire(ctx, use) // A rotation may be what a teardown waits for, but no failure of it holds one up.
		}
	}
	for _, err := range p.failures {
		if !outOfReach(err) {
			return nil, err
		}
	}
	return p.failures, nil
}

// dropLeaving releases the leaving uses of a living primary, and takes them off its record.
//
// Recording them as leaving first keeps a shared copy from being left behind:
// of two users that leave at once, at least one sees that the other has.
func (p *Pass) dropLeaving(ctx context.Context, failing []record.Use) error {
	uses := slices.Clone(p.Primary.Record.Uses)
	if !slices.ContainsFunc(uses, func(use record.Use) bool { return use.State == record.Leaving }) {
		return nil
	}
	if err := cmp.Or(p.scope.Sources.Confirm(ctx, p.Primary.Source), p.catchUp(ctx)); err != nil {
		return err
	}
	return p.save(ctx, slices.DeleteFunc(uses, func(use record.Use) bool {
		if !fate.Releases(use, failing) {
			return false
		}
		err := p.release(ctx, use, false, failing)
		p.fail(use.Entry, err)
		return err == nil
	}))
}

// release gives up the hold on a use's original and, if the use is leaving, its part in the copy.
func (p *Pass) release(ctx context.Context, use record.Use, primaryDeleted bool, failing []record.Use) error {
	if use.IsHeader() {
		return p.releaseSet(ctx, use, primaryDeleted, failing)
	}
	defer p.lock(use)()
	if !primaryDeleted && p.facts().NeedsProof(use) {
		if err := p.confirmAbsence(ctx, use); err != nil {
			return err
		}
	}
	if use.Supplied() { // A set may still need the hold.
		if err := p.catchUpOnSets(ctx, use.Original); err != nil {
			return err
		}
	}
	access, grantErr := p.access(use)
	var copyErr error
	leave, unhold := p.facts().Release(use, access)
	if leave {
		copyErr = p.leave(ctx, use, primaryDeleted)
	}
	switch {
	case copyErr != nil && !outOfReach(copyErr):
		return copyErr
	case unhold:
		return cmp.Or(p.unhold(ctx, use), copyErr)
	}
	return cmp.Or(grantErr, copyErr)
}

func (p *Pass) access(use record.Use) (fate.Access, error) {
	switch err := p.granted(use.On(object.TenantSide).GroupVersionResource()); {
	case err == nil:
		return fate.Granted, nil
	case outOfReach(err):
		return fate.Denied, err
	default:
		return fate.Undetermined, err
	}
}

// confirmAbsence keeps a miss in the cache from deleting the copy of an original that exists.
func (p *Pass) confirmAbsence(ctx context.Context, use record.Use) error {
	if cached, _, err := p.cached(use, use.Origin); cached != nil || err != nil {
		return err
	}
	live, err := p.live(ctx, use, use.Origin)
	if live != nil {
		return failure.ErrStale
	}
	return err
}

func (p *Pass) leave(ctx context.Context, use record.Use, primaryDeleted bool) error {
	at, err := p.liveOccupant(ctx, use)
	if err != nil {
		return err
	}
	return p.take(ctx, use, at, p.facts().Leave(use, at, primaryDeleted))
}

// take takes a step on a related copy.
func (p *Pass) take(ctx context.Context, use record.Use, at fate.Occupant, step fate.Step) error {
	server, resource := p.scope.View.Server(use.Origin.Opposite()), use.Copy.GroupVersionResource()
	if at.Record.Seen != "" || object.IsSecret(use.Original.GroupVersionResource()) { // It was made from a Secret.
		ctx = apiserver.CarryingSecrets(ctx)
	}
	switch {
	case step.Record != nil:
		change, err := merge.Amend(at.Object, record.Marks{}, *step.Record)
		if err != nil {
			return err
		}
		_, err = server.Patch(ctx, resource, at.Object, change)
		return failure.Wrap(p.explainCopy(use, err), "update the record of %s", at.Object.Key)
	case !step.Delete:
		return nil
	case record.Paused(at.Object):
		return record.ErrPaused
	}
	err := server.Delete(ctx, resource, at.Object, metav1.DeletePropagationBackground)
	if err == nil {
		p.syncer.Copier.Deleted(resource.GroupResource(), at.Object.Key)
	}
	return failure.Wrap(p.explainCopy(use, client.IgnoreNotFound(err)), "delete %s", at.Object.Key)
}

// explainCopy puts the tenant's limit in place of a failure to write a copy on their side.
func (p *Pass) explainCopy(use record.Use, err error) error {
	if use.Supplied() {
		return err
	}
	return p.limits(use).Explain(err)
}
