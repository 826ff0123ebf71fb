package apiserver

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file holds every change to a cache's content. Together they keep one
// rule: an object never goes back to an older version, whether it came from
// the watch or from the answer to a request.

type transition struct {
	before, after *object.Object
	// deleted is what the watch has said of a deletion.
	deleted *object.Object
}

// newer is false for the few aggregated APIs whose versions have no order.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// change runs edit under the lock, and then tells the subscribers.
func (c *Cache) change(edit func() []transition) {
	c.mu.Lock()
	transitions, handlers := edit(), c.handlers
	c.mu.Unlock()
	for _, t := range transitions {
		for _, handler := range handlers {
			if handler.Deleted != nil && t.deleted != nil {
				handler.Deleted(t.deleted)
			}
			if handler.Object != nil {
				handler.Object(t.before, t.after)
			}
		}
	}
}

// store and drop need the lock.
func (c *Cache) store(obj *object.Object) {
	former := c.Get(obj.Key)
	c.refund(former)
	obj = c.afford(c.held, obj)
	c.charge(c.Server.loadOf(obj).minus(c.Server.loadOf(former)))
	c.objects.put(obj)
}

func (c *Cache) drop(stored *object.Object) {
	c.refund(stored)
	c.charge(load{}.minus(c.Server.loadOf(stored)))
	c.objects.remove(stored.Key)
}

func (c *Cache) put(obj *object.Object) []transition {
	stored := c.Get(obj.Key)
	if stored != nil && (stored.Version == obj.Version || newer(stored.Version, obj.Version)) {
		return nil
	}
	c.store(obj)
	return []transition{{before: stored, after: obj}}
}

// observe stores an object that the watch delivered.
func (s *strand) observe(obj *object.Object) {
	c := s.cache
	obj = c.thin(obj)
	c.change(func() []transition {
		s.seen = obj.Version
		if !s.covers(obj.Key) {
			return nil
		}
		delete(c.ahead, obj.Key)
		return c.put(obj)
	})
}

func (s *strand) observeDeletion(obj *object.Object) {
	c := s.cache
	c.change(func() []transition {
		s.seen = obj.Version
		stored := c.Get(obj.Key)
		if stored == nil || newer(stored.Version, obj.Version) {
			return nil // A namesake has been created since.
		}
		delete(c.ahead, obj.Key)
		c.drop(stored)
		return []transition{{before: stored, deleted: obj}}
	})
}

// remember stores an object that a request returned, unless the watch is past
// it: then the watch knows better, and may have seen it deleted.
func (c *Cache) remember(obj *object.Object) {
	if c.query.MetadataOnly && !obj.Partial {
		obj = obj.WithoutBody()
	}
	if !c.hasRoom(obj) {
		return
	}
	c.change(func() []transition {
		stored := c.Get(obj.Key)
		switch same := stored != nil && stored.Version == obj.Version; {
		case same && !sameContent(stored, obj): // The watch delivered this version by another schema.
			c.store(obj)
			return []transition{{before: stored, after: obj}}
		case same && stored.Partial && !obj.Partial: // Whoever has asked for the body is likely to need it again.
			c.store(obj)
		}
		s := c.strandOf(obj.Key)
		if s == nil || !newer(obj.Version, s.seen) && !s.broken {
			return nil
		}
		s.rewound = s.rewound || stored == nil && !newer(obj.Version, s.seen)
		if stored == nil || !newer(stored.Version, obj.Version) { // A newer one may be from before a restore.
			c.ahead.Insert(obj.Key)
		}
		return c.put(obj)
	})
}

// sameContent compares two readings of one version of an object, as far as both go.
func sameContent(a, b *object.Object) bool {
	return a.Partial || b.Partial || a.JSON == b.JSON || object.Equal(a.Content(), b.Content())
}

// beginList forgets which objects are ahead, since the coming list covers every finished write.
func (s *strand) beginList() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	maps.DeleteFunc(s.cache.ahead, func(key object.Key, _ sets.Empty) bool { return s.covers(key) })
}

// replace takes a list as the truth, even one that is older than the cache, as
// after a restore of etcd. Only writes that overtook the list are kept.
func (s *strand) replace(listed []*object.Object, version string) {
	c, first := s.cache, false
	c.change(func() (transitions []transition) {
		overtook := func(stored *object.Object) bool { return c.ahead.Has(stored.Key) && newer(stored.Version, version) }
		present := make(sets.Set[object.Key], len(listed))
		for _, obj := range listed {
			present.Insert(obj.Key)
			if stored := c.Get(obj.Key); stored == nil || stored.JSON != obj.JSON && !overtook(stored) {
				c.store(obj)
				transitions = append(transitions, transition{before: stored, after: obj})
			}
		}
		for _, stored := range c.All() {
			if s.covers(stored.Key) && !present.Has(stored.Key) && !overtook(stored) {
				c.drop(stored)
				transitions = append(transitions, transition{before: stored})
			}
		}
		s.seen, s.broken, s.rewound, first = version, false, false, !s.filled
		if !c.filled {
			return nil // The first filling is announced as a change of state.
		}
		return transitions
	})
	if first { // Later, only a working watch ends a failure.
		s.setState(nil)
	}
}
