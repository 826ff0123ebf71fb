package related

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Crowds holds the sets of one endpoint that primaries follow. A set is tended by a task of its own, which
// looks only at the members that have changed, and wakes the primaries only if their summary changes.
// Nothing here has to survive: the next leader's primaries follow their sets again.
type Crowds struct {
	// wake queues the task of a set, which is given by its tenant and, as the name, its identity.
	wake func(set object.Key)

	mu       sync.Mutex
	bySet    map[object.Key]*crowd
	bySource map[object.Key][]*crowd
}

// NewCrowds takes a function that has [Pass.Tend] called soon. It must not block.
func NewCrowds(wake func(set object.Key)) *Crowds {
	return &Crowds{wake: wake, bySet: map[object.Key]*crowd{}, bySource: map[object.Key][]*crowd{}}
}

// A crowd is one set in memory.
type crowd struct {
	key    object.Key
	header record.Use
	stops  []func()
	// tending is held while the members are written. It guards the roll.
	tending sync.Mutex
	roll

	mu        sync.Mutex // guards the fields below
	selection *plan.Selection
	followers map[object.Key]func()
	// rescan asks for a look at every member. originals and places hold the names that have changed on either side.
	rescan            bool
	originals, places sets.Set[string]
	// watched holds the names of the copies that matter.
	watched sets.Set[string]
	// summary is nil until every member has had a look.
	summary *summary
}

func (c *Crowds) get(tenant, set string) *crowd {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySet[object.Key{Tenant: tenant, Name: set}]
}

// follow makes a source a follower of a set, and returns the set's summary.
func (c *Crowds) follow(v *view.View, source object.Key, header record.Use, selection *plan.Selection) *summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := object.Key{Tenant: source.Tenant, Name: header.Set}
	set := c.bySet[key]
	if set == nil {
		set = c.open(v, key, header, selection)
		c.bySet[key] = set
	}
	if !slices.Contains(c.bySource[source], set) {
		c.bySource[source] = append(c.bySource[source], set)
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	set.followers[source] = v.Waker()
	if set.selection.Inputs != selection.Inputs {
		set.selection, set.rescan, set.summary = selection, true, nil
	}
	if set.rescan {
		c.wake(key)
	}
	return set.summary
}

func (c *Crowds) open(v *view.View, key object.Key, header record.Use, selection *plan.Selection) *crowd {
	set := &crowd{
		key: key, header: header, roll: newRoll(), selection: selection, followers: map[object.Key]func(){}, rescan: true,
		originals: sets.New[string](), places: sets.New[string](), watched: sets.New[string](),
	}
	watch := func(side object.Side, changed sets.Set[string], matters func(*object.Object) bool) {
		ref := header.On(side)
		stop := v.Follow(side.Resource(ref.GroupVersionResource()), ref.Namespace, func(obj *object.Object) {
			set.mu.Lock()
			defer set.mu.Unlock()
			if matters(obj) {
				changed.Insert(obj.Name)
				c.wake(key)
			}
		})
		set.stops = append(set.stops, stop)
	}
	watch(header.Origin, set.originals, func(original *object.Object) bool {
		_, strayed := set.strayed.Load(original.Name)
		return strayed || selection.Matches(original.Labels())
	})
	watch(header.Origin.Opposite(), set.places, func(copied *object.Object) bool { return set.watched.Has(copied.Name) })
	return set
}

// Keep ends a source's following of every set but some. It returns once a set that has no follower left is at rest.
func (c *Crowds) Keep(source object.Key, kept func(set string) bool) {
	var deserted []*crowd
	c.mu.Lock()
	c.bySource[source] = slices.DeleteFunc(c.bySource[source], func(set *crowd) bool {
		if kept != nil && kept(set.header.Set) {
			return false
		}
		set.mu.Lock()
		defer set.mu.Unlock()
		delete(set.followers, source)
		if len(set.followers) == 0 {
			delete(c.bySet, set.key)
			deserted = append(deserted, set)
		}
		return true
	})
	if len(c.bySource[source]) == 0 {
		delete(c.bySource, source)
	}
	c.mu.Unlock()
	for _, set := range deserted {
		set.close()
	}
}

// Recheck has every member of every set looked at.
func (c *Crowds) Recheck() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, set := range c.bySet {
		set.mu.Lock()
		set.rescan = true
		set.mu.Unlock()
		c.wake(key)
	}
}

// Close ends every set's watches. No pass may be running.
func (c *Crowds) Close() {
	for _, set := range c.bySet {
		set.close()
	}
}

func (c *crowd) close() {
	c.tending.Lock()
	defer c.tending.Unlock()
	for _, stop := range c.stops {
		stop()
	}
}

// next takes a name off one of the lists of changes. It yields none once the set has been deserted.
func (c *crowd) next(changed sets.Set[string]) (name string, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.followers) == 0 {
		return "", false
	}
	return changed.PopAny()
}

func (c *crowd) add(to sets.Set[string], names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to.Insert(names...)
}

func (c *crowd) unwatch(place string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched.Delete(place)
}

func (c *crowd) peek() *summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.summary
}

// begin returns what a turn of tending works with. witness has no name if the set has been deserted.
func (c *crowd) begin() (witness object.Key, selection *plan.Selection, rescan bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.followers) > 0 {
		witness = slices.MinFunc(slices.Collect(maps.Keys(c.followers)), object.Key.Compare)
	}
	rescan, c.rescan = c.rescan, false
	return witness, c.selection, rescan
}

// publish wakes the followers if the summary is news. One that was made by an outdated selection is dropped.
func (c *crowd) publish(selection *plan.Selection, next *summary) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.selection == selection && !next.equal(c.summary) {
		c.summary = next
		for _, wake := range c.followers {
			wake()
		}
	}
}
