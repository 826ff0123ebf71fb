// Package view reads from caches on behalf of one source, and remembers what
// was read, so that a change to exactly those objects wakes exactly that source.
package view

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Set holds one child's caches on one server. Each is opened when it is first read, and stays open until Close.
type Set struct {
	side   object.Side
	server *apiserver.Server
	wants  Wants
	// changed gets every object that is added or updated, and stateChanged is as in [apiserver.Handler].
	changed      func(resource schema.GroupVersionResource, obj *object.Object)
	stateChanged func()

	mu       sync.Mutex // guards the fields below
	caches   map[schema.GroupVersionResource]*apiserver.Cache
	releases []func()
	// closed keeps a late reader from leaving a watch open.
	closed  bool
	readers map[target]map[*View][]labels.Selector
	latest  map[object.Key]*View // the last pass of each source that has read anything
	// followers are by namespace.
	followers map[target][]*func(*object.Object)
	// sought holds the resources in which a source has looked for a landmark.
	sought sets.Set[schema.GroupVersionResource]
}

// A target is one object or, with no name, a namespace that was selected from.
// With [byLandmark] as its namespace, it is whichever object has the landmark in its name.
type target struct {
	resource object.Resource
	key      object.Key
}

const byLandmark = "/"

// Wants returns the [apiserver.Handler.Wants] for a resource, or nil if its objects are always needed whole.
type Wants func(resource object.Resource) func(*object.Object) bool

// Watch opens a cache as a set would.
func (w Wants) Watch(
	server *apiserver.Server, resource object.Resource, handler apiserver.Handler,
) (cache *apiserver.Cache, release func()) {
	handler.Wants = w(resource)
	return server.Watch(apiserver.Query{Resource: resource.GroupVersionResource, Sparse: handler.Wants != nil}, handler)
}

// NewSet opens nothing yet. No function may block, and changed may be nil.
func NewSet(
	side object.Side, server *apiserver.Server, wants Wants,
	changed func(schema.GroupVersionResource, *object.Object), stateChanged func(),
) *Set {
	return &Set{
		side: side, server: server, wants: wants, changed: changed, stateChanged: stateChanged,
		caches:  map[schema.GroupVersionResource]*apiserver.Cache{},
		readers: map[target]map[*View][]labels.Selector{}, latest: map[object.Key]*View{},
		followers: map[target][]*func(*object.Object){}, sought: sets.New[schema.GroupVersionResource](),
	}
}

// Cache returns the cache of a resource, with an error until it has filled.
func (s *Set) Cache(resource schema.GroupVersionResource) (*apiserver.Cache, error) {
	s.mu.Lock()
	cache, open := s.caches[resource]
	if !open {
		var release func()
		cache, release = s.wants.Watch(s.server, s.side.Resource(resource), apiserver.Handler{
			Object: func(before, after *object.Object) { s.Notify(resource, before, after) },
			State:  s.stateChanged,
		})
		s.caches[resource], s.releases = cache, append(s.releases, release)
		if s.closed {
			defer release()
		}
	}
	s.mu.Unlock()

	if filled, err := cache.State(); !filled {
		return cache, &failure.Outage{Resource: s.side.Resource(resource), Err: err}
	}
	return cache, nil
}

// Outages describes the caches that have failed to follow their server.
func (s *Set) Outages() (outages []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for resource, cache := range s.caches {
		if _, err := cache.State(); err != nil && !errors.Is(err, failure.ErrFilling) {
			outages = append(outages, (&failure.Outage{Resource: s.side.Resource(resource), Err: err}).Error())
		}
	}
	return outages
}

// Close releases the caches, and forgets the reads of the set's sources. No view may be in use.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	releases := s.releases
	s.mu.Unlock()
	for _, v := range s.latest {
		v.forget()
	}
	for _, release := range releases {
		release()
	}
}

// Notify wakes the sources that have read an object, or whose selector matches it before or after.
func (s *Set) Notify(resource schema.GroupVersionResource, before, after *object.Object) {
	var woken []*View
	var told []func()
	s.mu.Lock()
	for _, obj := range []*object.Object{before, after} {
		if obj == nil {
			continue
		}
		at := target{s.side.Resource(resource), obj.Key}
		woken = slices.AppendSeq(woken, maps.Keys(s.readers[at]))
		at.key.Name = ""
		for _, changed := range s.followers[at] {
			told = append(told, func() { (*changed)(obj) })
		}
		present := sync.OnceValue(obj.Labels)
		for v, selectors := range s.readers[at] {
			if slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(present()) }) {
				woken = append(woken, v)
			}
		}
	}
	if s.sought.Has(resource) {
		if was, is := record.Landmark(before), record.Landmark(after); was != is {
			for _, landmark := range []string{was, is} {
				at := target{s.side.Resource(resource), object.Key{Namespace: byLandmark, Name: landmark}}
				woken = slices.AppendSeq(woken, maps.Keys(s.readers[at]))
			}
		}
	}
	s.mu.Unlock()

	for _, v := range woken {
		v.wake()
	}
	for _, tell := range told {
		tell()
	}
	if after != nil && s.changed != nil {
		s.changed(resource, after)
	}
}

