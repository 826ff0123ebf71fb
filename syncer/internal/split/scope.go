// Package split lets several agents run one definition, each for some of the tenants. It is pure.
//
// They know of each other only through status.agents. It never decides which sources an agent syncs. It does
// decide who counts a copy that has none, and whether a cluster's CRD with a peer's label may be taken over.
package split

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
)

// An Agent is an entry of status.agents without its report.
type Agent struct {
	// Identity is the namespace and the name.
	Identity string
	v1alpha1.AgentScope
}

func agentOf(entry v1alpha1.AgentStatus) Agent { return Agent{entry.Name, entry.Serves} }

func (a Agent) namespace() string {
	namespace, _, _ := strings.Cut(a.Identity, "/")
	return namespace
}

// Name returns the agent's --agent-name.
func (a Agent) Name() string {
	_, name, _ := strings.Cut(a.Identity, "/")
	return name
}

// Partial reports whether the agent leaves some tenants to others.
func (a Agent) Partial() bool { return a.Partition != "" || a.TenantClusterSelector != "" }

func (a Agent) hasWorkspacesOf(other Agent) bool {
	return a.Workspaces && other.Workspaces && (a.Partition == "" || a.Partition == other.Partition)
}

func (a Agent) hasClustersOf(other Agent) bool {
	return a.TenantClusters && other.TenantClusters && a.namespace() == other.namespace() &&
		(a.TenantClusterSelector == "" || a.TenantClusterSelector == other.TenantClusterSelector)
}

// replaces reports whether the agent serves every tenant of another, as it does after a change of name.
func (a Agent) replaces(other Agent) bool {
	return (other.Workspaces || other.TenantClusters) && // One that syncs nothing has some other job.
		(!other.Workspaces || a.hasWorkspacesOf(other)) && (!other.TenantClusters || a.hasClustersOf(other))
}

// overlaps finds only what the names of partitions and the text of selectors show.
func (a Agent) overlaps(other Agent) bool {
	return a.hasWorkspacesOf(other) || a.hasClustersOf(other) || other.hasWorkspacesOf(a) || other.hasClustersOf(a)
}

func matches(selector string, set labels.Set) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(set)
}
