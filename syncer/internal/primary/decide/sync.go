package decide

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// sync decides for a living source.
func (f *Facts) sync() Step {
	switch {
	case f.elsewhere() != "" && !f.took(Locate):
		return Step{Action: Locate}
	case f.elsewhere() != "" && f.Copy == nil:
		return f.refuseSecondCopy()
	case !f.took(Hold): // The finalizer always comes before the copy.
		return Step{Action: Hold}
	case !f.took(Locate):
		return Step{Action: Locate}
	case f.took(Create, Adopt, Update), f.Taken[Inherit] != nil, record.Paused(f.Copy):
		return f.carryBack()
	case f.Copy == nil:
		return f.admit()
	case f.Record.Source == nil && !f.took(Inherit):
		return Step{Action: Inherit}
	case f.mayHideAnEdit():
		return Step{Action: Confirm}
	default:
		return f.write(Update)
	}
}

// mayHideAnEdit reports whether the source has been edited, perhaps in nothing but a field that the cache lacks.
func (f *Facts) mayHideAnEdit() bool {
	edited := f.Record.Edition != record.EditionOf(f.Source)
	return f.MayBePartial && edited && !f.Fresh() && f.Memory.Whole != VersionOf(f.Source)
}

// Unedited reports whether the source is as it was at the last write to its copy, as far as the record says.
func (f *Facts) Unedited() bool {
	return f.Record.Edition == "" || f.Record.Edition == record.EditionOf(f.Source)
}

// Fresh reports whether the pass has had the source from its server, in answer to the finalizer or to a read.
func (f *Facts) Fresh() bool { return !f.HeldBefore || f.took(Confirm) }

// admit decides whether a source gets a copy, and which.
func (f *Facts) admit() Step {
	if err := f.misnamed(); err != nil {
		return Step{Action: Done, Err: err}
	}
	if !f.took(Place) {
		return Step{Action: Place}
	}
	if why := f.refusal(); why != "" {
		return Step{Action: Done, Err: &failure.Taken{Key: f.Place, Why: why}}
	}
	switch {
	case f.missing():
		return Step{Action: Done}
	// A copy may exist under a name from earlier rules, and the cache may not show it yet.
	case (f.HeldBefore || !f.CopiesCurrent) && !f.took(Search) && !f.Vacant():
		return Step{Action: Search}
	case f.Occupant != nil:
		return f.write(Adopt)
	default:
		return f.write(Create)
	}
}

// refusal says why the occupant cannot become the copy, or "".
func (f *Facts) refusal() string {
	if f.Occupant == nil {
		return ""
	}
	switch link := f.Keeper.Whose(f.Occupant); {
	case link.Standing == record.OtherInstallation && link.Source == f.Source.Key:
		return "is the copy of a namesake that another installation serves"
	case link.Record.Source != nil:
		return fmt.Sprintf("is the copy of the %s %s", link.Record.Source.Resource, link.Record.Source.Key())
	case link.Standing != record.Unlinked:
		return "is linked to another source, or was made by another agent"
	case f.Occupant.Terminating():
		return "is being deleted"
	case !f.AdoptUnlinked:
		return "is not linked to any source; run with --adopt-unlinked to take it over"
	}
	return ""
}

func (f *Facts) write(action Action) Step {
	return Step{Action: action, Confirm: !f.Fresh() && (!f.SourcesCurrent || f.MayBePartial)}
}

// carryBack keeps status and related objects flowing, also for a copy that is paused or refuses its update.
func (f *Facts) carryBack() Step {
	if f.Copy == nil {
		return Step{Action: Done}
	}
	switch inSync := f.inSync(); {
	case inSync && !f.took(CarryStatus) && f.nextForRequests() != "": // A request follows the edit that it came with.
		return Step{Action: f.nextForRequests()}
	case !f.took(CarryStatus):
		return Step{Action: CarryStatus, InSync: inSync, Confirm: !f.Fresh() && f.MayBePartial}
	case !f.took(SyncRelated) && (f.Record.Source != nil || record.Paused(f.Copy)):
		return Step{Action: SyncRelated, InSync: inSync && f.Taken[CarryStatus] == nil}
	default:
		return Step{Action: Done}
	}
}

// inSync reports whether the pass has found or put the source's content on its copy.
func (f *Facts) inSync() bool {
	err := cmp.Or(f.Taken[Create], f.Taken[Update], f.Taken[Adopt])
	// A fight holds back only repairs, never the source's edits.
	written := f.took(Create, Adopt, Update) && (err == nil || errors.As(err, new(*failure.Fight)))
	return written && f.Copy != nil && !f.Copy.Terminating()
}

// skip leaves the copy of a source that is outside the filter as it is, except
// that the related objects of an entry which has left the definition are released.
func (f *Facts) skip() Step {
	switch {
	case !f.took(Locate):
		return Step{Action: Locate}
	case f.Copy == nil:
		return f.handOver()
	case f.needsStamp():
		return Step{Action: Stamp}
	case !f.took(PruneRelated):
		return Step{Action: PruneRelated}
	case f.hasOwnCopy() && f.Keeper.Region.Filtered && f.elsewhere() == "":
		return Step{Action: Done, Err: errOutsideFilter}
	default:
		return Step{Action: Done}
	}
}

// Goal returns what a write makes of the copy's record and marks. The rest of the goal is the rules'.
func (f *Facts) Goal(action Action, tenantPath string) merge.Goal {
	goal := merge.Goal{Record: f.Record, Adopt: action == Adopt, Edition: record.EditionOf(f.Source)}
	goal.Record.Owner = f.Keeper.In(f.Source.Tenant).For(f.Source).Owner
	goal.Record.Source = new(f.Keeper.Source(f.Source.Key))
	goal.Marks = record.MarksFor(f.Source.Key, f.Keeper.Agent, tenantPath)
	return goal
}
