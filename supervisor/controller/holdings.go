package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

var errClosed = errors.New("the definition's child has been closed")

// holdings are the informers that one child uses.
type holdings struct {
	pool *pool
	// onTrouble must not block or use the pool.
	onTrouble func(*informer)

	mu     sync.Mutex
	held   map[kind]*informer // nil until open
	closed bool
}

func (h *holdings) open() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = map[kind]*informer{}
}

func (h *holdings) wasOpened() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held != nil
}

// hold returns a kind's informer, which may still be empty.
func (h *holdings) hold(t target) (*informer, error) {
	h.mu.Lock()
	i, closed := h.held[t.kind], h.closed
	h.mu.Unlock()
	if i != nil {
		return i, nil
	}
	if closed {
		return nil, errClosed
	}

	i, err := h.pool.acquire(t, h)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch rival := h.held[t.kind]; {
	case h.closed:
		h.pool.release(i, h)
		return nil, errClosed
	case rival != nil: // Another worker was faster.
		h.pool.release(i, h)
		return rival, nil
	}
	h.held[t.kind] = i
	return i, nil
}

// await is hold, but waits for the list. An informer that the server refuses
// to fill is let go, so that the next call tries afresh.
func (h *holdings) await(ctx context.Context, t target) (*informer, error) {
	i, err := h.hold(t)
	if err != nil {
		return nil, err
	}
	if err = i.await(ctx); err != nil && ctx.Err() == nil && !i.hasSynced() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.held[t.kind] == i {
			delete(h.held, t.kind)
			h.pool.release(i, h)
		}
	}
	return i, err
}

// trouble returns why some cache that the child reads is not being kept current, or nil.
func (h *holdings) trouble() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var errs []error
	for _, i := range h.held {
		if i.hasSynced() {
			errs = append(errs, i.trouble())
		}
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	// Always the same one, so that the status does not change at each look.
	return slices.MinFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
}

// inPlaceOf returns the informer through which the child sees another's objects, if that is not the same one.
func (h *holdings) inPlaceOf(other *informer) (found *informer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, i := range h.held {
		if i == other {
			return nil
		}
		if i.server.config.Host == other.server.config.Host && i.gvk.GroupKind() == other.gvk.GroupKind() && i.hasSynced() {
			found = i
		}
	}
	return found
}

// close lets no more informers be acquired.
func (h *holdings) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}

func (h *holdings) release(k kind) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := h.held[k]; i != nil {
		delete(h.held, k)
		h.pool.release(i, h)
	}
}

func (h *holdings) releaseAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, i := range h.held {
		h.pool.release(i, h)
	}
	clear(h.held)
}

func (h *holdings) isEmpty() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.held) == 0
}
