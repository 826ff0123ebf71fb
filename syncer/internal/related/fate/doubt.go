package fate

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Doubts says which uses may be missing from the records of some primaries.
type Doubts struct {
	// Unknown is set if a source's copy has vanished, has no record, or is another agent's.
	Unknown bool
	// unrecorded is set if a copy has no record, whether it has a source or not.
	unrecorded bool
	// unsettled holds the uses of each primary that has had no complete pass.
	unsettled [][]record.Use
}

// Cover reports whether a primary may use an entry without recording it.
func (d Doubts) Cover(entry string) bool {
	return d.Unknown || d.unrecorded || slices.ContainsFunc(d.unsettled, func(uses []record.Use) bool {
		return !slices.ContainsFunc(uses, func(use record.Use) bool { return use.Entry == entry })
	})
}

// A Tally is what [Doubts] are drawn from.
type Tally struct {
	Keeper  record.Keeper
	Copies  record.Index
	Sources []*object.Object
	// Settled is as in [Census].
	Settled func(source object.Key) bool
}

// Doubts returns those about one tenant or, if it is given no name, about all.
func (t Tally) Doubts(tenant string) (d Doubts) {
	concerns := func(source object.Key) bool { return tenant == "" || source.Tenant == tenant }
	d.unrecorded = slices.ContainsFunc(t.Keeper.Unrecorded(t.Copies), func(copied *object.Object) bool {
		link, ours := t.Keeper.Ours(copied)
		return ours && concerns(link.Source)
	})
	for _, source := range t.Sources {
		if !concerns(source.Key) || !record.HoldsOn(source, record.Primary).Has(record.Primary) {
			continue
		}
		switch copied, rec, err := t.Keeper.CopyOf(source, t.Copies, nowhere); {
		case copied == nil && t.Keeper.Elsewhere(source) != "": // Its teardown may have yet to begin.
			d.Unknown = true
		case copied == nil && err == nil:
			d.Unknown = d.Unknown || !source.Terminating() && source.Annotation(record.PlacedAnnotation) != record.NeverPlaced
		case rec.Source == nil:
			d.Unknown = true
		case !t.Settled(source.Key):
			d.unsettled = append(d.unsettled, rec.Uses)
		}
	}
	return d
}

func nowhere() (object.Key, error) { return object.Key{}, nil }
