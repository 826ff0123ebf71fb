package copier

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A part is what a write is about. Each part of an object has a streak of its own.
type part string

const (
	content part = "content"
	status  part = "status"
	hold    part = "hold"
)

// A guard slows every loop of writes, on either side and whatever its cause.
type guard struct {
	streaks Memo[object.Hash, merge.Streak]
}

func slot(into *apiserver.Cache, key object.Key, about part) object.Hash {
	return slotOf(into.Type().GroupResource(), key, about)
}

func slotOf(resource schema.GroupResource, key object.Key, about part) object.Hash {
	return object.HashOf([...]string{
		resource.Group, resource.Resource, key.Tenant, key.Namespace, key.Name, string(about),
	})
}

func (g guard) refuses(slot object.Hash, attempt merge.Attempt) error {
	return g.streaks.Get(slot).Refuses(attempt, time.Now())
}

func (g guard) wrote(slot object.Hash, attempt merge.Attempt) {
	g.streaks.Put(slot, g.streaks.Get(slot).After(attempt, time.Now()))
}

func (g guard) fight(slot object.Hash) error { return g.streaks.Get(slot).Fight(time.Now()) }

// Deleted is told of a copy that we have deleted ourselves, so that making it again counts as no repair.
func (c *Copier) Deleted(resource schema.GroupResource, key object.Key) {
	c.guard.streaks.Forget(slotOf(resource, key, content))
}

// Released is like [Copier.Deleted], for an original that we have taken our hold off.
func (c *Copier) Released(resource schema.GroupResource, key object.Key) {
	c.guard.streaks.Forget(slotOf(resource, key, hold))
}

// Hold is [Copier.Mark] for the hold on an original.
func (c *Copier) Hold(
	ctx context.Context, into *apiserver.Cache, obj *object.Object, change object.Change,
) (*object.Object, error) {
	return c.mark(ctx, into, obj, change, hold)
}

// Mark is [apiserver.Cache.Patch] for our own metadata. It fails with a [failure.Fight] if that keeps being undone.
func (c *Copier) Mark(
	ctx context.Context, into *apiserver.Cache, obj *object.Object, change object.Change,
) (*object.Object, error) {
	return c.mark(ctx, into, obj, change, "")
}

// mark takes the first path of the change for the part, unless it is given one.
func (c *Copier) mark(
	ctx context.Context, into *apiserver.Cache, obj *object.Object, change object.Change, about part,
) (*object.Object, error) {
	if change.Empty() {
		return obj, nil
	}
	at, attempt := slot(into, obj.Key, cmp.Or(about, part(change.Operations[0].Path))), merge.Bookkeeping(obj, change)
	if err := c.guard.refuses(at, attempt); err != nil {
		return obj, err
	}
	marked, err := into.Patch(ctx, obj, change)
	if err == nil {
		c.guard.wrote(at, attempt)
	}
	return marked, err
}

// Amend writes a copy's record, if it differs. On failure it returns the copy as given.
func (c *Copier) Amend(
	ctx context.Context, into *apiserver.Cache, current *object.Object, marks record.Marks, rec record.Record,
) (*object.Object, error) {
	change, err := merge.Amend(current, marks, rec)
	if err != nil {
		return current, err
	}
	current, err = c.Mark(ctx, into, current, change)
	return current, failure.Wrap(err, "update the record of %s", current.Key)
}
