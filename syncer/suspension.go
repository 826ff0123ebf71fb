package syncer

import (
	"maps"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// An annotation on any one definition suspends a tenant for all, so that a new definition is no way around it.

const bySuspended = "suspended"

func suspendedBy(def *definition) []string { return record.Suspended(def.Annotations) }

// suspension returns nil for a tenant that is not suspended.
func (d *directory) suspension(tenant string) *failure.Waiting {
	suspending := typed[definition](d.definitionEvents.GetIndexer().ByIndex(bySuspended, tenant))
	if len(suspending) == 0 {
		return nil
	}
	reason := ""
	for _, def := range suspending { // They come in any order, and the tenant is to read the same each time.
		reason = max(reason, def.Annotations[record.SuspensionPrefix+tenant])
	}
	return decide.Suspension(reason)
}

func (d *directory) suspended() []string {
	return slices.Sorted(slices.Values(d.definitionEvents.GetIndexer().ListIndexFuncValues(bySuspended)))
}

// followSuspensions has every child check its objects when one begins or ends.
func (a *agent) followSuspensions() error {
	recheck := func(changed *definition) {
		if len(suspendedBy(changed)) == 0 {
			return
		}
		for _, status := range a.supervisor.Statuses() {
			if status.Child != nil && status.Child.syncs {
				status.Child.dispatcher.Recheck()
			}
		}
	}
	_, err := a.directory.definitionEvents.AddEventHandler(onChange(recheck, func(before, after *definition) bool {
		return !maps.Equal(before.Annotations, after.Annotations)
	}))
	return err
}
