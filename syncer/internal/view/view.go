// Package view reads from caches on behalf of one source, and remembers what
// was read, so that a change to exactly those objects wakes exactly that source.
package view

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// Resource is a resource on one of the two sides.
type Resource struct {
	Side v1alpha1.Side
	schema.GroupVersionResource
}

// Listener is told of changes. Its functions must not block.
type Listener struct {
	// Wake gets a source that has read something which has changed.
	Wake func(source kube.Key)
	// Object gets every object that is added or updated.
	Object func(resource Resource, object *kube.Object)
	// State is called when a cache has filled, failed or recovered.
	State func()
}

// Set holds the caches between the service cluster and one endpoint. Each is
// opened when it is first read, and stays open until Close.
type Set struct {
	service, endpoint *kube.Server
	listener          Listener

	// mu guards the fields below.
	mu       sync.Mutex
	caches   map[Resource]*kube.Cache
	releases []func()
	readers  map[target]map[*interest]struct{}
	latest   map[kube.Key][]*interest // what each source read in its last pass
}

// A target is one object or, with no name, a namespace that was selected from.
type target struct {
	resource Resource
	key      kube.Key
}

type interest struct {
	target   target
	source   kube.Key
	selector labels.Selector
}

// NewSet opens nothing yet.
func NewSet(service, endpoint *kube.Server, listener Listener) *Set {
	return &Set{
		service: service, endpoint: endpoint, listener: listener,
		caches: map[Resource]*kube.Cache{}, readers: map[target]map[*interest]struct{}{}, latest: map[kube.Key][]*interest{},
	}
}

// Server returns the server of a side.
func (s *Set) Server(side v1alpha1.Side) *kube.Server {
	if side == v1alpha1.SideKCP {
		return s.endpoint
	}
	return s.service
}

// Cache returns the cache of a resource, with an error until it has filled.
func (s *Set) Cache(resource Resource) (*kube.Cache, error) {
	s.mu.Lock()
	cache, open := s.caches[resource]
	if !open {
		var release func()
		cache, release = s.Server(resource.Side).Watch(kube.Query{Resource: resource.GroupVersionResource}, kube.Handler{
			Object: func(before, after *kube.Object) { s.Notify(resource, before, after) },
			State:  s.listener.State,
		})
		s.caches[resource], s.releases = cache, append(s.releases, release)
	}
	s.mu.Unlock()

	if filled, err := cache.State(); !filled {
		return cache, &OutageError{resource, err}
	}
	return cache, nil
}

// OutageError says that a resource is not being watched.
type OutageError struct {
	Resource Resource
	Err      error
}

func (e *OutageError) Error() string {
	return fmt.Sprintf("cannot watch %s on the %s side: %v", e.Resource.GroupResource(), e.Resource.Side, e.Err)
}

func (e *OutageError) Unwrap() error { return e.Err }

// Outages returns the caches that are not following their server.
func (s *Set) Outages() []*OutageError {
	s.mu.Lock()
	defer s.mu.Unlock()
	var outages []*OutageError
	for resource, cache := range s.caches {
		if _, err := cache.State(); err != nil {
			outages = append(outages, &OutageError{resource, err})
		}
	}
	return outages
}

// Close releases the caches. No view may be in use.
func (s *Set) Close() {
	for _, release := range s.releases {
		release()
	}
}

// Notify wakes the sources that have read an object, or whose selector matches it before or after.
func (s *Set) Notify(resource Resource, before, after *kube.Object) {
	var woken []kube.Key
	s.mu.Lock()
	for _, object := range []*kube.Object{before, after} {
		if object == nil {
			continue
		}
		for reader := range s.readers[target{resource, object.Key}] {
			woken = append(woken, reader.source)
		}
		if selecting := s.readers[target{resource, kube.Key{Cluster: object.Cluster, Namespace: object.Namespace}}]; len(selecting) > 0 {
			objectLabels := object.Labels()
			for reader := range selecting {
				if reader.selector.Matches(objectLabels) {
					woken = append(woken, reader.source)
				}
			}
		}
	}
	s.mu.Unlock()

	for _, source := range woken {
		s.listener.Wake(source)
	}
	if after != nil {
		s.listener.Object(resource, after)
	}
}

// View is one pass over one source. It reaches no tenant but the source's.
type View struct {
	*Set

	source    kube.Key
	interests []*interest
}

// Begin starts a pass. A source has at most one at a time.
func (s *Set) Begin(source kube.Key) *View { return &View{Set: s, source: source} }

// End makes this pass's reads the ones that wake the source, in place of the last pass's.
func (v *View) End() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, outdated := range v.latest[v.source] {
		if delete(v.readers[outdated.target], outdated); len(v.readers[outdated.target]) == 0 {
			delete(v.readers, outdated.target)
		}
	}
	if v.latest[v.source] = v.interests; len(v.interests) == 0 {
		delete(v.latest, v.source)
	}
}

// Key returns the key of an object on a side, within the source's tenant.
func (v *View) Key(side v1alpha1.Side, namespace, name string) kube.Key {
	key := kube.Key{Namespace: namespace, Name: name}
	if side == v1alpha1.SideKCP {
		key.Cluster = v.source.Cluster
	}
	return key
}

// note is called before the read, so that no change can fall between the two.
func (v *View) note(resource Resource, key kube.Key, selector labels.Selector) {
	reader := &interest{target{resource, key}, v.source, selector}
	v.interests = append(v.interests, reader)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.readers[reader.target] == nil {
		v.readers[reader.target] = map[*interest]struct{}{}
	}
	v.readers[reader.target][reader] = struct{}{}
}

// Await has the source woken when [Set.Notify] is called for an object.
func (v *View) Await(resource Resource, key kube.Key) { v.note(resource, key, nil) }

// Get returns an object, or nil if none is visible.
func (v *View) Get(resource Resource, namespace, name string) (*kube.Object, error) {
	cache, err := v.Cache(resource)
	if err != nil || name == "" {
		return nil, err
	}
	key := v.Key(resource.Side, namespace, name)
	v.note(resource, key, nil)
	return cache.Get(key), nil
}

// Select returns the matching objects of one namespace, by name.
func (v *View) Select(resource Resource, namespace string, selector labels.Selector) ([]*kube.Object, error) {
	cache, err := v.Cache(resource)
	if err != nil {
		return nil, err
	}
	key := v.Key(resource.Side, namespace, "")
	v.note(resource, key, selector)
	objects := slices.DeleteFunc(cache.InNamespace(key.Cluster, namespace), func(o *kube.Object) bool { return !selector.Matches(o.Labels()) })
	slices.SortFunc(objects, func(a, b *kube.Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, nil
}
