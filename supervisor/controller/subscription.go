package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A subscription is one watch's handler on a shared informer. It poses as that
// informer, because a source offers no way to take its handler off again.
type subscription struct {
	cache.Informer

	shared       *informer
	log          logr.Logger
	fail         func(error)
	registration toolscache.ResourceEventHandlerRegistration

	// mu guards the rest, and is held while the handler runs.
	mu      sync.Mutex
	handler toolscache.ResourceEventHandler
	// seen is the cache as far as the handler has been told of it. It is nil after the end.
	seen map[client.ObjectKey]client.Object
}

func (s *subscription) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions,
) (_ toolscache.ResourceEventHandlerRegistration, err error) {
	s.handler, s.seen = handler, map[client.ObjectKey]client.Object{}
	s.registration, err = s.Informer.AddEventHandlerWithOptions(s, options)
	return s.registration, err
}

// await blocks until the handler has been given every object that was there at the start.
func (s *subscription) await(ctx context.Context) error {
	select {
	case <-s.registration.HasSyncedChecker().Done():
		return nil
	case <-s.shared.ctx.Done():
		return context.Cause(s.shared.ctx)
	case <-ctx.Done():
		return fmt.Errorf("wait for the handler of %s: %w", s.shared.gvk.Kind, ctx.Err())
	}
}

func (s *subscription) OnAdd(object any, initial bool) {
	s.deliver(object, true, func() { s.handler.OnAdd(object, initial) })
}

func (s *subscription) OnUpdate(before, after any) {
	s.deliver(after, true, func() { s.handler.OnUpdate(before, after) })
}

func (s *subscription) OnDelete(object any) {
	last := object
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		last = tombstone.Obj
	}
	s.deliver(last, false, func() { s.handler.OnDelete(object) })
}

func (s *subscription) deliver(state any, exists bool, handle func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, ok := state.(client.Object)
	switch {
	case s.seen == nil || !ok:
		return
	case exists:
		s.seen[client.ObjectKeyFromObject(object)] = object
	default:
		delete(s.seen, client.ObjectKeyFromObject(object))
	}
	s.contain(handle)
}

// contain fails the child on a panic, which on an informer's goroutine would end the process.
func (s *subscription) contain(handle func()) {
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("panic in a handler or predicate for %s: %v", s.shared.gvk.Kind, cause)
			s.log.Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
			s.fail(err)
		}
	}()
	handle()
}

// end takes the handler off the informer, which drops the events that it had
// buffered. The successor would never hear of a deletion among them, so the
// handler is told of each object that has changed since it last saw it.
func (s *subscription) end(ctx context.Context) {
	_ = s.RemoveEventHandler(s.registration) // It fails only for another informer's registration.

	s.mu.Lock()
	defer s.mu.Unlock()
	for key, before := range s.seen {
		now := s.shared.example.DeepCopyObject().(client.Object)
		switch err := s.shared.cache.Get(ctx, key, now, client.UnsafeDisableDeepCopy); {
		case apierrors.IsNotFound(err), err == nil && now.GetUID() != before.GetUID():
			name := toolscache.MetaObjectToName(before).String()
			s.contain(func() { s.handler.OnDelete(toolscache.DeletedFinalStateUnknown{Key: name, Obj: before}) })
		case err == nil && now.GetResourceVersion() != before.GetResourceVersion():
			s.contain(func() { s.handler.OnUpdate(before, now) })
		}
	}
	s.seen = nil
}
