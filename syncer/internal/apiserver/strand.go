package apiserver

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A strand is one list and watch of a cache. There is one for each namespace to which the server is confined, or else
// one for all. The cache's lock guards its state.
type strand struct {
	cache *Cache
	query Query
	// largestPage shrinks when lists time out. Only the reflector uses it.
	largestPage int

	filled bool
	err    error
	relist context.CancelFunc // ends the present list and watch
	seen   string             // the version up to which the watch has delivered everything
	// broken is set from the end of a watch until it has resumed, or a list has replaced it. The server may have been
	// restored in between, so that seen proves nothing.
	broken bool
	// rewound is set if an object from before seen has been stored meanwhile. Only a list can say that it still exists.
	rewound bool
}

func (s *strand) breakOff() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.broken = true
}

// resume reports whether a watch may go on from where the last has ended.
func (s *strand) resume() bool {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.broken = s.rewound
	return !s.rewound
}

// split returns the queries that together select what one does, within the server's namespaces.
func (s *Server) split(ctx context.Context, query Query) (parts []Query, _ error) {
	if len(s.settings.Namespaces) == 0 || query.Namespace != "" {
		return []Query{query}, nil
	}
	typ, err := s.Discover(ctx, query.Resource)
	if err != nil || !typ.Namespaced && query.Resource != object.Namespaces {
		return []Query{query}, err
	}
	for _, namespace := range s.settings.Namespaces {
		if typ.Namespaced {
			query.Namespace = namespace
		} else {
			query.Name = namespace
		}
		parts = append(parts, query)
	}
	return parts, nil
}

// Reaches reports whether the server is used for a namespace, or with "" for cluster-scoped objects.
func (s *Server) Reaches(namespace string) bool {
	return namespace == "" || len(s.settings.Namespaces) == 0 || slices.Contains(s.settings.Namespaces, namespace)
}

// weave gives the cache a strand for each query.
func (c *Cache) weave(queries ...Query) (strands []*strand) {
	for _, query := range queries {
		strands = append(strands, &strand{cache: c, query: query, err: failure.ErrFilling, relist: func() {}})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.strands = strands
	return strands
}

func (s *strand) covers(key object.Key) bool {
	return cmp.Or(s.query.Namespace, key.Namespace) == key.Namespace && cmp.Or(s.query.Name, key.Name) == key.Name
}

// strandOf needs the lock. It returns nil for an object that the cache does not follow.
func (c *Cache) strandOf(key object.Key) *strand {
	if i := slices.IndexFunc(c.strands, func(s *strand) bool { return s.covers(key) }); i >= 0 {
		return c.strands[i]
	}
	return nil
}

// setState notes a failure, or with nil that the strand follows the server. It reports whether that is news.
// Another cause of the same outage is no change of state.
func (s *strand) setState(err error) bool {
	c := s.cache
	c.mu.Lock()
	news := !failure.Same(s.err, err)
	changed := (s.err == nil) != (err == nil) || errors.Is(s.err, failure.ErrFilling)
	s.err, s.filled = err, s.filled || err == nil
	c.sumUp()
	handlers := c.handlers
	c.mu.Unlock()

	for _, handler := range handlers {
		if changed && handler.State != nil {
			handler.State()
		}
	}
	return news
}

// sumUp needs the lock. A namespace that cannot be listed, as one that has lost its Role, holds up no other.
func (c *Cache) sumUp() {
	if slices.ContainsFunc(c.strands, func(s *strand) bool { return errors.Is(s.err, failure.ErrFilling) }) {
		return
	}
	c.err = nil
	for _, s := range c.strands {
		c.filled, c.err = c.filled || s.filled, cmp.Or(c.err, s.err)
	}
	select {
	case <-c.listed:
	default:
		close(c.listed)
	}
}
