package related

import (
	"cmp"
	"context"
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

const errNoStatus = failure.Public("syncStatus is set, but the copy's kind has no status subresource")

// acquire holds an original, and makes its copy follow it.
func (p *Pass) acquire(ctx context.Context, use record.Use) error {
	entry := p.facts().EntryOf(use)
	if entry.Rules.Mode == record.Follow {
		ctx = apiserver.CarryingSecrets(ctx)
	}
	defer p.lock(use.Original)()

	// Another primary may have written the original while we waited for the lock.
	original, from, _ := p.cached(use, use.Origin)
	copied, into, err := p.cached(use, use.Origin.Opposite())
	if err != nil || original == nil || fate.Withdrawn(use, original) {
		return cmp.Or(err, failure.ErrStale)
	}
	at, err := p.occupant(ctx, use, copied, original)
	err = cmp.Or(err, p.inherit(&at, use, from.Type().Kind, entry.Rules.Mode))
	if err == nil && at.Standing == record.Sibling {
		err = p.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	rec, err := p.facts().Join(use, p.syncer.Keeper.For(original).Owner, at)
	if err != nil {
		return err
	}
	if use.Supplied() {
		holds := p.syncer.holdsOn(use.Original, original).With(p.syncer.Keeper.Resource)
		original, err = from.Patch(ctx, original, holds.Change(original))
		if err != nil {
			return fmt.Errorf("add the finalizer to %s: %w", original.Key, err)
		}
	}
	if first := rec.Users[0]; first.Rules != entry.Rules.Digest {
		_, err := p.syncer.Copier.Amend(ctx, into, copied, record.Marks{}, rec)
		return cmp.Or(err, fmt.Errorf("the copy %s is shared with the entry %q of %s, whose different mutations apply",
			copied.Key, first.Entry, first.Resource))
	}

	key := use.Copy.Key(use.Origin.Opposite(), p.scope.Name)
	copied, _, err = p.syncer.Copier.Sync(ctx, copier.Order{
		Goal: merge.Goal{Record: rec, Mode: entry.Rules.Mode, Version: entry.Rules.Version(original)},
		Into: into, Copy: copied, Key: key, Origin: original,
		Payload: func(current *object.Object) (map[string]any, error) {
			whole, err := from.WithBody(ctx, original)
			if err != nil {
				return nil, err
			}
			payload, _, err := entry.Rules.Payload(whole, plan.Target{Copy: current, Type: into.Type(), Key: key})
			return payload, err
		},
		Confirm: func(write merge.Write) error {
			doubtful := write.Removes() || p.scope.MayOmitFields(entry.Original.GroupResource())
			if use.Supplied() && doubtful && !original.Partial { // A partial one has just been read for its body.
				if err := from.Confirm(ctx, original); err != nil {
					return err
				}
			}
			if at.Object == nil { // It may have been deleted together with its primary.
				return p.Primary.Sources.Confirm(ctx, p.Primary.Source)
			}
			return nil
		},
	})
	switch {
	case at.MustReplace(err, rec): // Its deletion wakes every user.
		return p.take(ctx, use, at, fate.Step{Delete: true})
	case err != nil || !entry.SyncStatus:
		return err
	}
	return p.carryStatus(ctx, use, original, copied)
}

func (p *Pass) carryStatus(ctx context.Context, use record.Use, original, copied *object.Object) error {
	_, from, _ := p.cached(use, use.Origin)
	_, into, _ := p.cached(use, use.Origin.Opposite())
	if !into.Type().HasStatus {
		return errNoStatus
	}
	status, err := p.facts().EntryOf(use).Rules.Status(original, copied.JSON)
	if err == nil {
		_, err = p.syncer.Copier.SyncStatus(ctx, copier.StatusOrder{
			Into: into, Object: copied, Origin: original, Subresource: true,
			Status: func(generation int64) any {
				seenLatest := func(observed int64) bool { return observed >= original.Generation() }
				return merge.TranslateStatus(status, copied.Status(), generation, seenLatest)
			},
			Confirm: func() error { return from.Confirm(ctx, original) },
		})
	}
	return err
}
