package conditions

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

// UnknownFirstTenant starts the warning about a first tenant that an agent does not have.
const UnknownFirstTenant = "spec.rollout.firstTenants["

// Rollout is how far a child's rules have got.
type Rollout struct {
	rollout.Progress
	Halt v1alpha1.RolloutHalt
	// Unwell says why the first tenants keep the others waiting, although none of their copies is pending.
	Unwell string
	// FirstDone is set if none of the agent's own first tenants keeps anyone waiting.
	FirstDone bool
}

// rolledOut also sets the status's counts. It returns false if the definition has no rollout.
func (f Facts) rolledOut(status *v1alpha1.PublishedResourceStatus) (_ metav1.Condition, present bool) {
	const kind = v1alpha1.ConditionRolledOut
	unknown := metav1.Condition{
		Type: kind, Status: metav1.ConditionUnknown,
		Reason: v1alpha1.ReasonStarting, Message: "Not every object has been checked against this generation.",
	}
	running := f.Child != nil && f.Child.Sync.Rollout != nil
	switch {
	case !running && !f.Staged:
		status.Rollout = nil
		return unknown, false
	case !running || !f.Child.Sync.Counted:
		return unknown, true
	}

	sync, r := f.Child.Sync, f.Child.Sync.Rollout
	status.Rollout = &v1alpha1.RolloutStatus{Pending: r.Pending, Updated: max(0, sync.Counts.Synced-r.Pending+r.Failed)}
	progress := fmt.Sprintf("Copies that are pending: %d.", r.Pending)
	if r.Failed > 0 {
		progress += fmt.Sprintf(" Of these, %d fail; see status.failures.", r.Failed)
	}
	switch {
	case r.Pending == 0 && (f.ChildGeneration != f.Generation || sync.Err != nil):
		return unknown, true
	case r.Pending == 0:
		return holds(kind, v1alpha1.ReasonRolledOut, "No copy waits for its turn."), true
	case r.Halt == v1alpha1.HaltNow, r.Halt == v1alpha1.HaltAfterFirst && r.First == 0:
		return fails(kind, v1alpha1.ReasonHalted, progress+" Remove spec.rollout.halt to go on."), true
	case r.Unwell != "":
		return fails(kind, v1alpha1.ReasonFirstTenants, progress+" The first tenants hold up the rest: "+r.Unwell+"."), true
	default:
		return fails(kind, v1alpha1.ReasonRollingOut, progress), true
	}
}
