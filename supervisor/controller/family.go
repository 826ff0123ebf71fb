package controller

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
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

	l := &lineage{key: key, uid: definition.GetUID(), name: path.Join(f.name, key.Namespace, key.Name), kept: backlog{}}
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
	if l.ran.Load() {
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
