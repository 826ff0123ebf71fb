package controller

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A family is what the children of one supervisor share.
type family struct {
	name          string
	manager       manager.Manager
	pool          *pool
	clientOptions client.Options
	drainTimeout  time.Duration
	recheck       func(key client.ObjectKey)

	// mu guards the map. Each entry is made and ended on the goroutine of its key.
	mu       sync.Mutex
	lineages map[client.ObjectKey]*lineage
}

// lineageOf returns a definition's lineage. A namesake gets a new one.
func (f *family) lineageOf(definition client.Object) *lineage {
	key := client.ObjectKeyFromObject(definition)
	f.mu.Lock()
	known := f.lineages[key]
	f.mu.Unlock()
	if known != nil && known.uid == definition.GetUID() {
		return known
	}
	f.forget(key)

	l := &lineage{key: key, uid: definition.GetUID(), name: path.Join(f.name, key.Namespace, key.Name), owed: backlog{}}
	l.ctx, l.end = context.WithCancel(context.Background())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lineages[key] = l
	return l
}

// forget frees what is left of a definition whose children are closed.
func (f *family) forget(key client.ObjectKey) {
	f.mu.Lock()
	l := f.lineages[key]
	delete(f.lineages, key)
	f.mu.Unlock()
	if l == nil {
		return
	}
	l.end()
	if l.hasRun() {
		series.dropAll(l.name)
	}
}

func (f *family) forgetAll() {
	f.mu.Lock()
	keys := slices.Collect(maps.Keys(f.lineages))
	f.mu.Unlock()
	for _, key := range keys {
		f.forget(key)
	}
}

// A lineage is the succession of one definition's children. It carries keys from each to the next.
type lineage struct {
	key  client.ObjectKey
	uid  types.UID
	name string // of its controllers
	// ctx ends when the definition is gone.
	ctx context.Context
	end context.CancelFunc

	mu   sync.Mutex
	ran  bool
	heir *child  // the child that ran last, until it is closed
	owed backlog // the keys that came while there was no heir
}

// crown makes a child the heir, and gives it the keys that are owed.
func (l *lineage) crown(c *child) {
	l.mu.Lock()
	owed := l.owed
	l.ran, l.heir, l.owed = true, c, backlog{}
	l.mu.Unlock()
	for request, entry := range owed {
		c.queue.put(request, entry)
	}
}

// leave takes a child out of the succession.
func (l *lineage) leave(c *child) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heir == c {
		l.heir = nil
	}
}

// pass gives a key to the heir, or keeps it for the next one.
func (l *lineage) pass(request reconcile.Request, entry entry) {
	l.mu.Lock()
	heir := l.heir
	if heir == nil {
		l.owed.add(request, entry)
	}
	l.mu.Unlock()
	if heir != nil {
		heir.queue.put(request, entry)
	}
}

func (l *lineage) currentHeir() *child {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.heir
}

func (l *lineage) hasRun() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ran
}
