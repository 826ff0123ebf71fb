package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AgentStatus is the report of one of the agents that split a definition's tenants.
// Its fields are those of the whole status, for this agent's tenants alone.
type AgentStatus struct {
	// Name is the agent's namespace and name.
	Name string `json:"name"`
	// Serves says which tenants are the agent's.
	Serves AgentScope `json:"serves"`
	// Endpoints are the URLs in its slice.
	Endpoints []string `json:"endpoints,omitempty"`
	// FirstTenantsDone is set once those of the rollout's first tenants that are this agent's hold up nobody.
	FirstTenantsDone bool `json:"firstTenantsDone,omitempty"`

	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	RunningGeneration  int64  `json:"runningGeneration,omitempty"`
	ResourceSchemaName string `json:"resourceSchemaName,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions       []metav1.Condition `json:"conditions,omitempty"`
	Objects          *ObjectCounts      `json:"objects,omitempty"`
	Failures         []ObjectFailure    `json:"failures,omitempty"`
	Waiting          []WaitingObject    `json:"waiting,omitempty"`
	Rollout          *RolloutStatus     `json:"rollout,omitempty"`
	SuspendedTenants []string           `json:"suspendedTenants,omitempty"`
	Bindings         *Bindings          `json:"bindings,omitempty"`
	Warnings         []string           `json:"warnings,omitempty"`
}

// AgentScope is what an agent has been started for.
type AgentScope struct {
	// DefinitionSelector is its --published-resource-selector.
	DefinitionSelector string `json:"definitionSelector,omitempty"`
	// Workspaces is set if it serves a kcp.
	Workspaces bool `json:"workspaces,omitempty"`
	// Partition is that of its APIExportEndpointSlice. Without one it serves every shard.
	Partition string `json:"partition,omitempty"`
	// TenantClusters is set if it serves the plain clusters that are registered in its namespace.
	TenantClusters bool `json:"tenantClusters,omitempty"`
	// TenantClusterSelector is its --tenant-cluster-selector. Without one it serves them all.
	TenantClusterSelector string `json:"tenantClusterSelector,omitempty"`
}
