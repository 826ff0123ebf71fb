package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
)

// stuckDrains is how many drain timeouts pass before a child counts as lost for good.
const stuckDrains = 10

// Supervisor keeps one child of type C running for each definition of type D.
// Add it to a controller-runtime manager, or call Start.
type Supervisor[D client.Object, C Child] struct {
	options   Options[D, C]
	running   sync.WaitGroup
	listeners sync.Map // the set of the *queue of every started Source

	// mu guards the fields below, and the inbox and status of every slot.
	// Nothing waits while holding it.
	mu      sync.Mutex
	slots   map[client.ObjectKey]*slot[D, C]
	stopped bool
}

// New returns a supervisor that does nothing until it is started.
func New[D client.Object, C Child](options Options[D, C]) (*Supervisor[D, C], error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	return &Supervisor[D, C]{options: options, slots: map[client.ObjectKey]*slot[D, C]{}}, nil
}

// NeedLeaderElection makes a manager start the supervisor on standbys too.
// It runs no child before [Options.Elected] closes.
func (*Supervisor[D, C]) NeedLeaderElection() bool { return false }

// Start blocks until ctx ends and every child has been drained. Call it once.
func (s *Supervisor[D, C]) Start(ctx context.Context) error {
	registration, err := s.options.Definitions.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { s.deliver(ctx, object, true) },
		UpdateFunc: func(_, object any) { s.deliver(ctx, object, true) },
		DeleteFunc: func(object any) { s.deliver(ctx, object, false) },
	})
	if err != nil {
		return fmt.Errorf("watch definitions: %w", err)
	}
	<-ctx.Done()

	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	err = s.options.Definitions.RemoveEventHandler(registration)
	s.running.Wait()
	return err
}

// Recheck has a definition validated again, because something that it depends
// on has changed. It does not block, and ignores unknown keys.
func (s *Supervisor[D, C]) Recheck(key client.ObjectKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot, found := s.slots[key]; found {
		slot.wake()
	}
}

// Status returns a snapshot of one key.
func (s *Supervisor[D, C]) Status(key client.ObjectKey) (Status[C], bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot, found := s.slots[key]; found {
		return slot.status, true
	}
	return Status[C]{}, false
}

// Statuses returns a snapshot of every key.
func (s *Supervisor[D, C]) Statuses() map[client.ObjectKey]Status[C] {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make(map[client.ObjectKey]Status[C], len(s.slots))
	for key, slot := range s.slots {
		statuses[key] = slot.status
	}
	return statuses
}

// Healthy fails once a child has ignored its cancellation for so long that only
// a restart of the process can replace it. Use it as a liveness check.
func (s *Supervisor[D, C]) Healthy() error {
	var errs []error
	for key, status := range s.Statuses() {
		// A child becomes Stuck after two of the timeouts.
		if status.State == Stuck && time.Since(status.Since) >= (stuckDrains-2)*s.options.DrainTimeout {
			errs = append(errs, fmt.Errorf("the child of %s does not stop", key))
		}
	}
	return errors.Join(errs...)
}

// Checker returns [Supervisor.Healthy] in the form that a manager's AddHealthzCheck takes.
func (s *Supervisor[D, C]) Checker() healthz.Checker {
	return func(*http.Request) error { return s.Healthy() }
}

// deliver puts an informer's event into the inbox of its key's slot.
func (s *Supervisor[D, C]) deliver(ctx context.Context, object any, exists bool) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	definition, ok := object.(D)
	if !ok {
		logr.FromContextOrDiscard(ctx).Error(nil, "Ignoring a definition of the wrong type",
			"type", fmt.Sprintf("%T", object))
		return
	}
	key := client.ObjectKeyFromObject(definition)

	s.mu.Lock()
	defer s.mu.Unlock()
	slot, found := s.slots[key]
	if s.stopped || !found && !exists {
		return
	}
	if !found {
		slot = newSlot(s, key)
		s.slots[key] = slot
		s.running.Go(func() { slot.run(ctx) })
	}
	before := slot.inbox.definition
	changed := !exists || !slot.inbox.exists || edited(before, definition) ||
		s.options.Finalizer.concerns(before, definition)
	slot.inbox.definition, slot.inbox.exists = definition, exists
	if changed {
		slot.inbox.interrupt()
		slot.wake()
	}
}

// edited is false for updates of the status alone, which the supervisor's user
// is likely to cause in answer to an event.
func edited(before, after client.Object) bool {
	if after.GetGeneration() == 0 { // The kind counts no generations.
		return before.GetResourceVersion() != after.GetResourceVersion()
	}
	return before.GetUID() != after.GetUID() ||
		before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!reflect.DeepEqual(content(before), content(after)) // After a restore of etcd, a generation can come twice.
}

// content returns what a definition's generation counts the changes of.
func content(definition client.Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(definition) // It has come from JSON.
	fields = maps.Clone(fields)
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(fields, name)
	}
	return fields
}
