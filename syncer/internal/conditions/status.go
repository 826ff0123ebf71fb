package conditions

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// conditionLimit leaves room to list every fault of a definition.
const conditionLimit = 16 << 10

// Facts are what is known of one definition.
type Facts struct {
	Now time.Time
	// Generation is the one that was validated last.
	Generation              int64
	ValidateErr, PrepareErr error
	// FallbackErr is why the last valid generation fails too.
	FallbackErr error
	// Staged is set if the spec has a rollout. Suspended are the agent's suspended tenants.
	Staged    bool
	Suspended []string

	State           supervisor.State
	RunErr          error
	ChildGeneration int64
	// Child is nil unless one has been started and has not returned.
	Child *Child
}

// Derive returns the status that follows from the facts. Equal facts give an equal status.
func Derive(before v1alpha1.PublishedResourceStatus, facts Facts) v1alpha1.PublishedResourceStatus {
	status := *before.DeepCopy()
	status.ObservedGeneration, status.RunningGeneration = facts.Generation, facts.ChildGeneration

	if child := facts.Child; child != nil && (status.ExportIdentity == "" || child.Empty) {
		status.ExportIdentity = cmp.Or(child.Identity, status.ExportIdentity)
	}
	valid, published, syncing := facts.valid(), facts.published(status), facts.syncing()
	conditions := []metav1.Condition{valid, published, syncing, facts.ready(valid, published, syncing)}
	conditions = append(conditions, facts.objectsSynced(status))
	status.Listing, status.SuspendedTenants = facts.answer(status), facts.Suspended
	if condition, present := facts.rolledOut(&status); present {
		conditions = append(conditions, condition)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, condition.Type)
	}
	if valid.Reason == v1alpha1.ReasonInvalidSpec {
		conditions = append(conditions, holds(v1alpha1.ConditionStalled, valid.Reason, valid.Message))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}
	for _, condition := range conditions {
		condition.ObservedGeneration = facts.Generation
		condition.Message = failure.Shorten(failure.Steady(condition.Message), conditionLimit)
		meta.SetStatusCondition(&status.Conditions, condition)
	}

	switch child := facts.Child; {
	case child == nil && facts.State == supervisor.Idle && facts.ValidateErr != nil:
		forgetObjects(&status)
		status.Warnings = nil
	case child != nil:
		status.ResourceSchemaName = cmp.Or(child.Schema, status.ResourceSchemaName)
		status.Warnings = nil
		for _, warning := range slices.Concat(facts.warnings(), child.Warnings, child.Sync.Warnings) {
			status.Warnings = append(status.Warnings, failure.Shorten(failure.Steady(warning), failure.MessageLimit))
		}
		if !child.Syncs {
			forgetObjects(&status)
		} else if child.Sync.Counted { // Until then the last counts are the better guess.
			child.Sync.describe(&status)
		}
		status.Bindings = cmp.Or(child.Sync.Bindings, status.Bindings)
	}
	return status
}

func forgetObjects(status *v1alpha1.PublishedResourceStatus) {
	status.Objects, status.Failures, status.Waiting, status.Bindings, status.Rollout = nil, nil, nil, nil, nil
}

// Deselected returns the status of a definition that its agent no longer runs. What was published stays so.
func Deselected(before v1alpha1.PublishedResourceStatus, generation int64) v1alpha1.PublishedResourceStatus {
	status := *before.DeepCopy()
	message := fmt.Sprintf("The definition has left the selector of the agent %s, and no other has taken it up. "+
		"Existing copies stay as they are.", before.Agent)
	for _, condition := range []metav1.Condition{
		fails(v1alpha1.ConditionSyncing, v1alpha1.ReasonNotSelected, message),
		fails(v1alpha1.ConditionReady, v1alpha1.ReasonNotSelected, message),
		objectsUnknown(v1alpha1.ReasonNotSelected, message),
	} {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	forgetObjects(&status)
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionRolledOut)
	status.SuspendedTenants = nil
	status.Agent, status.RunningGeneration, status.Warnings, status.Listing = "", 0, nil, nil
	return status
}

// stopped reports whether no child is about to start.
func (f Facts) stopped() bool { return cmp.Or(f.ValidateErr, f.PrepareErr) != nil }

func (f Facts) warnings() []string {
	if f.FallbackErr == nil {
		return nil
	}
	return []string{fmt.Sprintf("Generation %d runs on, but could not be started again, "+
		"so sync stops at the next restart or change of leader: %v", f.ChildGeneration, f.FallbackErr)}
}

