package supervisor

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// State says what a key's child is doing.
type State string

const (
	// Idle means that there is no child: none is valid yet, or this replica is a standby.
	Idle State = "Idle"
	// Running means that the child's Run has been called and has not returned.
	Running State = "Running"
	// Draining means that the child has been asked to stop.
	Draining State = "Draining"
	// Stuck means that the child was cancelled long ago and has not returned.
	Stuck State = "Stuck"
	// Restarting means that the child ended unasked, and a new one is due.
	Restarting State = "Restarting"
	// Suspended means that there is no child because [Options.Suspended] says so.
	Suspended State = "Suspended"
	// Finalizing means that the child is closed and the definition is being deleted. It needs a [Finalizer].
	Finalizing State = "Finalizing"
)

// Status is a snapshot of one key.
type Status[C Child] struct {
	// UID and Generation identify the revision that was validated last.
	UID        types.UID
	Generation int64
	// ValidateErr is why that revision is invalid.
	ValidateErr error
	// PrepareErr is why that revision, though valid, could not be warmed or prepared.
	PrepareErr error
	// FallbackErr is why the last valid revision then failed too. A child that runs could not be started again.
	FallbackErr error

	State State
	// Since is when State last changed.
	Since time.Time
	// Child is set in the states Running, Draining and Stuck.
	Child C
	// ChildGeneration is the latest generation that Child stands for.
	ChildGeneration int64
	// RunErr is why the last child ended unasked. It is set in the state Restarting.
	RunErr error
	// CleanupErr is why the finalizer is still there. It is set in the state Finalizing.
	CleanupErr error
	// Stopping is set once the supervisor's context has ended.
	Stopping bool
}

// EventType says what happened to a key. Its Status may differ after an event of any type.
type EventType string

const (
	// Changed is the type of the events that have no other.
	Changed EventType = "Changed"
	// Rejected means that a revision failed before the drain. It is sent once per revision.
	Rejected EventType = "Rejected"
	// Started means that a child began, with no predecessor or after a crash.
	Started EventType = "Started"
	// Replaced means that a child began in place of one that was drained.
	Replaced EventType = "Replaced"
	// Drained means that a child returned when asked.
	Drained EventType = "Drained"
	// Crashed means that a child returned or panicked unasked.
	Crashed EventType = "Crashed"
	// Forgotten is a key's last event: the definition is gone and its child closed.
	Forgotten EventType = "Forgotten"
)

// Event is something that happened to a key.
type Event struct {
	Type EventType
	// Duration is how long the drain took, for Drained.
	Duration time.Duration
	// Err is the cause, for Rejected and Crashed.
	Err error
}
