package controller

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A lineage is the succession of one definition's children. It carries keys from each to the next.
type lineage struct {
	key  client.ObjectKey
	uid  types.UID
	name string // of its controllers
	// ctx ends when the definition is gone.
	ctx context.Context
	end context.CancelFunc

	ran atomic.Bool
	// breakages is part of every fingerprint, so raising it has the running child replaced.
	breakages atomic.Int64
	// newest is the child that was prepared last, until it is closed.
	newest atomic.Pointer[child]

	mu      sync.Mutex
	current *child  // the child that ran last, until it is closed
	kept    backlog // the keys that came while there was none
}

// enter makes a child the current one, and gives it the keys that were kept.
func (l *lineage) enter(c *child) {
	l.ran.Store(true)
	l.mu.Lock()
	kept := l.kept
	l.current, l.kept = c, backlog{}
	l.mu.Unlock()
	for request, entry := range kept {
		c.queue.put(request, entry)
	}
}

// leave takes a child out of the succession.
func (l *lineage) leave(c *child) {
	l.newest.CompareAndSwap(c, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == c {
		l.current = nil
	}
}

// pass gives a key to the current child, or keeps it for the next one.
func (l *lineage) pass(request reconcile.Request, entry entry) {
	l.mu.Lock()
	current := l.current
	if current == nil && l.ctx.Err() == nil {
		l.kept.add(request, entry)
	}
	l.mu.Unlock()
	if current != nil {
		current.queue.put(request, entry)
	}
}

func (l *lineage) currentChild() *child {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}
