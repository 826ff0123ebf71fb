package engine

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

type objectState int

const (
	stateSynced objectState = iota
	statePaused
	stateFailing
)

// A ledger holds the outcome of the last pass over each source of a shard.
type ledger struct {
	mu       sync.Mutex
	settled  map[kube.Key]objectState
	failing  map[kube.Key]*failure
	startErr error
	// unvisited holds the sources of the first list that have had no pass. It is nil before that list.
	unvisited map[kube.Key]struct{}
}

type failure struct {
	since metav1.Time
	cause string
	told  string // what the tenant has been told
}

// note reports whether a failure's cause is new.
func (l *ledger) note(key kube.Key, state objectState, cause string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled == nil {
		l.settled, l.failing = map[kube.Key]objectState{}, map[kube.Key]*failure{}
	}
	if state != stateFailing {
		delete(l.failing, key)
		l.settled[key] = state
		return false
	}
	delete(l.settled, key)
	if l.failing[key] == nil {
		l.failing[key] = &failure{since: metav1.Now().Rfc3339Copy()}
	}
	changed := l.failing[key].cause != cause
	l.failing[key].cause = cause
	return changed
}

// tell reports whether the explanation of a noted failure is news to the tenant.
func (l *ledger) tell(key kube.Key, explanation string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := l.failing[key].told != explanation
	l.failing[key].told = explanation
	return changed
}

func (l *ledger) expect(sources []*kube.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unvisited = map[kube.Key]struct{}{}
	for _, source := range sources {
		l.unvisited[source.Key] = struct{}{}
	}
}

func (l *ledger) visit(key kube.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.unvisited, key)
}

// swept reports whether every source of the first list has had a pass. Before that, the counts are too low.
func (l *ledger) swept() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unvisited != nil && len(l.unvisited) == 0
}

func (l *ledger) forget(key kube.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.settled, key)
	delete(l.failing, key)
}

func (l *ledger) knows(key kube.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, settled := l.settled[key]
	return settled || l.failing[key] != nil
}

func (l *ledger) noteStartFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.startErr = err
}

func (l *ledger) summary() (synced, paused int, failures []v1alpha1.ObjectFailure, startErr error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, f := range l.failing {
		failures = append(failures, v1alpha1.ObjectFailure{Cluster: key.Cluster, Namespace: key.Namespace, Name: key.Name, Since: f.since, Message: f.cause})
	}
	for _, state := range l.settled {
		if state == statePaused {
			paused++
		}
	}
	return len(l.settled) - paused, paused, failures, l.startErr
}
