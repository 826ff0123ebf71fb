package split

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

// Status is that of a definition.
type Status = v1alpha1.PublishedResourceStatus

// Own returns a status as it would be if one agent had the definition to itself.
func Own(whole Status, identity string) Status {
	if len(whole.Agents) == 0 {
		return whole
	}
	var e v1alpha1.AgentStatus
	if i := indexOf(whole.Agents, identity); i >= 0 {
		e = whole.Agents[i]
	}
	own := Status{
		Agent: identity, ExportIdentity: whole.ExportIdentity, LastValid: whole.LastValid,
		ObservedGeneration: e.ObservedGeneration, RunningGeneration: e.RunningGeneration,
		ResourceSchemaName: e.ResourceSchemaName, Conditions: e.Conditions, Objects: e.Objects, Failures: e.Failures,
		Waiting: e.Waiting, Rollout: e.Rollout, SuspendedTenants: e.SuspendedTenants, Bindings: e.Bindings,
		Warnings: e.Warnings,
	}
	if !asksAnother(whole.Listing, identity) {
		own.Listing = whole.Listing
	}
	return own
}

func indexOf(entries []v1alpha1.AgentStatus, identity string) int {
	return slices.IndexFunc(entries, func(entry v1alpha1.AgentStatus) bool { return entry.Name == identity })
}

// asksAnother is false once a page has been filled in, since anyone may then remove it for its age.
func asksAnother(listing *v1alpha1.Listing, identity string) bool {
	return listing != nil && listing.AnsweredAt == nil && listing.Agent != "" && listing.Agent != identity
}

// A Report is what one agent has to say of a definition.
type Report struct {
	Agent
	// Status has been derived from [Own].
	Status           Status
	Endpoints        []string
	FirstTenantsDone bool
	// PartitionUnknown is set until the agent has read its slice.
	PartitionUnknown bool
	// Follows is set if the agent takes its schema from status.resourceSchemaName.
	Follows bool
	// Evicts removes the entries of the agents that this one replaces. If they still run, they will be back.
	Evicts bool
}

// Into returns the whole status of a definition with some labels, with the report in it.
// It has no entries if the agent is alone and leaves no tenant out.
func (r Report) Into(whole Status, definition labels.Set) Status {
	if i := indexOf(whole.Agents, r.Identity); r.PartitionUnknown && i >= 0 {
		r.Partition = whole.Agents[i].Serves.Partition
	}
	entries := slices.DeleteFunc(slices.Clone(whole.Agents), func(other v1alpha1.AgentStatus) bool {
		replaced := r.Evicts && !r.PartitionUnknown && r.replaces(agentOf(other))
		return other.Name == r.Identity || replaced || !matches(other.Serves.DefinitionSelector, definition)
	})
	own := r.Status
	if len(entries) == 0 && !r.Partial() {
		return own
	}
	entries = append(entries, v1alpha1.AgentStatus{
		Name: r.Identity, Serves: r.AgentScope, Endpoints: r.Endpoints, FirstTenantsDone: r.FirstTenantsDone,
		ObservedGeneration: own.ObservedGeneration, RunningGeneration: own.RunningGeneration,
		ResourceSchemaName: own.ResourceSchemaName, Conditions: own.Conditions, Objects: own.Objects,
		Failures: own.Failures, Waiting: own.Waiting, Rollout: own.Rollout, SuspendedTenants: own.SuspendedTenants,
		Bindings: own.Bindings, Warnings: own.Warnings,
	})
	slices.SortFunc(entries, func(a, b v1alpha1.AgentStatus) int { return strings.Compare(a.Name, b.Name) })
	if !r.Follows && own.ResourceSchemaName != Own(whole, r.Identity).ResourceSchemaName { // It has just published it.
		whole.ResourceSchemaName = own.ResourceSchemaName
	}
	whole.ExportIdentity, whole.LastValid = own.ExportIdentity, own.LastValid
	if !asksAnother(whole.Listing, r.Identity) {
		whole.Listing = own.Listing
	}
	return sum(whole, entries)
}

// Without returns a status without an agent's entry. It reports false if no other agent has one.
func Without(whole Status, identity string) (_ Status, othersRemain bool) {
	own := func(entry v1alpha1.AgentStatus) bool { return entry.Name == identity }
	others := slices.DeleteFunc(slices.Clone(whole.Agents), own)
	if len(others) == 0 {
		whole.Agents = nil
		return whole, false
	}
	return sum(whole, others), true
}
