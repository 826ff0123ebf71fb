package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Finalizer is put on each definition before its first child is prepared.
// When the definition is being deleted, the leader drains and closes the child,
// calls Cleanup until it succeeds, and only then removes the finalizer.
type Finalizer[D client.Object] struct {
	// Name is required, such as "example.com/cleanup".
	Name string

	// Client is required, and needs the right to patch definitions.
	Client client.Writer

	// Cleanup removes what the definition's children have made. It may be called
	// again after it has succeeded, and for a definition that never was valid.
	// It is not called for one that vanishes without a deletion timestamp.
	Cleanup func(ctx context.Context, definition D) error
}

func (f *Finalizer[D]) holds(definition D) bool {
	return f != nil && slices.Contains(definition.GetFinalizers(), f.Name)
}

func (f *Finalizer[D]) isDue(definition D) bool {
	return f != nil && definition.GetDeletionTimestamp() != nil
}

// concerns reports whether an update gives the finalizer something to do.
func (f *Finalizer[D]) concerns(before, after D) bool {
	return f.isDue(before) != f.isDue(after) || f.holds(before) && !f.holds(after)
}

func (f *Finalizer[D]) add(ctx context.Context, definition D) error {
	if f == nil || f.holds(definition) {
		return nil
	}
	if err := f.write(ctx, definition, slices.Concat(definition.GetFinalizers(), []string{f.Name})); err != nil {
		return fmt.Errorf("add the finalizer %s: %w", f.Name, err)
	}
	return nil
}

func (f *Finalizer[D]) finish(ctx context.Context, definition D) error {
	if f.Cleanup != nil {
		if err := contain(ctx, func() error { return f.Cleanup(ctx, definition) }); err != nil {
			return fmt.Errorf("clean up: %w", err)
		}
	}
	others := slices.DeleteFunc(slices.Clone(definition.GetFinalizers()), func(name string) bool { return name == f.Name })
	if err := f.write(ctx, definition, others); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the finalizer %s: %w", f.Name, err)
	}
	return nil
}

// write is conditional on the finalizers that were read. A condition on the
// resource version would lose to the status writes that each event causes.
func (f *Finalizer[D]) write(ctx context.Context, definition D, finalizers []string) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{
		{"test", "/metadata/uid", definition.GetUID()},
		{"test", "/metadata/finalizers", definition.GetFinalizers()},
		{"add", "/metadata/finalizers", finalizers},
	})
	if err != nil {
		return err
	}
	return f.Client.Patch(ctx, definition.DeepCopyObject().(client.Object), client.RawPatch(types.JSONPatchType, patch))
}

// finalize ends a definition that is being deleted. It returns the delay until the next attempt, or zero.
func (s *slot[D, C]) finalize(ctx context.Context, definition D) time.Duration {
	s.halt(ctx, Finalizing)
	var err error
	if s.leading && s.options.Finalizer.holds(definition) {
		err = s.options.Finalizer.finish(ctx, definition)
	}
	if ctx.Err() != nil {
		return 0
	}
	s.report(Event{Type: Changed}, func(status *Status[C]) {
		status.UID, status.Generation, status.CleanupErr = definition.GetUID(), definition.GetGeneration(), err
	})
	if err == nil {
		return 0
	}
	logr.FromContextOrDiscard(ctx).Error(err, "The definition cannot be let go yet")
	return s.retry.next()
}
