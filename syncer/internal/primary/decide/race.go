package decide

import (
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Sighting is a watch's report that a source has been deleted.
type Sighting struct {
	// Last is the source as it was then.
	Last *object.Object
	At   time.Time
}

// Raced reports whether a source has lost our finalizer to a deletion that was already under way, which an
// API server carries out regardless. heldAt is when this child sent the finalizer, or zero.
//
// This is the only proof of a deletion besides a deletion timestamp.
func (s Sighting) Raced(heldAt time.Time) bool {
	return s.Last != nil && !heldAt.IsZero() && s.At.Sub(heldAt) < Grace &&
		!s.Last.Terminating() && record.HoldsOn(s.Last, record.Primary).Has(record.Primary)
}
