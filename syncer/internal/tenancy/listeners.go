package tenancy

import "sync"

// Listeners is for implementing [Tenancy.Subscribe]. Its zero value is ready.
type Listeners struct{ all sync.Map }

// Subscribe implements [Tenancy].
func (l *Listeners) Subscribe(listener func()) (cancel func()) {
	l.all.Store(&listener, listener)
	return func() { l.all.Delete(&listener) }
}

// Notify calls every listener.
func (l *Listeners) Notify() {
	for _, listener := range l.all.Range {
		listener.(func())()
	}
}
