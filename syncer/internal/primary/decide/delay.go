package decide

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Delay is what an object waits for, in words for the provider. The zero value means that it does not wait.
type Delay struct {
	For   string
	Since time.Time
}

// Unfinished is an order that has no copy yet, or a deletion that we still hold up. The zero value is neither.
type Unfinished struct {
	Deleting bool
	Since    time.Time
}

// Deletion returns what is unfinished of a source that its tenant has deleted.
func Deletion(source *object.Object) Unfinished {
	if !record.HoldsOn(source, record.Primary).Has(record.Primary) {
		return Unfinished{}
	}
	return Unfinished{Deleting: true, Since: source.DeletedAt()}
}

func (f *Facts) unfinished() Unfinished {
	switch {
	case f.Source == nil, f.Raced, f.OfFormerScope():
	case f.Deleted() && f.Memory.Removed != VersionOf(f.Source):
		return Deletion(f.Source)
	case !f.Deleted() && f.Selected && f.Copy == nil && (f.took(Locate) || !f.HeldBefore) && !f.missing():
		return Unfinished{Since: f.Source.CreatedAt()}
	}
	return Unfinished{}
}

func (f *Facts) delay() Delay {
	deletion := f.unfinished()
	switch {
	case !deletion.Deleting && f.took(Hold) && f.Copy != nil && f.Copy.Terminating():
		return Delay{"its copy takes no edits, since " + teardown(f.Copy), f.Copy.DeletedAt()}
	case !deletion.Deleting && f.hasOwnCopy() && f.elsewhere() != "":
		return Delay{fmt.Sprintf("another region has taken it over, so the copy %s is left behind", f.Copy.Key), f.Now}
	case !deletion.Deleting:
		return Delay{}
	case f.Copy == nil && f.elsewhere() != "":
		return Delay{"its deletion waits for the agent " + f.elsewhere() + " in another region", deletion.Since}
	case f.Copy == nil && f.mayBeAnothers():
		return Delay{"it is outside the filter, so its deletion waits for the region that has its copy", deletion.Since}
	case f.Copy == nil:
		return Delay{"its deletion waits in case a copy is still on its way", deletion.Since}
	case record.Paused(f.Copy):
		return Delay{fmt.Sprintf("its deletion waits, since the copy %s is paused", f.Copy.Key), deletion.Since}
	default:
		return Delay{"its deletion waits, since " + teardown(f.Copy), deletion.Since}
	}
}

func teardown(copied *object.Object) string {
	text := fmt.Sprintf("the copy %s is being deleted", copied.Key)
	if finalizers := copied.Finalizers(); len(finalizers) > 0 {
		slices.Sort(finalizers)
		text += " and has the finalizers " + strings.Join(finalizers, ", ")
	}
	return text
}
