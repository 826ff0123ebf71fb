package related

import "sync"

// Locks has a mutex for each key that is in use, so that no tenant ever waits for another's. Its zero value is ready.
type Locks struct {
	mu   sync.Mutex // guards held and its counts
	held map[string]*lock
}

type lock struct {
	sync.Mutex
	users int
}

// Lock blocks until the key is free.
func (l *Locks) Lock(key string) (unlock func()) {
	l.mu.Lock()
	if l.held == nil {
		l.held = map[string]*lock{}
	}
	if l.held[key] == nil {
		l.held[key] = &lock{}
	}
	one := l.held[key]
	one.users++
	l.mu.Unlock()

	one.Lock()
	return func() {
		one.Unlock()
		l.mu.Lock()
		defer l.mu.Unlock()
		one.users--
		if one.users == 0 {
			delete(l.held, key)
		}
	}
}
