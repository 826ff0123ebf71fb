package copier

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// StatusOrder describes an object's status as it should be.
type StatusOrder struct {
	Into   *apiserver.Cache
	Object *object.Object
	// Subresource is set if status is written apart from the rest.
	Subresource bool
	// Status yields the status, or nil for none, for the object at a generation.
	Status func(generation int64) any
	// Confirm is as in [Order].
	Confirm func() error
}

// SyncStatus replaces a status if it differs. It returns the object as given unless it has written it.
func (c *Copier) SyncStatus(ctx context.Context, order StatusOrder) (*object.Object, error) {
	obj := order.Object
	present, wanted := obj.Status(), order.Status(obj.Generation())
	if object.Equal(present, wanted) || c.alteredStatus.Get(obj.UID) == object.Digest([]any{present, wanted}) {
		return obj, nil
	}
	if err := order.Confirm(); err != nil {
		return obj, err
	}
	if !order.Subresource { // This very write will count as a generation.
		wanted = order.Status(obj.Generation() + 1)
	}

	change := object.Change{Operations: []object.Operation{{Op: "add", Path: "/status", Value: wanted}}}
	change.Status = order.Subresource
	if wanted == nil {
		change.Operations[0].Op = "remove"
	}
	written, err := order.Into.Patch(ctx, obj, change)
	if stored := written.Status(); err == nil && !object.Equal(stored, wanted) { // The schema prunes or defaults.
		c.alteredStatus.Put(obj.UID, object.Digest([]any{stored, wanted}))
	}
	return written, failure.Wrap(err, "write the status of %s", obj.Key)
}
