package controller

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A subscription is one watch's handler on a shared informer. It poses as that
// informer, because a source offers no way to take its handler off again.
type subscription struct {
	cache.Informer

	shared *informer
	log    logr.Logger
	fail   func(error)
	// registrations has one for each part of the informer.
	registrations []toolscache.ResourceEventHandlerRegistration

	// mu guards the rest, and is held while the handler runs.
	mu      sync.Mutex
	handler toolscache.ResourceEventHandler
	// seen is the cache as far as the handler has been told of it. It is nil after the end.
	seen map[client.ObjectKey]client.Object
}

func (s *subscription) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions,
) (toolscache.ResourceEventHandlerRegistration, error) {
	s.handler, s.seen = handler, map[client.ObjectKey]client.Object{}
	for _, part := range s.shared.parts {
		registration, err := part.AddEventHandlerWithOptions(s, options)
		if err != nil { // The informer has stopped, and so have the other parts' handlers.
			return nil, cmp.Or(s.shared.trouble(), err)
		}
		s.registrations = append(s.registrations, registration)
	}
	return nil, nil // The source has no use for a registration.
}

// await blocks until the handler has been given every object that was there at the start.
func (s *subscription) await(ctx context.Context) error {
	for _, registration := range s.registrations {
		select {
		case <-registration.HasSyncedChecker().Done():
		case <-s.shared.ctx.Done():
			return context.Cause(s.shared.ctx)
		case <-ctx.Done():
			return fmt.Errorf("wait for the handler of %s: %w", s.shared.gvk.Kind, ctx.Err())
		}
	}
	return nil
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

func (s *subscription) contain(handle func()) {
	err := contain(s.log, func() error {
		handle()
		return nil
	})
	if err != nil {
		s.fail(fmt.Errorf("a handler or predicate for %s: %w", s.shared.gvk.Kind, err))
	}
}

// end takes the handler off the informer, which drops the events that it had
// buffered. The successor would never hear of a deletion among them, so the
// handler is told of each object that has changed since it last saw it.
//
// If the successor has another informer for these objects, that is next. It may know of later deletions.
func (s *subscription) end(next *informer) {
	for i, registration := range s.registrations {
		_ = s.shared.parts[i].RemoveEventHandler(registration) // It fails only for another informer's.
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for key, before := range s.seen {
		switch now, gone := s.shared.lookUp(key, before.GetUID()); {
		case gone || next != nil && next.lacks(key, before.GetUID()):
			name := toolscache.MetaObjectToName(before).String()
			s.contain(func() { s.handler.OnDelete(toolscache.DeletedFinalStateUnknown{Key: name, Obj: before}) })
		case now != nil && now.GetResourceVersion() != before.GetResourceVersion():
			s.contain(func() { s.handler.OnUpdate(before, now) })
		}
	}
	s.seen = nil
}
