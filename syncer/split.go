package syncer

import (
	"time"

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
	if self.Follows = !a.enabled(PartSchemas); !a.enabled(PartSync) {
		return self
	}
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
	roster.Self, roster.Entries = a.self().Agent, a.directory.status(definition).Agents
	if a.clusters != nil {
		roster.Cluster = a.clusters.LabelsOf
	}
	return roster
}

// peerPatience is how long an agent may take to report a schema that it has published.
const peerPatience = 10 * time.Second

// yieldsTo reports whether another of the definition's agents may have moved on to a revision.
func (c *child) yieldsTo(revision string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.displacedBy != revision {
		c.displacedBy, c.displacedAt = revision, time.Now()
	}
	return time.Since(c.displacedAt) < peerPatience ||
		c.agent.directory.status(c.definition.Name).ResourceSchemaName == revision
}

// withoutEntries warns a provider whose CRD would prune status.agents.
func (a *agent) withoutEntries() []string {
	if !a.self().Partial() || a.directory.hasStatusField("agents") {
		return nil
	}
	return []string{"The installed PublishedResource CRD has no status.agents, so agents that split the tenants " +
		"overwrite each other's status. Apply this release's CRD."}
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
