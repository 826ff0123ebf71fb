package apiserver

import (
	"iter"
	"maps"
	"sync"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// An index holds a cache's objects by key and by term. client-go's store takes three times the memory for that,
// since it makes a set for each term, and most terms here have one object.
type index struct {
	// termsOf depends on nothing but an object's key, labels and annotations.
	termsOf func(*object.Object) []string

	mu    sync.RWMutex
	byKey map[object.Key]*slot
	// A term is in one of these two.
	sole    map[string]*slot
	several map[string]map[*slot]struct{}
}

// A slot stays the same while its object changes.
type slot struct{ obj *object.Object }

func newIndex(termsOf func(*object.Object) []string) *index {
	return &index{
		termsOf: termsOf,
		byKey:   map[object.Key]*slot{}, sole: map[string]*slot{}, several: map[string]map[*slot]struct{}{},
	}
}

func (x *index) get(key object.Key) *object.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if s := x.byKey[key]; s != nil {
		return s.obj
	}
	return nil
}

func (x *index) all() []*object.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return objectsIn(maps.Values(x.byKey), len(x.byKey))
}

func (x *index) find(term string) []*object.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if s := x.sole[term]; s != nil {
		return []*object.Object{s.obj}
	}
	return objectsIn(maps.Keys(x.several[term]), len(x.several[term]))
}

func objectsIn(slots iter.Seq[*slot], count int) []*object.Object {
	objects := make([]*object.Object, 0, count)
	for s := range slots {
		objects = append(objects, s.obj)
	}
	return objects
}

func (x *index) put(obj *object.Object) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.byKey[obj.Key]
	switch {
	case s == nil:
		s = &slot{}
		x.byKey[obj.Key] = s
	case s.obj.MarkedLike(obj):
		s.obj = obj
		return
	default:
		x.unfile(s)
	}
	s.obj = obj
	for _, term := range x.termsOf(obj) {
		switch other := x.sole[term]; {
		case x.several[term] != nil:
			x.several[term][s] = struct{}{}
		case other != nil && other != s:
			x.several[term] = map[*slot]struct{}{other: {}, s: {}}
			delete(x.sole, term)
		default:
			x.sole[term] = s
		}
	}
}

func (x *index) remove(key object.Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if s := x.byKey[key]; s != nil {
		x.unfile(s)
		delete(x.byKey, key)
	}
}

func (x *index) unfile(s *slot) {
	for _, term := range x.termsOf(s.obj) {
		delete(x.sole, term)
		delete(x.several[term], s)
		if len(x.several[term]) == 0 {
			delete(x.several, term)
		}
	}
}
