package syncer

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

// This file tells package split who this agent is, and the children who the others are.

func (a *agent) identity() string { return a.Namespace + "/" + a.Name }

func textOf(selector labels.Selector) string {
	if selector == nil {
		return ""
	}
	return selector.String()
}

// self lacks the partition until the slice has been read.
func (a *agent) self() (self split.Agent, partitionKnown bool) {
	self.Identity, self.DefinitionSelector = a.identity(), textOf(a.Selector)
	if self.TenantClusters = a.TenantClusters; a.TenantClusters {
		self.TenantClusterSelector = textOf(a.TenantClusterSelector)
	}
	if a.kcp == nil {
		return self, true
	}
	self.Workspaces = true
	self.Partition, partitionKnown = a.kcp.Partition()
	return self, partitionKnown
}

func (a *agent) roster(definition string) (roster split.Roster) {
	if roster.Entries = a.directory.status(definition).Agents; len(roster.Entries) == 0 {
		return roster
	}
	roster.Self, _ = a.self()
	if a.clusters != nil {
		roster.Cluster = a.clusters.LabelsOf
	}
	return roster
}

// followAgents tells a child when the agents of its definition have changed.
func (a *agent) followAgents() error {
	tell := func(changed *definition) {
		for key, status := range a.supervisor.Statuses() {
			if key.Name == changed.Name && status.Child != nil && status.Child.syncs {
				status.Child.dispatcher.AgentsChanged()
			}
		}
	}
	_, err := a.directory.definitionEvents.AddEventHandler(onChange(tell, func(before, after *definition) bool {
		return !split.SameAgents(before.Status.Agents, after.Status.Agents)
	}))
	return err
}
