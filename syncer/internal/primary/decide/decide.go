// Package decide holds every decision of a pass over a source, as pure functions.
//
// A pass asks [Next] for a step, takes it, adds what came of it to the facts,
// and asks again until it is told [Done]. [Conclude] then sums the pass up.
package decide

import (
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Action is a kind of step.
type Action string

// The steps that only gather facts.
const (
	// Locate looks for the copy in the cache.
	Locate Action = "locate"
	// Place runs the naming rules, sees what has that name, and locates again.
	Place Action = "place"
	// Search asks the server for the copy, and locates again.
	Search Action = "search"
	// Inherit gets the record of a copy that has none.
	Inherit Action = "inherit"
	// Confirm asks the tenant's server whether the source is as the cache has it: whole, current, or gone.
	Confirm Action = "confirm"
)

// The steps that can write.
const (
	// Hold puts the finalizer on the source, and Release takes it off.
	Hold    Action = "hold"
	Release Action = "release"
	// Stamp says on a source that is held already that it is this region's.
	Stamp Action = "stamp"
	// Mark writes the [Facts.SourceMarks].
	Mark Action = "mark"

	Create Action = "create"
	Update Action = "update"
	// Adopt makes the occupant the copy.
	Adopt  Action = "adopt"
	Retain Action = "retain"
	Delete Action = "delete"

	// These move [record.Requests] from the source to the copy, in this order.
	TakeRequests  Action = "take requests"
	SendRequests  Action = "send requests"
	ClearRequests Action = "clear requests"

	CarryStatus    Action = "carry status"
	SyncRelated    Action = "sync related"
	PruneRelated   Action = "prune related"
	ReleaseRelated Action = "release related"
)

// Done ends the pass.
const Done Action = "done"

// A Step is what to do next.
type Step struct {
	Action Action
	// Confirm says to confirm the source before a write of content or status.
	Confirm bool
	// InSync says that the copy has the source's content, for the steps that follow a write to it.
	InSync bool
	// Err is why a pass is done too early, and Wait when to look again.
	Err  error
	Wait time.Duration
}

// Policy is the same for every pass of a child.
type Policy struct {
	Keeper record.Keeper
	// Namespaced is the scope of the sources.
	Namespaced, Retain, AdoptUnlinked bool
	HoldMissing, ForbidOrphaning      bool
	// Requests are the keys of the annotations that the operator consumes.
	Requests []string
}

// Facts are all that a decision may rest on.
type Facts struct {
	Policy
	// Now is when the pass began, so a wait that is over by Now was over before any of its reads.
	Now time.Time

	// Source is nil if the cache has none. Selected is set if it passes the filters.
	Source   *object.Object
	Selected bool
	// HeldBefore is set if the source had the finalizer when the pass began.
	// HeldAt is when this child sent that, if it has.
	HeldBefore bool
	HeldAt     time.Time
	// Raced is set if the source is gone, and Source is its last state. See [Sighting.Raced].
	Raced bool
	// MayBePartial is set while the cache may lack some of the source's fields.
	MayBePartial bool
	// Outrun is set if the last passes have all met a newer version of something.
	Outrun bool
	// Suspension is set while the source's tenant is suspended.
	Suspension *failure.Waiting
	// HasStatus is set if the source has a status that only a copy can have given it.
	// CopyLost is set if this child has seen its copy go.
	HasStatus, CopyLost bool

	// Copy is nil if none has been found. Record is the copy's, and has no Source before the copy is taken over.
	Copy   *object.Object
	Record record.Record
	// Stranger is set if there is no copy, and an object has the source's labels with another agent's name.
	Stranger *object.Object
	// Place is where a new copy goes, and Occupant is what has that name now.
	Place    object.Key
	Occupant *object.Object

	// SourcesCurrent and CopiesCurrent are set once a cache has the last writes of whoever ran before.
	SourcesCurrent, CopiesCurrent bool
	// TakingOver is set while related objects may have users that have recorded nothing yet.
	TakingOver bool
	// Began is when this child began to sync the source's endpoint. Known is set if it has counted the source since.
	Began  time.Time
	Known  bool
	Memory Memory

	// Taken holds the steps of this pass so far, each with its error.
	Taken map[Action]error
	// Obstacle is the first failure that has kept some of the source's content from its copy.
	Obstacle error
}

// Memory is what earlier passes over a source know and no object shows. A restart loses it.
type Memory struct {
	// Unanswered is when a creation or an adoption was last sent whose outcome is unknown.
	Unanswered time.Time
	// Removed is the [VersionOf] the object that we last deleted or released, and RemovedAt is when.
	// The cache keeps that version until its watch reports the removal.
	Removed   string
	RemovedAt time.Time
	// Whole is the [VersionOf] the source that was last confirmed.
	Whole string
	// Vacant is the last [Facts.Vacant].
	Vacant bool
}

// VersionOf identifies one state of one object. It returns "" for nil.
func VersionOf(obj *object.Object) string {
	if obj == nil {
		return ""
	}
	return string(obj.UID) + "@" + obj.Version
}

func (f *Facts) took(actions ...Action) bool {
	return slices.ContainsFunc(actions, func(action Action) bool {
		_, taken := f.Taken[action]
		return taken
	})
}

// Next returns the next step of a pass. No step but [Done] comes twice.
func Next(f *Facts) Step {
	switch {
	case f.Source == nil: // Absence is not deletion, so a copy stays.
		return Step{Action: Done}
	case f.OfFormerScope():
		return Step{Action: Done}
	case f.Suspension != nil && !f.Raced && (f.Selected || f.Deleted()):
		return f.unlessHalted(f.suspended)
	case f.Deleted():
		return f.unlessHalted(f.finalize)
	case !f.Selected:
		return f.unlessHalted(f.skip)
	}
	step := f.unlessHalted(f.sync)
	if (step.Action == CarryStatus || step.Action == Done) && f.needsMarks() {
		return Step{Action: Mark}
	}
	return step
}

// Vacant reports whether the source is known to have no copy, so that a search of the whole cluster would find none.
// That needs a cache which has all earlier writes, and no creation that could still arrive.
func (f *Facts) Vacant() bool {
	done := func(action Action) bool { return f.took(action) && f.Taken[action] == nil }
	lastArrival := f.Began.Add(Grace) // of a creation that whoever ran before had under way
	switch {
	case f.Copy != nil, !f.Selected, !f.CopiesCurrent:
		return false
	case !f.Memory.Unanswered.IsZero(), failure.IsStale(f.Taken[Create]): // A creation may have been stored.
		return false
	case f.Memory.Vacant: // An earlier pass has proved it.
		return true
	case !f.HeldBefore && done(Hold) && done(Locate): // No copy is made before the finalizer, which is new.
		return true
	case done(Search) && f.Now.After(lastArrival): // The server has said so.
		return true
	default: // We have deleted the copy and seen it go, and nobody else can have been making another.
		return f.CopyLost && f.Memory.Removed != "" && (f.Memory.RemovedAt.After(lastArrival) || !f.HeldAt.IsZero())
	}
}

// Deleted reports whether there is proof that the source has been deleted.
func (f *Facts) Deleted() bool { return f.Raced || f.Source.Terminating() }

// OfFormerScope reports whether the source was stored before the kind changed its scope. It is then left alone.
func (f *Facts) OfFormerScope() bool { return (f.Source.Namespace != "") != f.Namespaced }

// unlessHalted ends the pass after a failure, except that a refused write does not keep status and credentials back.
// Nor does one that is overtaken again and again.
func (f *Facts) unlessHalted(next func() Step) Step {
	for action, err := range f.Taken {
		tolerated := slices.Contains([]Action{
			Inherit, Create, Update, Mark, CarryStatus, TakeRequests, SendRequests, ClearRequests,
		}, action)
		if err != nil && (!tolerated || failure.IsStale(err) && (action != Update || !f.Outrun)) {
			return Step{Action: Done}
		}
	}
	return next()
}
