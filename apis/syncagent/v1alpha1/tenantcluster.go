package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TenantCluster makes a plain Kubernetes cluster a tenant, under the name cluster-<name>. It lives in the agent's
// namespace. Deleting it stops the tenant's sync, and deletes nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9-]{1,55}$')",message="metadata.name takes up to 55 lower-case letters, digits and hyphens, since cluster-<name> must be able to name a namespace"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Definitions",type=integer,JSONPath=`.status.definitions`
// +kubebuilder:printcolumn:name="Synced",type=integer,JSONPath=`.status.objects.synced`
// +kubebuilder:printcolumn:name="Failing",type=integer,JSONPath=`.status.objects.failing`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.objects.waiting`,priority=1
// +kubebuilder:printcolumn:name="Orphans",type=integer,JSONPath=`.status.objects.orphans`,priority=1
// +kubebuilder:printcolumn:name="Cluster ID",type=string,JSONPath=`.spec.clusterID`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TenantCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TenantClusterSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status TenantClusterStatus `json:"status,omitzero"`
}

// TenantClusterList is a list of registrations.
//
// +kubebuilder:object:root=true
type TenantClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TenantCluster `json:"items"`
}

// TenantClusterSpec says how a cluster is reached, and what it is offered.
type TenantClusterSpec struct {
	// KubeconfigSecretRef is a Secret in the same namespace. The agent follows its changes.
	KubeconfigSecretRef KubeconfigReference `json:"kubeconfigSecretRef"`
	// ClusterID is the UID of the cluster's namespace kube-system. No cluster with another is served.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	ClusterID string `json:"clusterID"`
	// DefinitionSelector picks the PublishedResources that the cluster gets. Absent means all.
	DefinitionSelector *metav1.LabelSelector `json:"definitionSelector,omitempty"`
	// Namespaces confines the agent to these, so that Roles there suffice. Empty means all.
	// +listType=set
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
}

// KubeconfigReference names one key of a Secret.
type KubeconfigReference struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Key defaults to kubeconfig.
	// +kubebuilder:default=kubeconfig
	Key string `json:"key,omitempty"`
}

// TenantClusterStatus is the agent's report on one cluster.
type TenantClusterStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Agent is the namespace and name of the agent that wrote this status.
	Agent string `json:"agent,omitempty"`
	// Conditions are Connected, Published, Syncing and Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Definitions counts those that run and that the cluster selects.
	// +optional
	Definitions int32 `json:"definitions"`
	// Objects counts the tenant's objects in all of them.
	Objects *ObjectCounts `json:"objects,omitempty"`
	// Warnings are partial outages that do not stop the tenant.
	Warnings []string `json:"warnings,omitempty"`
	// Resources lists all that have ever been synced for the tenant, so that what is left of them can be found.
	Resources SyncedResources `json:"resources,omitzero"`
}

// SyncedResources names resources as plural.group.
type SyncedResources struct {
	// Service holds those in the service cluster that can have copies.
	Service []string `json:"service,omitempty"`
	// Tenant holds those in the tenant's cluster that can have the agent's finalizer.
	Tenant []string `json:"tenant,omitempty"`
}

// ConditionConnected says whether the agent has reached a TenantCluster, and found it to be the one that it names.
const ConditionConnected = "Connected"

// Condition reasons that only a TenantCluster has. The status page of the manual gives the cure for each.
const (
	ReasonConnected         = "Connected"
	ReasonKubeconfigMissing = "KubeconfigMissing"
	ReasonKubeconfigRefused = "KubeconfigRefused"
	ReasonUnreachable       = "Unreachable"
	ReasonUnauthorized      = "Unauthorized"
	ReasonClusterIDMismatch = "ClusterIDMismatch"
	ReasonDuplicateCluster  = "DuplicateCluster"
	ReasonServiceCluster    = "ServiceCluster"
	ReasonLeaving           = "Leaving"

	ReasonCRDMissing     = "CRDMissing"
	ReasonCRDOutdated    = "CRDOutdated"
	ReasonCRDForeign     = "CRDForeign"
	ReasonCRDRejected    = "CRDRejected"
	ReasonCRDTerminating = "CRDTerminating"

	ReasonLimitExceeded = "LimitExceeded"
	ReasonNoDefinitions = "NoDefinitions"
)