func holds(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func fails(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

func objectsUnknown(reason, message string) metav1.Condition {
	const kind = v1alpha1.ConditionObjectsSynced
	return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}

func failsWith(kind string, err error, fallbackReason string) metav1.Condition {
	return fails(kind, ReasonOf(err, fallbackReason), err.Error())
}

func (f Facts) valid() metav1.Condition {
	if f.ValidateErr == nil {
		return holds(v1alpha1.ConditionValid, v1alpha1.ReasonValid, "The definition is valid.")
	}
	condition := failsWith(v1alpha1.ConditionValid, f.ValidateErr, v1alpha1.ReasonCheckFailed)
	if condition.Reason == v1alpha1.ReasonCheckFailed {
		condition.Status = metav1.ConditionUnknown
	}
	return condition
}

// blocksSync reports whether an error from preparing belongs to Syncing rather than to Published.
func blocksSync(err error) bool { return ReasonOf(err, "") == v1alpha1.ReasonWatchFailed }

func (f Facts) published(before v1alpha1.PublishedResourceStatus) metav1.Condition {
	const kind = v1alpha1.ConditionPublished
	earlier := meta.FindStatusCondition(before.Conditions, kind)
	switch {
	case f.Child != nil && f.Child.Identity != "" && f.Child.Identity != before.ExportIdentity:
		return fails(kind, v1alpha1.ReasonExportIdentityChanged, IdentityChange(before.ExportIdentity, f.Child.Identity))
	case f.PrepareErr != nil && !blocksSync(f.PrepareErr):
		return failsWith(kind, f.PrepareErr, v1alpha1.ReasonChildFailed)
	case f.Child != nil && f.Child.PublishErr != nil:
		return failsWith(kind, f.Child.PublishErr, v1alpha1.ReasonChildFailed)
	case f.Child != nil && !f.Child.Publishes:
		return holds(kind, v1alpha1.ReasonDisabled, "This agent does not write the APIExport.")
	case f.Child != nil && f.Child.Schema != "":
		return holds(kind, v1alpha1.ReasonPublished, fmt.Sprintf("Tenants are offered %s.", f.Child.Schema))
	case earlier != nil && earlier.Status == metav1.ConditionTrue:
		return *earlier // Nothing is ever taken out of the export.
	case f.ValidateErr != nil && f.Child == nil:
		return fails(kind, v1alpha1.ReasonNotRunning, "There is no valid definition to publish.")
	default:
		return fails(kind, v1alpha1.ReasonStarting, "The schema is being published.")
	}
}

// IdentityChange explains what it means that the export has another identity than the copies were made for.
func IdentityChange(from, to string) string {
	return fmt.Sprintf("The APIExport's identity has changed from %s to %s, so tenants' objects are out of sight, "+
		"or will be once kcp restarts. Restore its identity Secret, or clear status.exportIdentity to give them up.",
		from, to)
}

func (f Facts) syncing() metav1.Condition {
	const kind = v1alpha1.ConditionSyncing
	switch {
	case f.State == supervisor.Stuck:
		return fails(kind, v1alpha1.ReasonDrainStuck,
			"The old child does not stop, so no new one can start. The liveness check will restart the agent.")
	case f.State == supervisor.Draining:
		return fails(kind, v1alpha1.ReasonReplacing, "The old child is finishing its work.")
	case f.State == supervisor.Restarting:
		return fails(kind, v1alpha1.ReasonChildFailed, fmt.Sprintf("The child is being restarted: %v", f.RunErr))
	case blocksSync(f.PrepareErr):
		return failsWith(kind, f.PrepareErr, "")
	case f.Child == nil && f.stopped():
		return fails(kind, v1alpha1.ReasonNotRunning, "No child is running. Existing copies stay as they are.")
	case f.Child != nil && !f.Child.Syncs:
		return fails(kind, v1alpha1.ReasonDisabled, "Synchronization is switched off.")
	case f.Child != nil && f.Child.Sync.Err != nil:
		return failsWith(kind, f.Child.Sync.Err, v1alpha1.ReasonWatchFailed)
	case f.Child != nil && f.Child.Sync.otherAgent() != "":
		return fails(kind, v1alpha1.ReasonOtherAgent, f.Child.Sync.otherAgent())
	case f.Child == nil || f.Child.Sync.Starting:
		return fails(kind, v1alpha1.ReasonStarting, "The child is starting.")
	case !f.Child.Sync.Serving:
		return holds(kind, v1alpha1.ReasonNoTenants,
			"No endpoint serves the kind yet. That is normal until a tenant binds the export, or joins.")
	default:
		return holds(kind, v1alpha1.ReasonSyncing,
			fmt.Sprintf("Objects are synced by the rules of generation %d.", f.ChildGeneration))
	}
}

// ready repeats the first condition that stands in its way.
func (f Facts) ready(conditions ...metav1.Condition) metav1.Condition {
	for _, condition := range conditions {
		if condition.Status != metav1.ConditionTrue && condition.Reason != v1alpha1.ReasonDisabled {
			return fails(v1alpha1.ConditionReady, condition.Reason, condition.Message)
		}
	}
	if f.ChildGeneration != f.Generation || f.Child.Publishes && f.Child.Schema == "" {
		return fails(v1alpha1.ConditionReady, v1alpha1.ReasonReplacing, "The new child is being prepared.")
	}
	return holds(v1alpha1.ConditionReady, v1alpha1.ReasonReady, "The definition is in force.")
}

// Urgent reports whether two statuses differ in more than counts and messages.
func Urgent(before, after v1alpha1.PublishedResourceStatus) bool {
	return before.ObservedGeneration != after.ObservedGeneration ||
		before.RunningGeneration != after.RunningGeneration ||
		before.ResourceSchemaName != after.ResourceSchemaName || before.ExportIdentity != after.ExportIdentity ||
		after.Listing != nil && !equality.Semantic.DeepEqual(before.Listing, after.Listing) ||
		!slices.Equal(before.SuspendedTenants, after.SuspendedTenants) || !sameVerdicts(before.Conditions, after.Conditions)
}

func sameVerdicts(before, after []metav1.Condition) bool {
	return slices.EqualFunc(before, after, func(a, b metav1.Condition) bool {
		return a.Status == b.Status && a.Reason == b.Reason
	})
}
