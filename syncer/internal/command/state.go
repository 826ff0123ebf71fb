package command

import (
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A state is how a source or a copy stands, for people.
type state string

const (
	stateSynced    state = "synced"
	statePending   state = "pending"
	stateFailing   state = "failing"
	stateWaiting   state = "waiting"
	stateDeleting  state = "deleting"
	statePaused    state = "paused"
	stateMissing   state = "missing"
	stateSuspended state = "suspended"
	stateOrphaned  state = "orphaned"
	stateRetained  state = "retained"
	stateUnseen    state = "unseen"
)

var states = []state{
	stateSynced, statePending, stateFailing, stateWaiting, stateDeleting, statePaused, stateMissing, stateSuspended,
	stateOrphaned, stateRetained, stateUnseen,
}

const unfinishedAdoption = "its adoption has not finished; run syncvisor adopt again"

// verdicts holds what only the agent knows of one definition's sources.
type verdicts struct {
	failing, waiting map[object.Key]string
	// suspended has the reason by tenant.
	suspended map[string]string
	// stopped says why no child syncs, or is empty.
	stopped string
}

// suspensions returns the reason for each tenant that is suspended.
func suspensions(all []*definition) map[string]string {
	reasons := map[string]string{}
	for _, def := range all {
		for _, tenant := range record.Suspended(def.Annotations) {
			reasons[tenant] = max(reasons[tenant], def.Annotations[record.SuspensionPrefix+tenant])
		}
	}
	return reasons
}

// verdicts asks the leader only if the status does not name every object that fails or waits.
func (a *agent) verdicts(command *cobra.Command, def *definition, all []*definition) verdicts {
	v := verdicts{failing: map[object.Key]string{}, waiting: map[object.Key]string{}, suspended: suspensions(all)}
	if !meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionSyncing) {
		v.stopped = "the definition does not sync; see syncvisor status " + def.Name
	}
	full, counts := def.DeepCopy(), ptr.Deref(def.Status.Objects, v1alpha1.ObjectCounts{})
	if int(counts.Failing) > len(def.Status.Failures) || int(counts.Waiting) > len(def.Status.Waiting) {
		defer begin(command, "Asking the agent about "+def.Name, 0).stop()
		if err := a.listAll(command.Context(), full); err != nil {
			command.PrintErrf("Only the ten objects that have failed or waited longest are shown as such: %v.\n", err)
			full = def
		}
	}
	for _, o := range full.Status.Failures {
		v.failing[object.Key{Tenant: o.Cluster, Namespace: o.Namespace, Name: o.Name}] = o.Message
	}
	for _, o := range full.Status.Waiting {
		if o.Resource == "" {
			v.waiting[object.Key{Tenant: o.Cluster, Namespace: o.Namespace, Name: o.Name}] = o.Message
		}
	}
	return v
}

// judge returns a pair's state and its cause. The state is empty for a source that the definition does not take.
func (v verdicts) judge(found inventory, p pair) (_ state, cause string) {
	source, copied := p.source.Object, p.copied.Object
	if source == nil {
		return judgeAlone(p)
	}
	held := record.HoldsOn(source, record.Primary).Has(record.Primary)
	hadCopy := source.Annotation(record.PlacedAnnotation) == object.Digest(source.UID)
	reason, suspended := v.suspended[p.key.Tenant]
	switch {
	case v.failing[p.key] != "":
		return stateFailing, v.failing[p.key]
	case copied == nil && !held && v.waiting[p.key] == "" && !found.mayTake(source):
		return "", ""
	case copied != nil && copied.Annotation(record.RetainedAnnotation) != "" && (suspended || source.Terminating()):
		return judgeAlone(p)
	case suspended:
		return stateSuspended, decide.Suspension(reason).For
	case source.Terminating():
		return stateDeleting, v.waiting[p.key]
	case copied != nil && copied.Annotation(adoption.Annotation) != "":
		return statePaused, unfinishedAdoption
	case record.Paused(copied):
		return statePaused, "the copy has the annotation " + record.PausedAnnotation
	case v.waiting[p.key] != "":
		return stateWaiting, v.waiting[p.key]
	case copied == nil && found.plan.HoldMissing && hadCopy:
		return stateMissing, decide.CopyMissing
	case copied == nil, v.stopped != "" && p.copied.Record.Edition != record.EditionOf(source):
		return statePending, v.stopped
	default:
		return stateSynced, ""
	}
}

// judgeAlone goes by the copy.
func judgeAlone(p pair) (_ state, cause string) {
	switch retained := p.copied.Annotation(record.RetainedAnnotation); {
	case p.copied.Terminating():
		return stateDeleting, "the copy has the finalizers " + strings.Join(p.copied.Finalizers(), ", ")
	case p.copied.Annotation(adoption.Annotation) != "":
		return statePaused, unfinishedAdoption
	case retained != "":
		return stateRetained, "it has been kept since " + retained
	case p.unseen:
		return stateUnseen, "its source's place is out of sight"
	default:
		return stateOrphaned, "its source is gone"
	}
}

// mayTake is false where only the labels of a namespace could tell.
func (i inventory) mayTake(source *object.Object) bool {
	p := i.plan
	return p.Sync && !source.Terminating() && p.NamespaceFilter == nil && p.ResourceFilter.Matches(source.Labels())
}
