package split

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Roster is one agent's view of those that run a definition.
type Roster struct {
	Self Agent
	// Entries is status.agents. It need not have Self yet.
	Entries []v1alpha1.AgentStatus
	// Cluster returns the labels of a tenant's TenantCluster in the agent's namespace. It may be nil.
	Cluster func(tenant string) (_ labels.Set, registered bool)
}

// Identities returns those of the agents that run a definition.
func Identities(status *v1alpha1.PublishedResourceStatus) (all []string) {
	if len(status.Agents) == 0 && status.Agent != "" {
		return []string{status.Agent}
	}
	for _, entry := range status.Agents {
		all = append(all, entry.Name)
	}
	return all
}

// SameAgents reports whether two lists differ at most in their reports.
func SameAgents(a, b []v1alpha1.AgentStatus) bool {
	return slices.EqualFunc(a, b, func(x, y v1alpha1.AgentStatus) bool { return agentOf(x) == agentOf(y) })
}

func (r Roster) anyPeer(holds func(peer Agent) bool) bool {
	return slices.ContainsFunc(r.Entries, func(entry v1alpha1.AgentStatus) bool {
		return entry.Name != r.Self.Identity && holds(agentOf(entry))
	})
}

// Shared reports whether any other agent runs the definition.
func (r Roster) Shared() bool { return r.anyPeer(func(Agent) bool { return true }) }

// Splits is like Shared, but holds also while the others' entries are missing.
func (r Roster) Splits() bool { return r.Self.Partial() || r.Shared() }

// HasPeer reports whether one of them has an --agent-name.
func (r Roster) HasPeer(name string) bool {
	return r.anyPeer(func(peer Agent) bool { return peer.Name() == name })
}

func (r Roster) selects(agent Agent, tenant string) bool {
	if r.Cluster == nil || !agent.TenantClusters || agent.namespace() != r.Self.namespace() {
		return false
	}
	set, registered := r.Cluster(tenant)
	return registered && matches(agent.TenantClusterSelector, set)
}

// HandsOver reports whether the agent of a name is a peer that has given up a plain cluster, or never had it.
func (r Roster) HandsOver(name, tenant string) bool {
	return r.anyPeer(func(peer Agent) bool {
		return peer.Name() == name && peer.namespace() == r.Self.namespace() && !r.selects(peer, tenant)
	})
}

// Anothers reports whether a peer answers for a copy that has no source in our sight. Exactly one agent does: the one
// that selects its cluster, or else the one that wrote it last, or else the first that serves tenants of its sort.
func (r Roster) Anothers(tenant string, owner record.Owner) bool {
	wrote := func(agent Agent) bool { return owner.Agent == record.AgentDigest(agent.Identity) }
	serves := func(agent Agent) bool {
		if object.IsCluster(tenant) {
			return agent.TenantClusters && agent.namespace() == r.Self.namespace()
		}
		return agent.Workspaces
	}
	switch {
	case !r.Shared(), r.selects(r.Self, tenant):
		return false
	case r.anyPeer(func(peer Agent) bool { return r.selects(peer, tenant) }):
		return true
	case owner.Agent == "", wrote(r.Self) && serves(r.Self): // A copy without a record is known by our own name.
		return false
	}
	return r.anyPeer(func(peer Agent) bool {
		return serves(peer) && (wrote(peer) || !serves(r.Self) || peer.Identity < r.Self.Identity)
	})
}

// MayBeAnothers is [Roster.Anothers] for what cannot be undone. It holds also while the others' entries are missing.
func (r Roster) MayBeAnothers(tenant string, owner record.Owner) bool {
	wrote := owner.Agent == record.AgentDigest(r.Self.Identity)
	return r.Anothers(tenant, owner) || r.Self.Partial() && !wrote && !r.selects(r.Self, tenant)
}

// OfOtherPartition reports whether a copy was last written by a peer whose shards are out of our sight.
func (r Roster) OfOtherPartition(owner record.Owner) bool {
	return r.anyPeer(func(peer Agent) bool {
		return owner.Agent == record.AgentDigest(peer.Identity) && peer.Workspaces && !r.Self.hasWorkspacesOf(peer)
	})
}

// PeerBehind reports whether another agent runs an earlier generation of the definition.
func (r Roster) PeerBehind(generation int64) bool {
	return slices.ContainsFunc(r.Entries, func(entry v1alpha1.AgentStatus) bool {
		return entry.Name != r.Self.Identity && entry.RunningGeneration < generation
	})
}

// AwaitedPeer returns an agent whose first tenants have yet to vouch for the rules of a generation, or "".
func (r Roster) AwaitedPeer(generation int64) string {
	for _, entry := range r.Entries {
		if entry.Name != r.Self.Identity && (entry.RunningGeneration < generation || !entry.FirstTenantsDone) {
			return entry.Name
		}
	}
	return ""
}
