// Package rollout lines up the copies that changed rules would alter, and gives them turns. It is pure.
//
// A line is only memory. After a restart each copy that is still behind finds that out, and joins it again.
package rollout

import (
	"container/list"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// ErrNotItsTurn holds back a write. The copy is as its tenant wants it, so this is no failure.
var ErrNotItsTurn = errors.New("it waits for its turn in the rollout")

// retryAfter is the least time between two turns of a copy whose write fails.
const retryAfter = 10 * time.Second

// Policy is a definition's compiled rollout.
type Policy struct {
	Interval time.Duration
	First    []string
	Halt     v1alpha1.RolloutHalt
}

// A Line is one child's. It is safe for concurrent use.
type Line struct {
	policy Policy

	mu          sync.Mutex // guards the fields below
	first, rest list.List  // of *place, the one that was called longest ago first
	places      map[object.Key]*list.Element
	// next is when the next write may be sent.
	next time.Time
}

type place struct {
	source object.Key
	// called is set from a call until the source asks, and writing from then until its pass ends.
	called, writing bool
	// failure is what came of its last turn, and stands until the next.
	failure  error
	failedAt time.Time
}

// NewLine returns an empty line.
func NewLine(policy Policy) *Line {
	return &Line{policy: policy, places: map[object.Key]*list.Element{}}
}

func (l *Line) queueOf(source object.Key) *list.List {
	names := func(name string) bool { return source.Tenant == name || source.Tenant == object.ClusterPrefix+name }
	if slices.ContainsFunc(l.policy.First, names) {
		return &l.first
	}
	return &l.rest
}

func (l *Line) join(source object.Key) *place {
	if l.places[source] == nil {
		l.places[source] = l.queueOf(source).PushBack(&place{source: source})
	}
	return l.places[source].Value.(*place)
}

// Stall counts a source as pending whose rules fail, so that it has no write to ask for.
func (l *Line) Stall(source object.Key, err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.join(source)
	p.failure, p.failedAt = err, now
}

// Ask returns nil if a source's copy may be written now.
// Otherwise it returns the failure of its last turn, or [ErrNotItsTurn].
func (l *Line) Ask(source object.Key, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.join(source)
	p.called, p.writing = false, p.called && !now.Before(l.next)
	switch {
	case p.writing:
		l.next = now.Add(l.policy.Interval)
		return nil
	case p.failure != nil:
		return p.failure
	default:
		return ErrNotItsTurn
	}
}

// Report takes what has come of a write for which a source has asked, whether or not it was given its turn.
func (l *Line) Report(source object.Key, err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places[source] == nil {
		return
	}
	p := l.places[source].Value.(*place)
	switch {
	case !p.writing:
	case err == nil: // A write can be slow, so the interval counts from its end.
		l.next = now.Add(l.policy.Interval)
		l.remove(source)
	case failure.IsFleeting(err): // Nothing was written, so the turn is not used up.
		p.called, l.next = true, now
	default:
		p.failure, p.failedAt = err, now
	}
	p.writing = false
}

// Leave takes a source out of the line, if it is there.
func (l *Line) Leave(source object.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(source)
}

func (l *Line) remove(source object.Key) {
	if element := l.places[source]; element != nil {
		l.queueOf(source).Remove(element)
		delete(l.places, source)
	}
}

// Call returns the sources that are to ask now. One that does not ask in time holds up no other.
// firstAreWell is consulted before any but the first tenants get a turn.
func (l *Line) Call(now time.Time, firstAreWell func() bool) (called []object.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := &l.first
	switch {
	case len(l.places) == 0, now.Before(l.next), l.policy.Halt == v1alpha1.HaltNow:
		return nil
	case l.first.Len() > 0:
	case l.policy.Halt == v1alpha1.HaltAfterFirst, !firstAreWell():
		return nil
	default:
		queue = &l.rest
	}
	for range queue.Len() {
		p := queue.Front().Value.(*place)
		queue.MoveToBack(queue.Front())
		if p.writing || now.Sub(p.failedAt) < retryAfter {
			continue
		}
		p.called, called = true, append(called, p.source)
		if l.policy.Interval > 0 {
			break
		}
	}
	return called
}

// Progress counts the copies in a line.
type Progress struct {
	// Of the pending ones, First are the first tenants', and Failed have had a turn that failed.
	Pending, First, Failed int32
}

// Progress returns the counts of now.
func (l *Line) Progress() (counts Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for source, element := range l.places {
		counts.Pending++
		if l.queueOf(source) == &l.first {
			counts.First++
		}
		if element.Value.(*place).failure != nil {
			counts.Failed++
		}
	}
	return counts
}

// Sources returns those that are in the line.
func (l *Line) Sources() []object.Key {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.places))
}
