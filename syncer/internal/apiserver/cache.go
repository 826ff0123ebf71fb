package apiserver

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Cache mirrors one resource of a server through its watches. The same
// store answers reads and wakes subscribers, and writes made through the cache
// are visible in it at once.
type Cache struct {
	Server *Server

	query Query
	stop  context.CancelFunc
	users int // guarded by the server's lock
	// These also count the objects of lists that are under way, and only for a server that is not trusted.
	heldObjects, heldBytes atomic.Int64

	objects *index

	// mu guards the fields below, and makes each change to objects atomic with its check.
	mu       sync.Mutex
	typ      object.Type
	filled   bool
	err      error
	listed   chan struct{} // closed once the first list has succeeded or failed
	strands  []*strand
	ahead    sets.Set[object.Key] // objects that were stored ahead of the watch
	held     tally
	handlers []*Handler
}

// Handler is told of changes. Its functions are optional, and must not block.
type Handler struct {
	// Object gets nil for the side of a change that does not exist.
	Object func(before, after *object.Object)
	// Deleted comes before Object if the watch itself has reported a deletion. It gets the object's last state.
	Deleted func(last *object.Object)
	// State is called when the cache has filled, failed or recovered.
	State func()
	// Wants tells the objects whose bodies a sparse cache is to hold. If it is nil, that is all of them.
	Wants func(obj *object.Object) bool
}

// Watch returns the shared cache for a query, and starts it for its first user.
// It does not block. Calling release drops the handler, and stops the watch if
// this was its last user; a call that is already under way may still arrive.
func (s *Server) Watch(query Query, handler Handler) (cache *Cache, release func()) {
	if object.IsSecret(query.Resource) {
		query.MetadataOnly = true
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	cache, running := s.caches[query]
	if !running {
		cache = s.startCache(query)
		s.caches[query] = cache
	}
	cache.users++
	cache.editHandlers(func(handlers []*Handler) []*Handler { return append(handlers, &handler) })

	return cache, sync.OnceFunc(func() {
		cache.editHandlers(func(handlers []*Handler) []*Handler {
			return slices.DeleteFunc(handlers, func(h *Handler) bool { return h == &handler })
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		cache.users--
		if cache.users == 0 {
			cache.stop()
			delete(s.caches, query)
		}
	})
}

// Relist has every cache of a resource list it again.
func (s *Server) Relist(resource schema.GroupResource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for query, cache := range s.caches {
		if query.Resource.GroupResource() == resource {
			cache.mu.Lock()
			for _, part := range cache.strands {
				part.relist()
			}
			cache.mu.Unlock()
		}
	}
}

func (s *Server) startCache(query Query) *Cache {
	cache := newCache(s, query)
	log := klog.Background().WithValues("server", s.URL, "resource", query.Resource.GroupResource().String())
	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), log))
	cache.stop = stop
	go cache.run(ctx)
	return cache
}

func newCache(server *Server, query Query) *Cache {
	termsOf := func(obj *object.Object) (terms []string) {
		if server.settings.Index != nil {
			terms = server.settings.Index(obj)
		}
		return append(terms, namespaceTerm(obj.Tenant, obj.Namespace))
	}
	cache := &Cache{
		Server: server, query: query, objects: newIndex(termsOf),
		err: failure.ErrFilling, listed: make(chan struct{}), ahead: sets.New[object.Key](), held: tally{},
	}
	cache.weave(query)
	return cache
}

// editHandlers works on a copy, since the list is read outside the lock.
func (c *Cache) editHandlers(edit func([]*Handler) []*Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers = edit(slices.Clone(c.handlers))
}

// Type describes the resource. It is valid once the cache has filled.
func (c *Cache) Type() object.Type {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.typ
}

// State reports whether the cache has ever filled, and why it is not following
// the server now. A cache that fails keeps what it had.
func (c *Cache) State() (filled bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.filled, c.err
}

// Wait blocks until the first list has ended, and fails if the cache has never filled.
func (c *Cache) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.listed:
	}
	if filled, err := c.State(); !filled {
		return err
	}
	return nil
}

// Get returns an object, or nil. A miss does not prove that there is none.
func (c *Cache) Get(key object.Key) *object.Object { return c.objects.get(key) }

// All returns every object, in no order.
func (c *Cache) All() []*object.Object { return c.objects.all() }

// InNamespace returns the objects of one namespace, or the cluster-scoped ones of one tenant.
func (c *Cache) InNamespace(tenant, namespace string) []*object.Object {
	return c.objects.find(namespaceTerm(tenant, namespace))
}

func namespaceTerm(tenant, namespace string) string { return "|" + tenant + "|" + namespace }

// Find returns the objects that [Settings.Index] files under a term.
func (c *Cache) Find(term string) []*object.Object { return c.objects.find(term) }
