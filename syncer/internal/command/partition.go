package command

import (
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

// Agents may split a definition's tenants. A command reaches all plain clusters, and the shards of one slice.

// outsidePartition is why a command that goes by a partition's slice must not take a workspace for gone.
const outsidePartition = "its workspace may be on a shard outside the partition; " +
	"set --apiexportendpointslice-ref to a slice that has no partition, and keep --agent-name"

// reportsOn reports whether the agent is among those that a definition's status names.
func (i *installation) reportsOn(def *definition) bool {
	return slices.Contains(split.Identities(&def.Status), i.identity())
}

// runByOthers reports whether a definition's status names agents, and not this one.
func (i *installation) runByOthers(def *definition) bool {
	return def.Status.Agent != "" && !i.reportsOn(def)
}

func (a *agent) partition() string {
	if a.kcp == nil {
		return ""
	}
	reach, _ := a.kcp.Reach()
	return reach.Partition
}

func (a *agent) roster(def *definition) split.Roster {
	self := split.Agent{Identity: a.identity()}
	self.Workspaces, self.Partition = a.kcp != nil, a.partition()
	return split.Roster{Self: self, Entries: def.Status.Agents}
}

// ofOtherPartition reports whether a copy is for a workspace that only another agent can see.
func (a *agent) ofOtherPartition(found inventory, tenant string, owner record.Owner) bool {
	_, inSight := a.workspaces[tenant]
	return !inSight && !object.IsCluster(tenant) && found.roster.OfOtherPartition(owner)
}
