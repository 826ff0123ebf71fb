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

// self returns a report that says only who the agent is.
func (a *agent) self() (self split.Report) {
	self.Identity, self.DefinitionSelector = a.identity(), textOf(a.Selector)
	if a.TenantClusters {
		self.TenantClusters, self.TenantClusterSelector = true, textOf(a.TenantClusterSelector)
	}
	if a.kcp != nil {
		reach, known := a.kcp.Reach()
		self.Workspaces, self.Partition, self.Endpoints, self.PartitionUnknown = true, reach.Partition, reach.URLs, !known
	}
	return self
}

func (a *agent) roster(definition string) (roster split.Roster) {
	if roster.Entries = a.directory.status(definition).Agents; len(roster.Entries) == 0 {
		return roster
	}
	roster.Self = a.self().Agent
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
