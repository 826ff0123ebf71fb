// Package copier makes one object follow another. It serves primaries and related
// objects alike, in both directions. It sends the writes that package merge plans.
package copier

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
	agent string
	guard guard
	// unfit holds why no payload can be made of a version of a Secret, so that a retry need not read it.
	unfit Memo[object.Hash, error]
	// verified holds the version at which a Secret's values were last seen to be right.
	verified Memo[types.UID, string]
	// alteredStatus holds a digest of the last status write that the server did not store as sent.
	alteredStatus Memo[types.UID, string]
}

// New returns a copier with no memory, for the agent of a name.
func New(agent string) *Copier {
	return &Copier{
		agent: agent, guard: guard{NewMemo[object.Hash, merge.Streak]()}, unfit: NewMemo[object.Hash, error](),
		verified: NewMemo[types.UID, string](), alteredStatus: NewMemo[types.UID, string](),
	}
}

// Order describes one copy as it should be.
type Order struct {
	merge.Goal

	Into *apiserver.Cache
	// Copy is the existing copy. If it is nil, one is created at Key.
	Copy *object.Object
	Key  object.Key
	// NeedsNamespace fails a creation for want of the namespace, which is otherwise made.
	NeedsNamespace bool
	// Payload yields the content to send, given the copy with its body, or nil.
	Payload func(current *object.Object) (map[string]any, error)
	// Note, which is optional, adds to the record once Payload has been called.
	Note func(rec *record.Record)
	// Origin is the object that the payload is made from, as its cache has it.
	Origin *object.Object
	// Confirm is asked before anything is written, and can refuse on grounds that take a request.
	Confirm func(write merge.Write) error
}

// Sync creates or updates a copy. It returns the copy as it is now, and whether its content was written.
// A settled copy costs no request. With a [failure.Fight] the copy has the source's latest edits.
func (c *Copier) Sync(ctx context.Context, order Order) (copied *object.Object, wrote bool, err error) {
	switch {
	case order.Copy == nil:
		copied, err = c.create(ctx, order)
		return copied, copied != nil, cmp.Or(err, c.guard.fight(order.slot()))
	case order.Copy.Terminating():
		return order.Copy, false, nil
	case record.Paused(order.Copy):
		return order.Copy, false, record.ErrPaused
	}
	copied, wrote, err = c.update(ctx, order)
	if err != nil {
		return order.Copy, false, err
	}
	return copied, wrote, c.guard.fight(order.slot())
}

func (o Order) slot() object.Hash {
	if o.Copy != nil {
		return slot(o.Into, o.Copy.Key, content)
	}
	return slot(o.Into, o.Key, content)
}

// payload reads the copy's body, if there is a copy, and makes what is to be sent.
func (c *Copier) payload(
	ctx context.Context, order *Order,
) (current *object.Object, payload map[string]any, err error) {
	inputs := order.slot() + object.HashOf([...]string{order.Version, cmp.Or(order.Copy, &object.Object{}).Version})
	if err := c.unfit.Get(inputs); err != nil {
		return nil, nil, err
	}
	if order.Copy != nil {
		if current, err = order.Into.WithBody(ctx, order.Copy); err != nil {
			return nil, nil, err
		}
	}
	payload, err = order.Payload(current)
	if err == nil && order.Note != nil {
		order.Note(&order.Record)
	}
	if unfit := failure.Lasting(err); unfit != nil && order.Origin.Partial {
		c.unfit.Put(inputs, unfit)
	}
	return current, payload, err
}

func (c *Copier) create(ctx context.Context, order Order) (*object.Object, error) {
	attempt := merge.Write{}.Attempt(order.Origin)
	if err := c.guard.refuses(order.slot(), attempt); err != nil {
		return nil, err
	}
	_, payload, err := c.payload(ctx, &order)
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
	created, err := c.post(ctx, order, write.Content)
	if err != nil {
		return nil, err
	}
	c.guard.wrote(order.slot(), attempt)
	return c.settle(ctx, order, created, payload, write.Record)
}

// post creates an object, and its namespace if need be.
func (c *Copier) post(ctx context.Context, order Order, content map[string]any) (*object.Object, error) {
	into, key := order.Into, order.Key
	created, err := into.Create(ctx, key, content)
	if failure.IsNamespaceMissing(err) && !order.NeedsNamespace {
		where := object.Key{Tenant: key.Tenant, Name: key.Namespace}
		namespace := object.Named(map[string]any{}, corev1.SchemeGroupVersion.WithKind("Namespace"), where)
		if key.Tenant == "" {
			object.Labels.MakeMap(namespace)[record.CreatedByLabel] = c.agent
		}
		_, err = into.Server.Create(ctx, object.Namespaces, where, namespace)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("create %s: create its namespace: %w", key, err)
		}
		created, err = into.Create(ctx, key, content)
	}
	if apierrors.IsAlreadyExists(err) {
		// The next pass decides whose it is. If it cannot be read, it is not ours.
		if _, err := into.Fetch(ctx, key); err != nil {
			return nil, &failure.Taken{Key: key, Why: "cannot be read: " + errors.Unwrap(err).Error(), Unreadable: true}
		}
		return nil, failure.ErrStale
	}
	return created, failure.Wrap(err, "create %s", key)
}

func (c *Copier) update(ctx context.Context, order Order) (current *object.Object, wrote bool, err error) {
	if order.Mode == record.Follow && order.Record.Seen == order.Version &&
		(c.verified.Get(order.Copy.UID) == order.Copy.Version || merge.Unedited(order.Copy, order.Record.Fields)) {
		current, err = c.Amend(ctx, order.Into, order.Copy, order.Marks, order.Record)
		return current, false, err
	}
	current, payload, err := c.payload(ctx, &order)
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
	attempt := write.Attempt(order.Origin)
	if fight := c.guard.refuses(order.slot(), attempt); fight != nil {
		return current, false, fight
	}
	if err := order.Confirm(write); err != nil {
		return nil, false, err
	}
	current, err = patch(ctx, order, current, payload, write)
	if err != nil {
		return nil, false, fmt.Errorf("update %s: %w", current.Key, err)
	}
	c.guard.wrote(order.slot(), attempt)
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
	return c.Amend(ctx, order.Into, written, record.Marks{}, rec)
}

func (c *Copier) verify(order Order, current *object.Object) {
	if order.Mode == record.Follow && !order.Adopt {
		c.verified.Put(current.UID, current.Version)
	}
}
