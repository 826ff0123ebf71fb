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
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

const errNotLocated = failure.Public("it could not be located")

// outOfReach reports whether only someone else can cure a failure to release.
func outOfReach(err error) bool {
	return apierrors.IsForbidden(err) || errors.As(err, new(failure.Public)) || errors.Is(err, record.ErrFutureFormat)
}

// Release lets go of everything that a deleted primary uses. What is out of the
// agent's reach comes back as warnings, and only what a retry can mend as an error.
func (p *Pass) Release(ctx context.Context, retained bool) (warnings []error, _ error) {
	uses := p.facts().Current()
	if p.Primary.Copy != nil && p.Primary.Record.Source == nil { // It was deleted before it could record its uses.
		for _, entry := range p.syncer.Plan.Related {
			located, err := p.locate(ctx, entry)
			if errors.Is(err, failure.ErrFilling) {
				return nil, err
			} else if err != nil {
				p.fail(entry.ID, errNotLocated)
			}
			uses = append(uses, located...)
		}
	}
	// A copy that refuses every write must not keep its source from going.
	if err := p.save(ctx, fate.Dismiss(uses, retained)); err != nil && !failure.IsRefusal(err) {
		return nil, err
	}
	if len(uses) > 0 {
		if err := p.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	for _, use := range p.Primary.Record.Uses {
		p.fail(use.Entry, p.release(ctx, use, true))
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
	if err := cmp.Or(p.Primary.Sources.Confirm(ctx, p.Primary.Source), p.catchUp(ctx)); err != nil {
		return err
	}
	return p.save(ctx, slices.DeleteFunc(uses, func(use record.Use) bool {
		if !fate.Releases(use, failing) {
			return false
		}
		err := p.release(ctx, use, false)
		p.fail(use.Entry, err)
		return err == nil
	}))
}

// release gives up the hold on a use's original and, if the use is leaving, its part in the copy.
func (p *Pass) release(ctx context.Context, use record.Use, primaryDeleted bool) error {
	defer p.lock(use.Original)()
	if !primaryDeleted && p.facts().NeedsProof(use) {
		if err := p.confirmAbsence(ctx, use); err != nil {
			return err
		}
	}
	access, grantErr := fate.Granted, p.granted(use.On(object.TenantSide).GroupVersionResource())
	if outOfReach(grantErr) {
		access = fate.Denied
	} else if grantErr != nil {
		access = fate.Undetermined
	}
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
	if err := cmp.Or(err, p.inherit(&at, use, "", record.Keep)); err != nil {
		return err
	}
	return p.take(ctx, use, at, p.facts().Leave(use, at, primaryDeleted))
}

func (p *Pass) liveOccupant(ctx context.Context, use record.Use) (fate.Occupant, error) {
	copied, err := p.live(ctx, use, use.Origin.Opposite())
	if err != nil {
		return fate.Occupant{}, err
	}
	return p.occupant(ctx, use, copied, nil)
}

// take takes a step on a related copy.
func (p *Pass) take(ctx context.Context, use record.Use, at fate.Occupant, step fate.Step) error {
	server, resource := p.scope.View.Server(use.Origin.Opposite()), use.Copy.GroupVersionResource()
	if at.Inherited || at.Record.Seen != "" { // It may have been made from a Secret.
		ctx = apiserver.CarryingSecrets(ctx)
	}
	switch {
	case step.Record != nil:
		change, err := merge.Amend(at.Object, record.Marks{}, *step.Record)
		if err != nil {
			return err
		}
		_, err = server.Patch(ctx, resource, at.Object, change)
		return failure.Wrap(err, "update the record of %s", at.Object.Key)
	case !step.Delete:
		return nil
	case record.Paused(at.Object):
		return record.ErrPaused
	}
	err := server.Delete(ctx, resource, at.Object, metav1.DeletePropagationBackground)
	return failure.Wrap(client.IgnoreNotFound(err), "delete %s", at.Object.Key)
}
