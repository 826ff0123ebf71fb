package related

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// peek reads the summaries of the sets among some uses. It fails while it is unknown what a set's members are.
func (p *Pass) peek(uses []record.Use) (err error) {
	for _, header := range uses {
		if !header.IsHeader() {
			continue
		}
		set, selection := p.scope.Crowds.get(p.scope.Name, header.Set), p.selections[header.Set]
		if set != nil {
			p.summaries[header.Set] = set.peek()
		}
		if s := p.summaries[header.Set]; s != nil {
			err = cmp.Or(err, s.unnamed)
		} else if set != nil || p.mayFollow(header) && selection != nil {
			err = cmp.Or(err, failure.ErrFilling)
		}
	}
	return err
}

// mayFollow reports whether the pass can say how a set's copies are named. A copy that lags could mislead.
func (p *Pass) mayFollow(header record.Use) bool {
	selection := p.selections[header.Set]
	return selection != nil && (p.Primary.InSync || !selection.Personal)
}

// follow has the sets tended that the primary has recorded, and returns the members that are failing.
func (p *Pass) follow() (failing []record.Use) {
	for _, header := range p.facts().Current() {
		if !header.IsHeader() || header.State != record.Active {
			continue
		}
		peeked := p.summaries[header.Set]
		if p.mayFollow(header) &&
			p.scope.Crowds.follow(p.scope.View, p.Primary.Source.Key, header, p.selections[header.Set]) != peeked {
			p.fail(header.Entry, failure.ErrStale)
		} else if peeked != nil {
			p.fail(header.Entry, peeked.unplaced)
			failing = append(failing, peeked.failing...)
		}
	}
	return failing
}

// unfollow ends the following of the sets that the primary no longer records as active.
func (p *Pass) unfollow() {
	p.scope.Crowds.Keep(p.Primary.Source.Key, func(set string) bool {
		return slices.ContainsFunc(p.Primary.Record.Uses, func(use record.Use) bool {
			return use.Set == set && use.State == record.Active
		})
	})
}

// releaseSet is [Pass.release] for every member of a set, other than those that a failing use is to take over.
// It works from the caches, and stops with [failure.ErrUnfinished] when its time is up.
func (p *Pass) releaseSet(ctx context.Context, header record.Use, primaryDeleted bool, failing []record.Use) error {
	access, grantErr := p.access(header)
	leave, unhold := p.facts().ReleaseSet(header, access)
	if !leave && !unhold {
		return grantErr
	}
	_, into, err := p.cached(header, header.Origin.Opposite())
	if err == nil {
		err = p.catchUpOn(ctx, header)
	}
	if err != nil && !apierrors.IsNotFound(err) { // With its kind, every copy has gone.
		return err
	}
	awaited := map[[2]string]bool{}
	for _, use := range failing {
		awaited[[2]string{use.OriginDigest(p.scope.Name), use.Copy.ID()}] = true
	}
	deadline, failed := time.Now().Add(slice), error(nil)
	for _, copied := range into.Find(p.source().MemberTerm(header.Set)) {
		use, rec, found := p.asMember(header, copied)
		switch {
		case !found:
		case time.Now().After(deadline):
			return failure.ErrUnfinished
		case awaited[[2]string{rec.Origin, use.Copy.ID()}]:
			failed = cmp.Or(failed, errPending)
		default:
			err := p.releaseMember(ctx, use, copied, leave, unhold, primaryDeleted)
			if err != nil && !outOfReach(err) {
				return err
			}
			failed = cmp.Or(failed, err)
		}
	}
	return cmp.Or(failed, grantErr)
}

func (p *Pass) releaseMember(
	ctx context.Context, use record.Use, copied *object.Object, leave, unhold, primaryDeleted bool,
) (err error) {
	at := fate.Recorded(copied)
	defer p.lockOrigin(at.Record.Origin)()
	if unhold && !p.facts().StillHeld(use.Original) { // It comes first, since only the copy names the original.
		original, _, cacheErr := p.cached(use, use.Origin)
		if cacheErr != nil || original != nil && p.syncer.holdsOn(use.Original, original).Has(p.syncer.Keeper.Resource) {
			err = p.unhold(ctx, use)
		}
	}
	if leave && (err == nil || outOfReach(err)) {
		err = cmp.Or(p.take(ctx, use, at, p.facts().Leave(use, at, primaryDeleted)), err)
	}
	return err
}
