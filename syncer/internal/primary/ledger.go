package primary

import (
	"cmp"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// A Ledger holds the outcome of the last pass over each source of an endpoint.
type Ledger struct {
	mu      sync.Mutex
	healthy map[object.Key]decide.State // synced, paused or missing
	failing map[object.Key]trouble
	// unvisited holds the sources of the first list that have had no pass. It is nil before that list.
	unvisited sets.Set[object.Key]
}

type trouble struct {
	since metav1.Time
	// cause is for the provider, and explanation for the tenant.
	cause, explanation string
}

// Open takes the sources of the first list. It must come before the first note.
func (l *Ledger) Open(sources []*object.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.healthy, l.failing, l.unvisited = map[object.Key]decide.State{}, map[object.Key]trouble{}, sets.New[object.Key]()
	for _, source := range sources {
		l.unvisited.Insert(source.Key)
	}
}

// Note returns a failure's cause and its explanation, each only if it is new.
func (l *Ledger) Note(key object.Key, outcome decide.Outcome) (newCause, newExplanation string) {
	var causes, explanations []string
	for _, err := range outcome.Failures {
		causes, explanations = append(causes, err.Error()), append(explanations, failure.Explain(err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if outcome.Visited {
		l.unvisited.Delete(key)
	}
	before := l.failing[key]
	switch outcome.State {
	case decide.Undecided:
	case decide.Synced, decide.Paused, decide.Missing:
		delete(l.failing, key)
		l.healthy[key] = outcome.State
	case decide.Ignored:
		delete(l.failing, key)
		delete(l.healthy, key)
	case decide.Failing:
		delete(l.healthy, key)
		after := trouble{
			since:       cmp.Or(before.since, metav1.Now().Rfc3339Copy()),
			cause:       failure.Shorten(strings.Join(causes, "; "), failure.MessageLimit),
			explanation: strings.Join(explanations, "; "),
		}
		l.failing[key] = after
		return ifNew(before.cause, after.cause), ifNew(before.explanation, after.explanation)
	}
	return "", ""
}

func ifNew(before, after string) string {
	if before == after {
		return ""
	}
	return after
}

// Complete reports whether every source of the first list has had a pass. Before that, the counts are too low.
func (l *Ledger) Complete() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unvisited != nil && len(l.unvisited) == 0
}

// Synced reports whether the last pass over a source has left nothing undone.
func (l *Ledger) Synced(source object.Key) bool { return l.state(source) == decide.Synced }

// state returns "" for a source that is not counted.
func (l *Ledger) state(key object.Key) decide.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, failing := l.failing[key]; failing {
		return decide.Failing
	}
	return l.healthy[key]
}

// AddTo adds the ledger's sources to a child's counts and failures. It reports whether they are complete.
func (l *Ledger) AddTo(health *conditions.Sync) (complete bool) {
	complete = l.Complete()
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, t := range l.failing {
		health.Counts.Failing++
		health.Failures = append(health.Failures, v1alpha1.ObjectFailure{
			Cluster: key.Tenant, Namespace: key.Namespace, Name: key.Name, Since: t.since, Message: t.cause,
		})
	}
	for _, state := range l.healthy {
		switch state {
		case decide.Paused:
			health.Counts.Paused++
		case decide.Missing:
			health.Counts.Missing++
		default:
			health.Counts.Synced++
		}
	}
	return complete
}
