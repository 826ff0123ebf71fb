package apiserver

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file decides which objects a sparse cache holds whole. Of the others it holds the metadata.

const (
	// largeBody is the size from which an object counts against its tenant's bodyBudget, in each cache.
	largeBody  = 16 << 10
	bodyBudget = 32 << 20
	// fewBodies are cheaper to read one by one than with a list.
	fewBodies = 10
)

// A tally holds the bytes of large bodies by tenant.
type tally map[string]int

// account returns what an object, which may be nil, adds to a tally.
func (c *Cache) account(obj *object.Object) (tenant string, bytes int) {
	if obj == nil || obj.Partial || !c.query.Sparse || len(obj.JSON) < largeBody {
		return "", 0
	}
	if c.Server.settings.Owner != nil {
		tenant = strings.Clone(c.Server.settings.Owner(obj)) // As a key, it would keep the whole body alive.
	}
	return cmp.Or(obj.Tenant, tenant, obj.Namespace), len(obj.JSON)
}

// afford adds an object to a tally, and drops its body if that would be past the budget.
func (c *Cache) afford(held tally, obj *object.Object) *object.Object {
	budget := bodyBudget
	if c.Server.settings.Untrusted { // A few large objects must not use up what all of its caches may hold.
		budget = textLimit / 16
	}
	switch tenant, bytes := c.account(obj); {
	case held[tenant]+bytes > budget:
		return obj.WithoutBody()
	case bytes > 0:
		held[tenant] += bytes
	}
	return obj
}

// refund needs the lock.
func (c *Cache) refund(obj *object.Object) {
	tenant, bytes := c.account(obj)
	if c.held[tenant] -= bytes; c.held[tenant] == 0 {
		delete(c.held, tenant)
	}
}

func (c *Cache) wanted(obj *object.Object) bool {
	c.mu.Lock()
	handlers := c.handlers
	c.mu.Unlock()
	return slices.ContainsFunc(handlers, func(h *Handler) bool { return h.Wants == nil || h.Wants(obj) })
}

// thin drops a body that no handler wants.
func (c *Cache) thin(obj *object.Object) *object.Object {
	if c.query.Sparse && !obj.Partial && !c.wanted(obj) {
		return obj.WithoutBody()
	}
	return obj
}

// listThinly never holds more than the cache would.
func (s *strand) listThinly(ctx context.Context, kind string) (objects []*object.Object, version string, err error) {
	c, held, query := s.cache, tally{}, s.query
	query.largestPage = s.largestPage
	// What the list replaces does not count against it, or a cache that is full could never be emptied.
	var listed load
	replaced := c.Server.loadOf(slices.DeleteFunc(c.All(), func(obj *object.Object) bool { return !s.covers(obj.Key) })...)
	defer func() { c.charge(load{}.minus(listed)) }()
	version, err = c.Server.each(ctx, query, kind, func(obj *object.Object) error {
		obj = c.afford(held, c.thin(obj))
		if !s.covers(obj.Key) {
			return nil
		}
		cost := c.Server.loadOf(obj)
		if stored := c.Get(obj.Key); stored != nil && stored.JSON == obj.JSON {
			obj, replaced = stored, replaced.minus(cost)
		} else {
			listed = listed.plus(cost)
			c.charge(cost)
		}
		if !c.Server.withinLimits(load{}.minus(replaced)) {
			return ErrTooMuch
		}
		objects = append(objects, obj)
		return nil
	})
	return objects, version, err
}

// LoadBodies gets the bodies that have come to be wanted since they were dropped, if there are many.
func (c *Cache) LoadBodies(ctx context.Context) error {
	lacking := slices.DeleteFunc(c.All(), func(obj *object.Object) bool { return !obj.Partial || !c.wanted(obj) })
	if c.query.MetadataOnly || len(lacking) <= fewBodies {
		return nil
	}
	_, err := c.Server.each(ctx, c.query, c.Type().Kind, func(obj *object.Object) error {
		if c.wanted(obj) {
			c.remember(obj)
		}
		return nil
	})
	return err
}

// Whole returns a cached object, which may be nil, with the body that a sparse cache has dropped.
// Unlike [Cache.WithBody] it reads no Secret. If it fails, it returns the object as given.
func (c *Cache) Whole(ctx context.Context, obj *object.Object) (*object.Object, error) {
	if obj == nil || c.query.MetadataOnly {
		return obj, nil
	}
	whole, err := c.WithBody(ctx, obj)
	return cmp.Or(whole, obj), err
}
