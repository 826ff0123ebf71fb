package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DefaultDrainTimeout is the default of [Options.DrainTimeout]. It leaves room
// within the 30 seconds that a manager and a pod are given to stop.
const DefaultDrainTimeout = 20 * time.Second

// Informer delivers definitions. The informers of client-go and of
// controller-runtime's cache both satisfy it. Definitions are taken from its
// events, so the supervisor never reads anything older than what woke it.
type Informer interface {
	AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error
}

// Options configure a [Supervisor] of definitions of type D and children of type C.
// The functions are called concurrently for different keys, and must not
// modify the definitions that they are given.
type Options[D client.Object, C Child] struct {
	// Definitions is required.
	Definitions Informer

	// Validate builds the child for a definition, or says why there can be
	// none. It is required, and must not write. See [Permanent], [Withdrawn] and [Transient].
	Validate func(ctx context.Context, definition D) (C, error)

	// LastValid recovers the revision that an earlier process saved in
	// [Child.Prepare]. It is asked when the current one cannot run.
	LastValid func(definition D) (D, bool)

	// Suspended tells the definitions that must have no child for now. Their
	// child is drained and closed, and their edits are still validated.
	Suspended func(definition D) bool

	// Finalizer, if set, holds back the deletion of each definition until it has been cleaned up after.
	Finalizer *Finalizer[D]

	// Observe is told of every event, on the goroutine of the key concerned.
	// It must not block.
	Observe func(key client.ObjectKey, event Event)

	// Elected closes when this replica leads: pass the manager's Elected().
	// If it is nil, the replica leads from the start.
	Elected <-chan struct{}

	// DrainTimeout is how long a draining child may work before its context is
	// cancelled. After as long again it is reported as stuck, and after ten
	// times as long [Supervisor.Healthy] fails.
	DrainTimeout time.Duration

	// MinBackoff and MaxBackoff bound the doubling delay between attempts.
	// The defaults are 250 milliseconds and 15 seconds.
	MinBackoff, MaxBackoff time.Duration
}

func (o *Options[D, C]) complete() error {
	if o.Definitions == nil || o.Validate == nil {
		return errors.New("supervisor: Options.Definitions and Options.Validate are required")
	}
	if o.DrainTimeout < 0 || o.MinBackoff < 0 || o.MaxBackoff < 0 {
		return errors.New("supervisor: durations in Options must not be negative")
	}
	if f := o.Finalizer; f != nil && (f.Name == "" || f.Client == nil) {
		return errors.New("supervisor: Finalizer.Name and Finalizer.Client are required")
	}
	if o.Suspended == nil {
		o.Suspended = func(D) bool { return false }
	}
	if o.LastValid == nil {
		o.LastValid = func(D) (none D, found bool) { return none, false }
	}
	if o.Observe == nil {
		o.Observe = func(client.ObjectKey, Event) {}
	}
	if o.Elected == nil {
		elected := make(chan struct{})
		close(elected)
		o.Elected = elected
	}
	o.DrainTimeout = cmp.Or(o.DrainTimeout, DefaultDrainTimeout)
	o.MinBackoff = cmp.Or(o.MinBackoff, 250*time.Millisecond)
	o.MaxBackoff = max(o.MinBackoff, cmp.Or(o.MaxBackoff, 15*time.Second))
	return nil
}
