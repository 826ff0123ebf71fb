package kube

// This file holds every change to a cache's content. Together they keep one
// rule: an object never goes back to an older version, whether it came from
// the watch or from the answer to a request.

type transition struct{ before, after *Object }

// change runs edit under the lock, and then tells the subscribers.
func (c *Cache) change(edit func() []transition) {
	c.mu.Lock()
	transitions, handlers := edit(), c.handlers
	c.mu.Unlock()
	for _, t := range transitions {
		for _, handler := range handlers {
			if handler.Object != nil {
				handler.Object(t.before, t.after)
			}
		}
	}
}

func (c *Cache) put(object *Object) []transition {
	stored := c.Get(object.Key)
	if stored != nil && (stored.Version == object.Version || newer(stored.Version, object.Version)) {
		return nil
	}
	c.objects.Update(object.String(), object)
	return []transition{{stored, object}}
}

// observe stores an object that the watch delivered.
func (c *Cache) observe(object *Object) {
	c.change(func() []transition {
		c.seen = object.Version
		delete(c.ahead, object.Key)
		return c.put(object)
	})
}

func (c *Cache) observeDeletion(object *Object) {
	c.change(func() []transition {
		c.seen = object.Version
		stored := c.Get(object.Key)
		if stored == nil || newer(stored.Version, object.Version) {
			return nil // A namesake has been created since.
		}
		delete(c.ahead, object.Key)
		c.objects.Delete(object.String())
		return []transition{{stored, nil}}
	})
}

// remember stores an object that a request returned, unless the watch is past
// it: then the watch knows better, and may have seen it deleted.
func (c *Cache) remember(object *Object) {
	if c.query.MetadataOnly && !object.Partial {
		object = object.withoutBody()
	}
	c.change(func() []transition {
		if stored := c.Get(object.Key); stored != nil && stored.Version == object.Version && len(stored.JSON) < len(object.JSON) {
			c.objects.Update(object.String(), object) // The watch has pruned it by an outdated schema.
			return []transition{{stored, object}}
		}
		if !newer(object.Version, c.seen) {
			return nil
		}
		c.ahead[object.Key] = struct{}{}
		return c.put(object)
	})
}

// beginList forgets which objects are ahead, since the coming list covers every finished write.
func (c *Cache) beginList() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.ahead)
}

// replace takes a list as the truth, even one that is older than the cache, as
// after a restore of etcd. Only writes that overtook the list are kept.
func (c *Cache) replace(listed []*Object, version string) {
	var first bool
	c.change(func() (transitions []transition) {
		overtook := func(stored *Object) bool {
			_, ahead := c.ahead[stored.Key]
			return ahead && newer(stored.Version, version)
		}
		present := make(map[Key]struct{}, len(listed))
		for _, object := range listed {
			present[object.Key] = struct{}{}
			if stored := c.Get(object.Key); stored == nil || stored.JSON != object.JSON && !overtook(stored) {
				c.objects.Update(object.String(), object)
				transitions = append(transitions, transition{stored, object})
			}
		}
		for _, stored := range c.All() {
			if _, found := present[stored.Key]; !found && !overtook(stored) {
				c.objects.Delete(stored.String())
				transitions = append(transitions, transition{stored, nil})
			}
		}
		c.seen = version
		if first = !c.filled; first {
			return nil // The first filling is announced as a change of state.
		}
		return transitions
	})
	if first { // Later, only a working watch ends a failure.
		c.setState(nil)
	}
}

// setState notes a failure, or with nil that the cache follows the server.
// It reports whether that is news.
func (c *Cache) setState(err error) bool {
	c.mu.Lock()
	changed := (c.err == nil) != (err == nil) || err != nil && c.err.Error() != err.Error()
	c.err, c.filled = err, c.filled || err == nil
	select {
	case <-c.settled:
	default:
		close(c.settled)
	}
	handlers := c.handlers
	c.mu.Unlock()

	for _, handler := range handlers {
		if changed && handler.State != nil {
			handler.State()
		}
	}
	return changed
}

// A Horizon tells whether a cache has seen every write that was finished when
// the horizon was made, such as the last ones of another leader. Until then,
// decisions that depend on those writes must ask the server.
type Horizon struct {
	cache   *Cache
	version string
}

// Passed reports whether the cache is known to have caught up. Any event on
// the resource proves it, so this is false for long only while nothing happens.
func (h *Horizon) Passed() bool {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	order, known := compareVersions(h.cache.seen, h.version)
	return known && order >= 0
}
