package related

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

const (
	errNoStatus  = failure.Public("syncStatus is set, but the copy's kind has no status subresource")
	errOnlyACopy = failure.Public("it names a copy whose original the provider has deleted; create an object of your own")
)

// acquire holds an original, and makes its copy follow it.
func (p *Pass) acquire(ctx context.Context, use record.Use) error {
	if p.frozen(use) {
		return nil
	}
	entry := p.facts().EntryOf(use)
	if entry.Rules.Mode == record.Follow {
		ctx = apiserver.CarryingSecrets(ctx)
	}
	defer p.lock(use)()

	// Another primary may have written the original while we waited for the lock.
	original, _ := p.original(use)
	copied, into, err := p.cached(use, use.Origin.Opposite())
	if err != nil || original == nil || fate.Withdrawn(use, original) {
		return cmp.Or(err, failure.ErrStale)
	}
	if original, err = p.whole(ctx, entry.From(), original); err != nil {
		return err
	}
	at, err := p.occupant(ctx, use, copied, original)
	if err == nil && at.Standing == record.Sibling {
		err = p.catchUp(ctx)
	}
	switch {
	case err != nil:
		return err
	case at.Reversed && at.Object == nil && use.Supplied():
		return errOnlyACopy
	case at.Reversed:
		return p.disown(ctx, into, at)
	}
	rec, err := p.facts().Join(use, p.syncer.Keeper.In(p.scope.Name).For(original).Owner, at)
	if err != nil {
		return err
	}
	if at.Object, err = p.whole(ctx, entry.Into(), at.Object); err != nil {
		return err
	}
	// A fight over the finalizer is no reason to keep a rotation back.
	original, holdErr := p.hold(ctx, use, original)
	if holdErr != nil && !errors.As(holdErr, new(*failure.Fight)) {
		return holdErr
	}
	if first := rec.Users[0]; first.Rules != entry.Rules.Digest {
		_, err := p.syncer.Copier.Amend(ctx, into, copied, record.Marks{}, rec)
		return cmp.Or(err, fmt.Errorf("the copy %s is shared with the entry %q of %s, whose different mutations apply",
			copied.Key, first.Entry, first.Resource))
	}

	copied, _, err = p.syncer.Copier.Sync(ctx, p.order(ctx, use, original, at.Object, rec))
	if copied != nil {
		p.made[use.Pair()] = object.Digest(copied.UID)
	}
	switch {
	case at.MustReplace(err, rec): // Its deletion wakes every user.
		return p.take(ctx, use, at, fate.Step{Delete: true})
	case err == nil && entry.SyncStatus:
		err = p.carryStatus(ctx, use, original, copied)
	case use.Supplied():
	case failure.IsNamespaceMissing(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		err = p.awaitNamespace(use)
	}
	return cmp.Or(p.explainCopy(use, err), holdErr)
}

func (p *Pass) order(
	ctx context.Context, use record.Use, original, copied *object.Object, rec record.Record,
) copier.Order {
	_, from, _ := p.cached(use, use.Origin)
	_, into, _ := p.cached(use, use.Origin.Opposite())
	entry, key := p.facts().EntryOf(use), use.Copy.Key(use.Origin.Opposite(), p.scope.Name)
	return copier.Order{
		Goal: merge.Goal{Record: rec, Mode: entry.Rules.Mode, Version: entry.Rules.Version(original)},
		Into: into, Copy: copied, Key: key, Origin: original,
		// To make a namespace again would undo its deletion, and that of the workspace.
		NeedsNamespace: !use.Supplied() && copied == nil && p.delivered(use),
		Payload: func(current *object.Object) (map[string]any, error) {
			whole, err := from.WithBody(ctx, original)
			if err != nil && use.Supplied() {
				return nil, p.limits(use).Explain(err)
			} else if err != nil {
				return nil, err
			}
			// A Secret's size is unknown until it has been read.
			if err := p.scope.Memory.Reserve(ctx, whole.Weight()); err != nil {
				return nil, err
			}
			if whole, err = p.conform(ctx, use, whole, current); err != nil {
				return nil, err
			}
			payload, _, err := entry.Rules.Payload(ctx, whole, plan.Target{
				Tenant: p.Primary.TenantNames, Copy: current, Type: into.Type(), Key: key,
			})
			return payload, err
		},
		Confirm: func(write merge.Write) error {
			doubtful := write.Removes() || p.scope.Endpoint.MayOmitFields(entry.Original.GroupResource())
			if use.Supplied() && doubtful && !original.Partial { // A partial one has just been read for its body.
				if err := from.Confirm(ctx, original); err != nil {
					return err
				}
			}
			if copied == nil && use.Set == "" && !p.Primary.New { // It may have been deleted together with its primary.
				return p.scope.Sources.ConfirmFate(ctx, p.Primary.Source)
			}
			return nil
		},
	}
}

// conform holds a tenant's original to its schema, if its kind is one that a definition publishes.
func (p *Pass) conform(ctx context.Context, use record.Use, original, copied *object.Object) (*object.Object, error) {
	if !use.Supplied() {
		return original, nil
	}
	schema, err := p.scope.Endpoint.Enforced(use.Original.GroupVersionResource())
	if err := cmp.Or(err, plan.CheckSize(original)); err != nil || schema == nil {
		return original, err
	}
	original = schema.Conform(original, p.syncer.Plan.Rules.Reserved)
	return original, schema.Check(ctx, original, copied)
}

// delivered reports whether the primary has had a copy in the namespace of a use's copy.
func (p *Pass) delivered(use record.Use) bool {
	if p.crowd != nil {
		return len(p.made) > 0
	}
	return slices.ContainsFunc(p.Primary.Record.Uses, func(other record.Use) bool {
		return other.Origin == use.Origin && other.Copy.Namespace == use.Copy.Namespace &&
			p.Primary.Record.Made[other.Pair()] != ""
	})
}

func (p *Pass) awaitNamespace(use record.Use) error {
	_, _ = p.scope.View.Get(object.TenantSide.Resource(object.Namespaces), "", use.Copy.Namespace)
	return failure.Public(fmt.Sprintf("the namespace %s has been deleted; create it again to get the object back",
		use.Copy.Namespace))
}

// disown takes the record off an original that an earlier release has mistaken for a copy.
func (p *Pass) disown(ctx context.Context, from *apiserver.Cache, at fate.Occupant) error {
	if !at.IsCopy() {
		return nil
	}
	change := at.Object.EditMetadata(record.Annotate(record.Annotation, "").Apply)
	_, err := p.syncer.Copier.Mark(ctx, from, at.Object, change)
	return failure.Wrap(cmp.Or(err, failure.ErrStale), "remove the record from %s", at.Object.Key)
}

func (p *Pass) carryStatus(ctx context.Context, use record.Use, original, copied *object.Object) error {
	_, from, _ := p.cached(use, use.Origin)
	_, into, _ := p.cached(use, use.Origin.Opposite())
	if !into.Type().HasStatus {
		return errNoStatus
	}
	scope := expr.Scope{Tenant: p.Primary.TenantNames, Other: copied.JSON}
	status, err := p.facts().EntryOf(use).Rules.Status(ctx, original, scope)
	if err == nil {
		_, err = p.syncer.Copier.SyncStatus(ctx, copier.StatusOrder{
			Into: into, Object: copied, Cause: original.Version, Subresource: true,
			Status: func(generation int64) any {
				seenLatest := func(observed int64) bool { return observed >= original.Generation() }
				return merge.TranslateStatus(status, copied.Status(), generation, seenLatest)
			},
			Confirm: func() error { return from.Confirm(ctx, original) },
		})
	}
	return err
}
