package copier

import "k8s.io/utils/lru"

// A Memo remembers something about a bounded number of unusual objects. It is safe for concurrent use.
type Memo[K comparable, V any] struct{ entries *lru.Cache }

// NewMemo returns an empty memo.
func NewMemo[K comparable, V any]() Memo[K, V] { return Memo[K, V]{lru.New(1 << 14)} }

// Get returns the zero value for what is unknown or has been forgotten.
func (m Memo[K, V]) Get(key K) V {
	stored, _ := m.entries.Get(key)
	value, _ := stored.(V)
	return value
}

// Put may push out the entry that was used longest ago.
func (m Memo[K, V]) Put(key K, value V) { m.entries.Add(key, value) }

// Forget drops an entry.
func (m Memo[K, V]) Forget(key K) { m.entries.Remove(key) }
