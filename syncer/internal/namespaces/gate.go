// Package namespaces removes the namespaces that the agent has made, once they are empty.
package namespaces

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// admissionLag is how long a server may still let objects into a namespace that has been deleted.
const admissionLag = 3 * time.Second

// A Gate keeps the removal of a namespace and the creation of a copy in it apart, for all of an agent's children.
// Its zero value is ready.
type Gate struct {
	mu sync.Mutex
	// wanted has the namespace of each source that is about to get a copy.
	wanted map[applicant]string
	// doors has the namespaces that are being looked into, or have just been deleted.
	doors    map[string]*door
	children map[*Ticket]Child
}

// A Child is what the gate asks of each. Neither function may block.
type Child struct {
	// Vacated is told when a namespace may have become empty.
	Vacated func(namespace string)
	// Misses reports whether a source of a tenant has lost its copy, or might have for all that the child can see.
	Misses func(tenant string) bool
}

type applicant struct {
	child  *Ticket
	source object.Key
}

type door struct{ approached, shut bool }

// A Ticket is one child's use of the gate.
type Ticket struct{ gate *Gate }

// Enter returns a child's ticket.
func (g *Gate) Enter(child Child) *Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wanted == nil {
		g.wanted, g.doors, g.children = map[applicant]string{}, map[string]*door{}, map[*Ticket]Child{}
	}
	t := &Ticket{g}
	g.children[t] = child
	return t
}

// Leave gives up all that a child wants.
func (t *Ticket) Leave() {
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.children, t)
	for who := range g.wanted {
		if who.child == t {
			delete(g.wanted, who)
		}
	}
}

// Want keeps a namespace for a source until it wants another, or with "" none. It fails while that is being deleted.
func (t *Ticket) Want(source object.Key, namespace string) error {
	g, who := t.gate, applicant{t, source}
	g.mu.Lock()
	defer g.mu.Unlock()
	if former := g.wanted[who]; former != "" && former != namespace {
		delete(g.wanted, who)
		g.tell(former)
	}
	if namespace == "" {
		return nil
	}
	g.wanted[who] = namespace
	if d := g.doors[namespace]; d != nil {
		if d.approached = true; d.shut {
			return failure.Later(time.Second)
		}
	}
	return nil
}

// Vacated tells every child that a copy has left a namespace.
func (t *Ticket) Vacated(namespace string) {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	t.gate.tell(namespace)
}

func (g *Gate) tell(namespace string) {
	for _, child := range g.children {
		child.Vacated(namespace)
	}
}

// missed reports whether a copy may have to be restored into one of a tenant's namespaces.
func (g *Gate) missed(tenant string) bool {
	g.mu.Lock()
	children := slices.Collect(maps.Values(g.children))
	g.mu.Unlock()
	return slices.ContainsFunc(children, func(child Child) bool { return child.Misses(tenant) })
}

// removeIf calls remove if a namespace is found empty, and no source has wanted it since before the look.
func (g *Gate) removeIf(namespace string, isEmpty func() bool, remove func()) {
	d := g.open(namespace)
	if d == nil {
		return
	}
	forget := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.doors, namespace)
	}
	if !isEmpty() || !g.shut(d) {
		forget()
		return
	}
	remove()
	time.AfterFunc(admissionLag, forget)
}

func (g *Gate) open(namespace string) *door {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, wanted := range g.wanted {
		if wanted == namespace {
			return nil
		}
	}
	if g.doors[namespace] != nil {
		return nil
	}
	g.doors[namespace] = &door{}
	return g.doors[namespace]
}

func (g *Gate) shut(d *door) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	d.shut = !d.approached
	return d.shut
}