// View is one pass over one source. It reaches no tenant but the source's.
type View struct {
	tenants, service *Set
	source           object.Key
	wake             func()
	read             []target
}

// Begin starts a pass over a source of the set's server. wake must not block.
func (s *Set) Begin(service *Set, source object.Key, wake func()) *View {
	return &View{tenants: s, service: service, source: source, wake: wake}
}

// Peek returns a view of a tenant whose reads wake nobody. It need not end.
func (s *Set) Peek(service *Set, tenant string) *View {
	return s.Begin(service, object.Key{Tenant: tenant}, nil)
}

// Waker returns the function that wakes the view's source.
func (v *View) Waker() func() { return v.wake }

// Follow reports each object of a namespace that changes, as it was and as it is, until stop is called.
// It outlasts the view. changed must not block.
func (v *View) Follow(resource object.Resource, namespace string, changed func(*object.Object)) (stop func()) {
	s, at := v.on(resource.Side), target{resource, resource.Side.Key(v.source.Tenant, namespace, "")}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followers[at] = append(s.followers[at], &changed)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		isOurs := func(other *func(*object.Object)) bool { return other == &changed }
		s.followers[at] = slices.DeleteFunc(s.followers[at], isOurs)
		if len(s.followers[at]) == 0 {
			delete(s.followers, at)
		}
	}
}

// End makes this pass's reads the ones that wake the source, in place of the last pass's.
func (v *View) End() {
	v.tenants.mu.Lock()
	previous := v.tenants.latest[v.source]
	delete(v.tenants.latest, v.source)
	if len(v.read) > 0 {
		v.tenants.latest[v.source] = v
	}
	v.tenants.mu.Unlock()
	if previous != nil {
		previous.forget()
	}
}

func (v *View) forget() {
	for _, at := range v.read {
		s := v.on(at.resource.Side)
		s.mu.Lock()
		delete(s.readers[at], v)
		if len(s.readers[at]) == 0 {
			delete(s.readers, at)
		}
		s.mu.Unlock()
	}
}

func (v *View) on(side object.Side) *Set {
	if side == object.TenantSide {
		return v.tenants
	}
	return v.service
}

// Server returns the server of a side.
func (v *View) Server(side object.Side) *apiserver.Server { return v.on(side).server }

// Cache is [Set.Cache] on the resource's side.
func (v *View) Cache(resource object.Resource) (*apiserver.Cache, error) {
	return v.on(resource.Side).Cache(resource.GroupVersionResource)
}

// Await has the source woken by an object, or with no name by those of a namespace that match a selector.
// Calling it before a read lets no change fall between the two.
func (v *View) Await(resource object.Resource, namespace, name string, selectors ...labels.Selector) object.Key {
	s, at := v.on(resource.Side), target{resource, resource.Side.Key(v.source.Tenant, namespace, name)}
	if v.wake == nil {
		return at.key
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers[at] == nil {
		s.readers[at] = map[*View][]labels.Selector{}
	}
	earlier, known := s.readers[at][v]
	if !known {
		v.read = append(v.read, at)
	}
	s.readers[at][v] = append(earlier, selectors...)
	return at.key
}

// Get returns an object, or nil if none is visible.
func (v *View) Get(resource object.Resource, namespace, name string) (*object.Object, error) {
	cache, err := v.Cache(resource)
	if err != nil || name == "" {
		return nil, err
	}
	return cache.Get(v.Await(resource, namespace, name)), nil
}

// Standing returns the objects of the service cluster that have a [record.Landmark].
// The source is woken when one gains or loses it, and by no other change.
func (v *View) Standing(resource object.Resource, landmark string) ([]*object.Object, error) {
	cache, err := v.Cache(resource)
	if err != nil {
		return nil, err
	}
	v.service.mu.Lock()
	v.service.sought.Insert(resource.GroupVersionResource)
	v.service.mu.Unlock()
	v.Await(resource, byLandmark, landmark)
	fallen := func(obj *object.Object) bool { return record.Landmark(obj) == "" }
	return slices.DeleteFunc(cache.Find(landmark), fallen), nil
}

// Select returns the matching objects of one namespace, by name.
func (v *View) Select(resource object.Resource, namespace string, selector labels.Selector) ([]*object.Object, error) {
	cache, err := v.Cache(resource)
	if err != nil {
		return nil, err
	}
	found := cache.InNamespace(v.Await(resource, namespace, "", selector).Tenant, namespace)
	found = slices.DeleteFunc(found, func(obj *object.Object) bool { return !selector.Matches(obj.Labels()) })
	slices.SortFunc(found, func(a, b *object.Object) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}
