// Package copier makes one object follow another. It serves primaries and related
// objects alike, in both directions. It sends the writes that package merge plans.
package copier

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Copier is safe for concurrent use, on different copies. Losing what it remembers only costs requests.
type Copier struct {
	repairs Memo[types.UID, merge.Repairs]
	// verified holds the version at which a Secret's values were last seen to be right.
	verified Memo[types.UID, string]
	// alteredStatus holds a digest of the last status write that the server did not store as sent.
	alteredStatus Memo[types.UID, string]
}

// New returns a copier with no memory.
func New() *Copier {
	return &Copier{NewMemo[types.UID, merge.Repairs](), NewMemo[types.UID, string](), NewMemo[types.UID, string]()}
}

// Order describes one copy as it should be.
type Order struct {
	merge.Goal

	Into *apiserver.Cache
	// Copy is the existing copy. If it is nil, one is created at Key.
	Copy *object.Object
	Key  object.Key
	// Payload yields the content to send, given the copy with its body, or nil.
	Payload func(current *object.Object) (map[string]any, error)
	// Again is set if a missing copy has probably existed before, and been deleted by someone.
	Again bool
	// Confirm is asked before anything is written, and can refuse on grounds that take a request.
	Confirm func(write merge.Write) error
}

// Sync creates or updates a copy. It returns the copy as it is now, and whether its content was written.
// A settled copy costs no request. With a [failure.Fight] the copy has the source's latest edits.
func (c *Copier) Sync(ctx context.Context, order Order) (copied *object.Object, wrote bool, err error) {
	switch {
	case order.Copy == nil:
		copied, err = c.create(ctx, order)
		return copied, copied != nil, err
	case order.Copy.Terminating():
		return order.Copy, false, nil
	case record.Paused(order.Copy):
		return order.Copy, false, record.ErrPaused
	}
	copied, wrote, err = c.update(ctx, order)
	if err != nil {
		return order.Copy, false, err
	}
	return copied, wrote, c.repairs.Get(copied.UID).Fight(time.Now())
}

func (c *Copier) create(ctx context.Context, order Order) (*object.Object, error) {
	// Each new copy has a new UID, so repeated deletions are counted against the source.
	contested := types.UID("source/" + order.Record.Owner.UID)
	if err := c.repairs.Get(contested).Fight(time.Now()); err != nil && order.Again {
		return nil, err
	}
	payload, err := order.Payload(nil)
	if err != nil {
		return nil, err
	}
	write, err := order.Compose(payload, order.Into.Type().GroupVersionKind(), order.Key)
	if err == nil {
		err = order.Confirm(write)
	}
	if err != nil {
		return nil, err
	}
	created, err := post(ctx, order.Into, order.Key, write.Content)
	if err != nil {
		return nil, err
	}
	if order.Again {
		c.repairs.Put(contested, c.repairs.Get(contested).After(write.Change, time.Now()))
	}
	return c.settle(ctx, order, created, payload, write.Record)
}

// post creates an object, and its namespace if need be.
func post(ctx context.Context, into *apiserver.Cache, key object.Key, content map[string]any) (*object.Object, error) {
	created, err := into.Create(ctx, key, content)
	if failure.IsNamespaceMissing(err) {
		where := object.Key{Tenant: key.Tenant, Name: key.Namespace}
		namespace := object.Named(map[string]any{}, corev1.SchemeGroupVersion.WithKind("Namespace"), where)
		_, err = into.Server.Create(ctx, object.Namespaces, where, namespace)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("create %s: create its namespace: %w", key, err)
		}
		created, err = into.Create(ctx, key, content)
	}
	if apierrors.IsAlreadyExists(err) {
		// The next pass decides whose it is. If it cannot be read, it is not ours.
		if _, err := into.Fetch(ctx, key); err != nil {
			return nil, &failure.Taken{Key: key, Why: "cannot be read: " + errors.Unwrap(err).Error()}
		}
		return nil, failure.ErrStale
	}
	return created, failure.Wrap(err, "create %s", key)
}

func (c *Copier) update(ctx context.Context, order Order) (current *object.Object, wrote bool, err error) {
	if order.Mode == record.Follow && order.Record.Seen == order.Version &&
		(c.verified.Get(order.Copy.UID) == order.Copy.Version || merge.Unedited(order.Copy, order.Record.Fields)) {
		current, err = Amend(ctx, order.Into, order.Copy, order.Marks, order.Record)
		return current, false, err
	}
	current, err = order.Into.WithBody(ctx, order.Copy)
	if err != nil {
		return nil, false, err
	}
	payload, err := order.Payload(current)
	if err != nil {
		return nil, false, err
	}
	write, err := order.Revise(current, payload)
	switch {
	case err != nil:
		return nil, false, err
	case write.Change.Empty():
		c.verify(order, current)
		return current, false, nil
	}
	if fight := c.repairs.Get(current.UID).Fight(time.Now()); write.Repair && fight != nil {
		return current, false, fight
	}
	if err := order.Confirm(write); err != nil {
		return nil, false, err
	}
	current, err = patch(ctx, order, current, payload, write)
	if err != nil {
		return nil, false, fmt.Errorf("update %s: %w", current.Key, err)
	}
	if write.Repair {
		c.repairs.Put(current.UID, c.repairs.Get(current.UID).After(write.Change, time.Now()))
	}
	current, err = c.settle(ctx, order, current, payload, write.Record)
	return current, true, err
}

// patch sends an update. If that is refused, it tries once more without the defaults that may be in its way.
func patch(
	ctx context.Context, order Order, current *object.Object, payload map[string]any, write merge.Write,
) (*object.Object, error) {
	patched, refusal := order.Into.Patch(ctx, current, write.Change)
	if !failure.IsRefusal(refusal) || order.Mode == record.Follow {
		return patched, refusal
	}
	if _, found := order.Concede(current, payload, write, refusal.Error(), nil); !found {
		return current, refusal // It is not worth asking who owns what.
	}
	managers, err := order.Into.Managers(ctx, current)
	if write, found := order.Concede(current, payload, write, refusal.Error(), managers); found && err == nil {
		patched, err = order.Into.Patch(ctx, current, write.Change)
		if !failure.IsRefusal(err) {
			return patched, err
		}
	}
	return current, refusal
}

// settle takes what the server made of a write as right, so that it is not corrected for ever.
func (c *Copier) settle(
	ctx context.Context, order Order, written *object.Object, payload map[string]any, rec record.Record,
) (*object.Object, error) {
	c.verify(order, written)
	if order.Mode != record.Correct || order.Adopt {
		return written, nil
	}
	rec.Sent = merge.Accept(written.Content(), payload, rec.Sent)
	return Amend(ctx, order.Into, written, record.Marks{}, rec)
}

func (c *Copier) verify(order Order, current *object.Object) {
	if order.Mode == record.Follow && !order.Adopt {
		c.verified.Put(current.UID, current.Version)
	}
}

// Amend writes a copy's marks and record, if they differ. On failure it returns the copy as given.
func Amend(
	ctx context.Context, into *apiserver.Cache, current *object.Object, marks record.Marks, rec record.Record,
) (*object.Object, error) {
	change, err := merge.Amend(current, marks, rec)
	if err != nil {
		return current, err
	}
	current, err = into.Patch(ctx, current, change)
	return current, failure.Wrap(err, "update the record of %s", current.Key)
}
