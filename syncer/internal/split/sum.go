package split

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// sum depends on nothing that agents could disagree on, so whichever writes it leaves the others nothing to correct.
func sum(before Status, entries []v1alpha1.AgentStatus) Status {
	whole := Status{
		Agent: entries[0].Name, Agents: entries, RunningGeneration: entries[0].RunningGeneration,
		SuspendedTenants: slices.Clone(entries[0].SuspendedTenants), Warnings: sumWarnings(entries),
		ExportIdentity: before.ExportIdentity, LastValid: before.LastValid, Listing: before.Listing,
		ResourceSchemaName: before.ResourceSchemaName,
	}
	for _, entry := range entries {
		whole.ObservedGeneration = max(whole.ObservedGeneration, entry.ObservedGeneration)
		whole.RunningGeneration = min(whole.RunningGeneration, entry.RunningGeneration)
		whole.SuspendedTenants = slices.DeleteFunc(whole.SuspendedTenants, func(tenant string) bool {
			return !slices.Contains(entry.SuspendedTenants, tenant)
		})
		addCounts(&whole, entry)
	}
	slices.SortStableFunc(whole.Failures, func(a, b v1alpha1.ObjectFailure) int { return a.Since.Compare(b.Since.Time) })
	slices.SortStableFunc(whole.Waiting, func(a, b v1alpha1.WaitingObject) int { return a.Since.Compare(b.Since.Time) })
	whole.Failures = whole.Failures[:min(len(whole.Failures), conditions.Shown)]
	whole.Waiting = whole.Waiting[:min(len(whole.Waiting), conditions.Shown)]

	whole.Conditions = slices.Clone(before.Conditions)
	for _, kind := range []string{
		v1alpha1.ConditionValid, v1alpha1.ConditionPublished, v1alpha1.ConditionSyncing, v1alpha1.ConditionReady,
		v1alpha1.ConditionObjectsSynced, v1alpha1.ConditionRolledOut, v1alpha1.ConditionStalled,
	} {
		if condition, present := sumCondition(kind, entries, whole.ObservedGeneration); present {
			meta.SetStatusCondition(&whole.Conditions, condition)
		} else {
			meta.RemoveStatusCondition(&whole.Conditions, kind)
		}
	}
	return whole
}

func addCounts(whole *Status, entry v1alpha1.AgentStatus) {
	whole.Failures, whole.Waiting = append(whole.Failures, entry.Failures...), append(whole.Waiting, entry.Waiting...)
	if entry.Objects != nil {
		total := conditions.Sync{Counts: *cmp.Or(whole.Objects, &v1alpha1.ObjectCounts{})}
		total.Absorb(conditions.Sync{Counts: *entry.Objects})
		whole.Objects = &total.Counts
	}
	if entry.Bindings != nil {
		total := tenancy.Bindings{Bindings: *cmp.Or(whole.Bindings, &v1alpha1.Bindings{})}
		total.Add(tenancy.Bindings{Bindings: *entry.Bindings})
		whole.Bindings = &total.Bindings
	}
	if entry.Rollout != nil {
		whole.Rollout = cmp.Or(whole.Rollout, &v1alpha1.RolloutStatus{})
		whole.Rollout.Pending += entry.Rollout.Pending
		whole.Rollout.Updated += entry.Rollout.Updated
	}
}

// sumCondition returns the gravest of the reports on a generation. It names the agent unless all say the same.
func sumCondition(kind string, entries []v1alpha1.AgentStatus, generation int64) (_ metav1.Condition, present bool) {
	var gravest *metav1.Condition
	var agent, behind string
	agreed := true
	for _, entry := range entries {
		switch c := meta.FindStatusCondition(entry.Conditions, kind); {
		case entry.ObservedGeneration < generation:
			behind = cmp.Or(behind, entry.Name)
		case c == nil:
		default:
			agreed = agreed && (gravest == nil || gravest.Message == c.Message)
			if gravest == nil || gravity(c) > gravity(gravest) {
				gravest, agent = c, entry.Name
			}
		}
	}
	if gravest == nil {
		return metav1.Condition{}, false
	}
	condition := *gravest
	awaitsAll := kind == v1alpha1.ConditionReady || kind == v1alpha1.ConditionRolledOut
	switch {
	case behind != "" && awaitsAll && condition.Status == metav1.ConditionTrue:
		condition.Status, condition.Reason = metav1.ConditionFalse, v1alpha1.ReasonAgentBehind
		condition.LastTransitionTime = metav1.Time{}
		condition.Message = fmt.Sprintf("The agent %s has not reported on generation %d. "+
			"Check that it runs or, if it is gone for good, remove its entry from status.agents.", behind, generation)
	case !agreed && gravity(gravest) > fine:
		condition.Message = agent + ": " + condition.Message
	}
	return condition, true
}

const (
	idle = iota
	fine
	unknown
	passing
	broken
)

func gravity(c *metav1.Condition) int {
	switch {
	case c.Reason == v1alpha1.ReasonDisabled, c.Reason == v1alpha1.ReasonNoTenants:
		return idle
	case c.Status == metav1.ConditionTrue:
		return fine
	case c.Status == metav1.ConditionUnknown:
		return unknown
	case c.Reason == v1alpha1.ReasonStarting, c.Reason == v1alpha1.ReasonReplacing,
		c.Reason == v1alpha1.ReasonRollingOut:
		return passing
	default:
		return broken
	}
}

// sumWarnings gives once what all agents say, and otherwise names the agent.
func sumWarnings(entries []v1alpha1.AgentStatus) (warnings []string) {
	for i, entry := range entries {
		for _, warning := range entry.Warnings {
			common := !slices.ContainsFunc(entries, func(e v1alpha1.AgentStatus) bool {
				return !slices.Contains(e.Warnings, warning)
			})
			switch {
			case common && i == 0:
				warnings = append(warnings, warning)
			case !common && !strings.HasPrefix(warning, conditions.UnknownFirstTenant): // Another agent has that tenant.
				warnings = append(warnings, entry.Name+": "+warning)
			}
		}
		for _, other := range entries[:i] {
			if why := overlap(other, entry); why != "" {
				warnings = append(warnings, fmt.Sprintf("The agents %s and %s %s", other.Name, entry.Name, why))
			}
		}
	}
	return warnings
}

// overlap says how two agents serve the same tenants, or returns "".
func overlap(a, b v1alpha1.AgentStatus) string {
	if agentOf(a).overlaps(agentOf(b)) {
		return "serve some of the same tenants. Give each a slice with a Partition of its own, " +
			"and a --tenant-cluster-selector."
	}
	if shared := sets.List(sets.New(a.Endpoints...).Intersection(sets.New(b.Endpoints...))); len(shared) > 0 {
		return "both serve " + strings.Join(shared, " and ") + ". Let only one Partition select each shard, " +
			"and then clear status.endpoints of both slices, since kcp never takes a shard with tenants out."
	}
	return ""
}
