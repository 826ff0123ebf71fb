package primary

import (
	"cmp"
	"errors"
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
	mu sync.Mutex
	// states lacks the sources that are ignored. The maps after it hold only the unusual ones.
	states     map[object.Key]decide.State
	failing    map[object.Key]conditions.Failure
	delays     map[object.Key]decide.Delay
	unfinished map[object.Key]decide.Unfinished
	// unvisited holds, by tenant, the sources of the first list that have had no pass. It is nil before that list.
	unvisited map[string]sets.Set[object.Key]
	// inherited says since when an earlier child has had a source failing.
	inherited map[object.Key]metav1.Time
}

// Open takes the sources of the first list, and the failures that are known from before. It must precede any note.
func (l *Ledger) Open(sources []*object.Object, earlier []v1alpha1.ObjectFailure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.states, l.failing = map[object.Key]decide.State{}, map[object.Key]conditions.Failure{}
	l.delays, l.unfinished = map[object.Key]decide.Delay{}, map[object.Key]decide.Unfinished{}
	l.unvisited, l.inherited = map[string]sets.Set[object.Key]{}, map[object.Key]metav1.Time{}
	for _, source := range sources {
		if l.unvisited[source.Tenant] == nil {
			l.unvisited[source.Tenant] = sets.New[object.Key]()
		}
		l.unvisited[source.Tenant].Insert(source.Key)
	}
	for _, o := range earlier {
		l.inherited[object.Key{Tenant: o.Cluster, Namespace: o.Namespace, Name: o.Name}] = o.Since
	}
}

// Expect counts an order or a deletion that has just arrived, and has had no pass.
func (l *Ledger) Expect(key object.Key, unfinished decide.Unfinished) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unfinished != nil {
		put(l.unfinished, key, unfinished)
	}
}

// Note returns a failure's cause if it is new.
func (l *Ledger) Note(key object.Key, outcome decide.Outcome) (newCause string) {
	var causes []string
	for _, err := range outcome.Failures {
		causes = append(causes, err.Error())
	}
	cause := failure.Steady(failure.Shorten(strings.Join(causes, "; "), failure.MessageLimit))

	l.mu.Lock()
	defer l.mu.Unlock()
	if outcome.Visited {
		delete(l.unvisited[key.Tenant], key)
	}
	if len(l.unvisited[key.Tenant]) == 0 {
		delete(l.unvisited, key.Tenant)
	}
	if outcome.State == decide.Undecided {
		put(l.unfinished, key, cmp.Or(outcome.Unfinished, l.unfinished[key]))
		return ""
	}
	before := l.failing[key]
	since := cmp.Or(before.Since, l.inherited[key], metav1.Now().Rfc3339Copy())
	delete(l.inherited, key)
	put(l.unfinished, key, outcome.Unfinished)
	if former, waited := l.delays[key]; waited && former.For == outcome.Delay.For {
		outcome.Delay.Since = former.Since
	}
	put(l.delays, key, outcome.Delay)
	l.states[key] = outcome.State
	if outcome.State == decide.Ignored {
		delete(l.states, key)
	}
	if outcome.State != decide.Failing {
		delete(l.failing, key)
	} else if cause != before.Message {
		noted := conditions.Failure{Gist: failure.Gist(cause), ObjectFailure: v1alpha1.ObjectFailure{
			Cluster: key.Tenant, Namespace: key.Namespace, Name: key.Name, Since: since, Message: cause,
		}}
		if other, found := errors.AsType[*failure.OtherAgent](errors.Join(outcome.Failures...)); found {
			noted.OtherAgent = other.Agent
		}
		l.failing[key] = noted
		return cause
	}
	return ""
}

// put stores no zero value.
func put[V comparable](into map[object.Key]V, key object.Key, value V) {
	into[key] = value
	if value == *new(V) {
		delete(into, key)
	}
}

// Complete reports whether every source of the first list has had a pass. Before that, the counts are too low.
func (l *Ledger) Complete() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unvisited != nil && len(l.unvisited) == 0
}

// CompleteFor is [Ledger.Complete] for one tenant, or with "" for all.
func (l *Ledger) CompleteFor(tenant string) bool {
	if tenant == "" {
		return l.Complete()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unvisited != nil && l.unvisited[tenant] == nil
}

// Fails reports whether any source of a tenant is failing.
func (l *Ledger) Fails(tenant string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.failing {
		if key.Tenant == tenant {
			return true
		}
	}
	return false
}

// Knows reports whether the ledger has anything on a source, which only another pass would clear.
func (l *Ledger) Knows(key object.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, unfinished := l.unfinished[key]
	return unfinished || l.states[key] != "" || l.delays[key].For != ""
}

// Synced reports whether the last pass over a source has done all that the agent can.
func (l *Ledger) Synced(source object.Key) bool { return l.state(source) == decide.Synced }

// state returns "" for a source that is ignored.
func (l *Ledger) state(key object.Key) decide.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.states[key]
}

// AddTo adds the ledger's sources to a child's counts and lists. It reports whether they are complete.
func (l *Ledger) AddTo(health *conditions.Sync) (complete bool) {
	complete = l.Complete()
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, state := range l.states {
		switch _, waits := l.delays[key]; {
		case waits:
		case state == decide.Failing:
			health.Counts.Failing++
			health.Failures = append(health.Failures, l.failing[key])
		case state == decide.Paused:
			health.Counts.Paused++
		case state == decide.Suspended:
			health.Counts.Suspended++
		case state == decide.Missing:
			health.Counts.Missing++
		default:
			health.Counts.Synced++
		}
	}
	for key, delay := range l.delays {
		AddWaiting(health, "", key, delay)
	}
	for _, unfinished := range l.unfinished {
		if unfinished.Deleting {
			health.Deleting.Add(unfinished.Since)
		} else {
			health.Pending.Add(unfinished.Since)
		}
	}
	return complete
}

// AddWaiting counts and lists an object that waits. The resource is empty for a source.
func AddWaiting(health *conditions.Sync, resource string, key object.Key, delay decide.Delay) {
	health.Counts.Waiting++
	health.Waiting = append(health.Waiting, v1alpha1.WaitingObject{
		Cluster: key.Tenant, Resource: resource, Namespace: key.Namespace, Name: key.Name,
		Since: metav1.NewTime(delay.Since).Rfc3339Copy(), Message: failure.Shorten(delay.For, failure.MessageLimit),
	})
}
