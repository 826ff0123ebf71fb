package merge

import (
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// freeRepairs is how many repairs in a row pass before they count as a fight.
	freeRepairs  = 5
	firstPause   = time.Second
	longestPause = 5 * time.Minute
	// truce is how long after its pause a copy must be left alone for the count to start again.
	truce = 30 * time.Second
)

// Repairs slows the repairs of a copy that is edited again and again. Edits of the source are never slowed.
type Repairs struct {
	count  int
	fields []string
	until  time.Time // no repair is made before this
}

// After returns the state that follows one more repair. The change is empty if the copy was made again.
func (r Repairs) After(change object.Change, now time.Time) Repairs {
	next := Repairs{count: 1, until: now}
	if now.Sub(r.until) < truce {
		next.count += r.count
	}
	if excess := next.count - freeRepairs; excess > 0 {
		next.until = now.Add(min(firstPause<<min(excess-1, 16), longestPause))
	}
	for _, operation := range change.Operations {
		path := object.ParsePointer(operation.Path)
		if path[len(path)-1] != record.Annotation || len(change.Operations) == 1 {
			next.fields = append(next.fields, path.String())
		}
	}
	return next
}

// Fight returns a [failure.Fight] while repairs are paused.
func (r Repairs) Fight(now time.Time) error {
	if now.Before(r.until) {
		return &failure.Fight{Fields: r.fields, RetryIn: r.until.Sub(now)}
	}
	return nil
}
