package copier

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// StatusOrder describes an object's status as it should be.
type StatusOrder struct {
	Into   *apiserver.Cache
	Object *object.Object
	// Cause changes whenever what the status comes from does.
	Cause string
	// Subresource is set if status is written apart from the rest.
	Subresource bool
	// Status yields the status, or nil for none, for the object at a generation.
	Status func(generation int64) any
	// Confirm is asked before the write.
	Confirm func() error
}

// statusAttempts bounds the writes for one status. A removal can take a required field, and be refused in turn.
const statusAttempts = 4

// SyncStatus replaces a status if it differs. It returns the object as given unless it has written it.
// If some fields are refused, it writes the others, and fails.
func (c *Copier) SyncStatus(ctx context.Context, order StatusOrder) (*object.Object, error) {
	obj, at := order.Object, slot(order.Into, order.Object.Key, status)
	present, wanted := obj.Status(), order.Status(obj.Generation())
	if object.Equal(present, wanted) || c.alteredStatus.Get(obj.UID) == object.Digest([]any{present, wanted}) {
		return obj, c.guard.fight(at)
	}
	attempt := merge.Attempt{
		Cause: record.Essence(obj) + object.HashOf(order.Cause), Change: statusChange(order, nil),
	}
	if err := c.guard.refuses(at, attempt); err != nil {
		return obj, err
	}
	if err := order.Confirm(); err != nil {
		return obj, err
	}
	settled := wanted       // With this the object would need no write.
	if !order.Subresource { // This very write will count as a generation.
		wanted = order.Status(obj.Generation() + 1)
	}

	written, refusal := order.Into.Patch(ctx, obj, statusChange(order, wanted))
	if stored := written.Status(); refusal == nil && !object.Equal(stored, wanted) { // The schema prunes or defaults.
		c.alteredStatus.Put(obj.UID, object.Digest([]any{stored, wanted}))
	}
	for err, attempts := refusal, 1; apierrors.IsInvalid(err) && attempts < statusAttempts; attempts++ {
		rest := merge.WithoutRefused(wanted, failure.RefusedPaths(err))
		settled = merge.WithoutRefused(settled, failure.RefusedPaths(err))
		if object.Equal(rest, wanted) || object.Equal(settled, present) {
			break
		}
		wanted = rest
		written, err = order.Into.Patch(ctx, obj, statusChange(order, wanted))
	}
	if written != obj {
		c.guard.wrote(at, attempt)
	}
	return written, cmp.Or(failure.Wrap(refusal, "write the status of %s", obj.Key), c.guard.fight(at))
}

func statusChange(order StatusOrder, status any) object.Change {
	change := object.Change{Operations: []object.Operation{{Op: "add", Path: "/status", Value: status}}}
	change.Status = order.Subresource
	if status == nil {
		change.Operations[0].Op = "remove"
	}
	return change.Narrowly() // Or a source that is edited without pause would never get one.
}
