package copier

import (
	"context"
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// StatusOrder describes an object's status as it should be.
type StatusOrder struct {
	Into   *kube.Cache
	Object *kube.Object
	// Subresource is set if status is written apart from the rest.
	Subresource bool
	// Status yields the status, or nil for none, for the object at a generation.
	Status func(generation int64) any
	// Confirm is as in [Order].
	Confirm func(ctx context.Context) error
}

// SyncStatus replaces a status if it differs, and returns the object as it is now.
func (c *Copier) SyncStatus(ctx context.Context, order StatusOrder) (*kube.Object, Outcome, error) {
	object := order.Object
	present, err := kube.StatusOf(object.JSON)
	if err != nil {
		return object, Unchanged, err
	}
	wanted := order.Status(object.Generation())
	if kube.Equal(present, wanted) {
		return object, Unchanged, nil
	}
	if attempt, _ := c.futile.Get(object.UID); attempt == merge.Digest([]any{present, wanted}) {
		return object, Unchanged, nil
	}
	if err := order.Confirm(ctx); err != nil {
		return object, Unchanged, err
	}
	if !order.Subresource { // This very write will count as a generation.
		wanted = order.Status(object.Generation() + 1)
	}

	operation := kube.Operation{Op: "add", Path: "/status", Value: wanted}
	if wanted == nil {
		operation.Op = "remove"
	}
	written, err := order.Into.Patch(ctx, object, kube.Change{Operations: []kube.Operation{operation}, Status: order.Subresource})
	if err != nil {
		return object, Unchanged, fmt.Errorf("write the status of %s: %w", object.Key, err)
	}
	stored, err := kube.StatusOf(written.JSON)
	if !kube.Equal(stored, wanted) { // The schema prunes or defaults something.
		c.futile.Add(object.UID, merge.Digest([]any{stored, wanted}))
	}
	return written, Updated, err
}
