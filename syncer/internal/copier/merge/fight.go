package merge

import (
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	// freeRepairs is how many unexplained writes in a row pass before they count as a fight.
	freeRepairs  = 5
	firstPause   = time.Second
	longestPause = 5 * time.Minute
	// truce is how long after its pause an object must be left alone for the count to start again.
	truce = 30 * time.Second
)

// An Attempt is a write that is about to be made.
type Attempt struct {
	// Cause stands for all outside edits that could call for the write, and for nothing that we write.
	Cause object.Hash
	// Repair is set if the write is known to bring nothing new, whatever its cause.
	Repair bool
	// Change is empty for a creation.
	Change object.Change
}

// A Streak slows the writes to one object that no outside edit explains. Others are never slowed.
type Streak struct {
	cause  object.Hash
	count  int
	fields []string
	until  time.Time // no unexplained write is made before this
}

func (s Streak) explains(attempt Attempt) bool { return !attempt.Repair && attempt.Cause != s.cause }

// Refuses returns a [failure.Fight] if a write has to wait.
func (s Streak) Refuses(attempt Attempt, now time.Time) error {
	if s.explains(attempt) {
		return nil
	}
	return s.Fight(now)
}

// After returns the streak that follows a write.
func (s Streak) After(attempt Attempt, now time.Time) Streak {
	if s.explains(attempt) {
		s.cause = attempt.Cause
		return s
	}
	next := Streak{cause: attempt.Cause, count: 1, until: now}
	if now.Sub(s.until) < truce {
		next.count += s.count
	}
	if excess := next.count - freeRepairs; excess > 0 {
		next.until = now.Add(min(firstPause<<min(excess-1, 16), longestPause))
	}
	for _, operation := range attempt.Change.Operations {
		if !isRecord(operation) || len(attempt.Change.Operations) == 1 {
			next.fields = append(next.fields, object.ParsePointer(operation.Path).String())
		}
	}
	return next
}

var recordPointer = object.Pointer("/metadata/annotations", record.Annotation)

func isRecord(operation object.Operation) bool { return operation.Path == recordPointer }

// Fight returns a [failure.Fight] while unexplained writes are paused.
func (s Streak) Fight(now time.Time) error {
	if now.Before(s.until) {
		return &failure.Fight{Fields: s.fields, RetryIn: s.until.Sub(now)}
	}
	return nil
}

// Attempt describes the write for a [Streak], given the object that the content comes from.
func (w Write) Attempt(origin *object.Object) Attempt {
	if len(w.Change.Operations) == 1 && isRecord(w.Change.Operations[0]) {
		return Bookkeeping(origin, w.Change)
	}
	cause := record.Essence(origin)
	if origin.Partial { // Only its version shows that its body has changed.
		cause = object.HashOf(origin.Version)
	}
	return Attempt{cause, w.Repair, w.Change}
}

// Bookkeeping describes a write of our own metadata. It is unexplained if it repeats the last, for the same object.
func Bookkeeping(obj *object.Object, change object.Change) Attempt {
	return Attempt{Cause: record.Essence(obj) + object.HashOf(string(object.Encode(change.Operations))), Change: change}
}
