package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PublishedResource offers one kind of the service cluster to the tenants of a kcp.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.resource.kind`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Synced",type=integer,JSONPath=`.status.objects.synced`
// +kubebuilder:printcolumn:name="Failing",type=integer,JSONPath=`.status.objects.failing`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.objects.waiting`,priority=1
// +kubebuilder:printcolumn:name="Orphans",type=integer,JSONPath=`.status.objects.orphans`,priority=1
// +kubebuilder:printcolumn:name="Running",type=integer,JSONPath=`.status.runningGeneration`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PublishedResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PublishedResourceSpec `json:"spec"`
	// The default keeps kstatus from calling a definition current before an agent has seen it.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status PublishedResourceStatus `json:"status,omitzero"`
}

// PublishedResourceList is a list of definitions.
//
// +kubebuilder:object:root=true
type PublishedResourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PublishedResource `json:"items"`
}

// PublishedResourceSpec says what is offered and how it is copied.
type PublishedResourceSpec struct {
	// Resource is the kind in the service cluster.
	Resource SourceResource `json:"resource"`
	// Projection changes how the kind appears to tenants.
	Projection *Projection `json:"projection,omitempty"`
	// Naming places new copies. Existing copies never move.
	Naming *Naming `json:"naming,omitempty"`
	// Filter limits which of the tenants' objects are copied.
	Filter *Filter `json:"filter,omitempty"`
	// EnableWorkspacePaths gives templates .ClusterPath and notes the path on each copy.
	EnableWorkspacePaths bool `json:"enableWorkspacePaths,omitempty"`
	// Synchronization tunes or stops the copying. Absent means on.
	Synchronization *Synchronization `json:"synchronization,omitempty"`
	// Mutation rewrites content on its way down and status on its way back.
	Mutation *Mutation `json:"mutation,omitempty"`
	// Related lists further objects, such as credentials, that travel with each source.
	Related []RelatedResource `json:"related,omitempty"`
	// References turn the names of a tenant's other objects into the names of their copies.
	References []ObjectReference `json:"references,omitempty"`
	// Quotas limit how much each tenant can order.
	Quotas []Quota `json:"quotas,omitempty"`
	// Feedback tells tenants more of what becomes of their objects.
	Feedback *Feedback `json:"feedback,omitempty"`
	// Namespaces seeds and removes the namespaces that the agent makes for copies.
	Namespaces *Namespaces `json:"namespaces,omitempty"`
	// Propagation limits the labels and annotations that are copied, in either direction.
	Propagation *Propagation `json:"propagation,omitempty"`
	// Rollout bounds how fast changed rules reach the copies that exist.
	Rollout *Rollout `json:"rollout,omitempty"`
	// SchemaUpdates decides when a changed schema reaches tenants. The default is Always.
	SchemaUpdates SchemaUpdatePolicy `json:"schemaUpdates,omitempty"`
	// ApprovedSchema is the name of a held schema that may be published.
	ApprovedSchema string `json:"approvedSchema,omitempty"`
}

// SchemaUpdatePolicy decides when a changed schema reaches tenants.
//
// +kubebuilder:validation:Enum=Always;HoldBreaking;HoldNewFields
type SchemaUpdatePolicy string

const (
	// SchemaUpdatesAlways publishes every change at once.
	SchemaUpdatesAlways SchemaUpdatePolicy = "Always"
	// SchemaUpdatesHoldBreaking keeps the old schema while the new one could break tenants and is not approved.
	SchemaUpdatesHoldBreaking SchemaUpdatePolicy = "HoldBreaking"
	// SchemaUpdatesHoldNewFields holds what HoldBreaking does, and also a schema that gives tenants new fields.
	SchemaUpdatesHoldNewFields SchemaUpdatePolicy = "HoldNewFields"
)

// Propagation filters metadata. The ownership keys of Argo CD, Flux, Helm and Velero pass only if allowed by name.
type Propagation struct {
	Labels      *KeyFilter `json:"labels,omitempty"`
	Annotations *KeyFilter `json:"annotations,omitempty"`
	// Requests are the keys of annotations that the operator consumes. Each is moved from a source to its copy.
	Requests []string `json:"requests,omitempty"`
}

// KeyFilter selects keys by prefix.
type KeyFilter struct {
	// Allow, unless it is empty, lists the only prefixes that are copied.
	Allow []string `json:"allow,omitempty"`
	// Deny lists prefixes that are never copied.
	Deny []string `json:"deny,omitempty"`
}

// SourceResource names a kind of the service cluster.
type SourceResource struct {
	// APIGroup is empty for the core group.
	APIGroup string `json:"apiGroup"`
	// Kind is the kind's name, such as Database.
	Kind string `json:"kind"`
	// Versions are the versions to publish. Empty means all.
	Versions []string `json:"versions,omitempty"`
	// Version is the older spelling of a single entry in versions.
	Version string `json:"version,omitempty"`
}

// Projection renames the published API.
type Projection struct {
	// Group replaces the API group.
	Group string `json:"group,omitempty"`
	// Kind replaces the kind, and with it the singular, plural and list kind.
	Kind string `json:"kind,omitempty"`
	// Plural replaces the resource name.
	Plural string `json:"plural,omitempty"`
	// Scope replaces the scope.
	// +kubebuilder:validation:Enum=Cluster;Namespaced
	Scope string `json:"scope,omitempty"`
	// Versions maps the service cluster's version names to the published ones.
	Versions map[string]string `json:"versions,omitempty"`
	// Version is the older way to rename the only version.
	Version string `json:"version,omitempty"`
	// ShortNames replaces the short names. An empty list clears them.
	// +optional
	ShortNames []string `json:"shortNames,omitzero"`
	// Categories replaces the categories. An empty list clears them.
	// +optional
	Categories []string `json:"categories,omitzero"`
	// Fields hides parts of the kind from tenants.
	Fields *FieldSelection `json:"fields,omitempty"`
	// Schema maps a dotted path, or "." for the whole object, to an OpenAPI fragment that adds or tightens a field.
	Schema map[string]apiextensionsv1.JSON `json:"schema,omitempty"`
	// PrinterColumns replaces the columns that kubectl get shows. An empty list clears them.
	// +optional
	PrinterColumns []apiextensionsv1.CustomResourceColumnDefinition `json:"printerColumns,omitzero"`
}

// FieldSelection holds dotted paths, which pass through lists without an index.
type FieldSelection struct {
	// Include hides all but these. If it names nothing under spec, or under status, that stays whole.
	Include []string `json:"include,omitempty"`
	// Exclude hides these, even if they are included.
	Exclude []string `json:"exclude,omitempty"`
}

// Naming holds Go templates, or patterns with $variables.
type Naming struct {
	// Name defaults to digests of the source's namespace and name.
	Name string `json:"name,omitempty"`
	// Namespace defaults to the name of the tenant's logical cluster.
	Namespace string `json:"namespace,omitempty"`
	// NamespaceLabels are put on a namespace before its first copy. The values are templates.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
}

// Filter selects sources. Both selectors must match.
type Filter struct {
	// Resource matches the source's labels.
	Resource *metav1.LabelSelector `json:"resource,omitempty"`
	// Namespace matches the labels of the source's namespace.
	Namespace *metav1.LabelSelector `json:"namespace,omitempty"`
}

// Synchronization tunes the copying.
type Synchronization struct {
	// Enabled set to false publishes the API and copies nothing.
	Enabled bool `json:"enabled"`
	// Drift decides the fate of a copied field that is edited on the copy. The default is Keep.
	Drift DriftPolicy `json:"drift,omitempty"`
	// Deletion decides the fate of a copy whose source is deleted. The default is Delete.
	Deletion DeletionPolicy `json:"deletion,omitempty"`
	// MissingCopy decides what follows when a copy vanishes and its source stays. The default is Recreate.
	MissingCopy MissingCopyPolicy `json:"missingCopy,omitempty"`
	// ListKeys names, by the dotted path of a list, the fields that tell its items apart.
	// It is for lists to which the CRD gives no keys.
	ListKeys map[string][]string `json:"listKeys,omitempty"`
}

// MissingCopyPolicy decides what follows when a copy vanishes and its source stays.
//
// +kubebuilder:validation:Enum=Recreate;Hold
type MissingCopyPolicy string

const (
	// MissingCopyRecreate makes a new copy, and warns the tenant.
	MissingCopyRecreate MissingCopyPolicy = "Recreate"
	// MissingCopyHold makes none until the source is annotated to ask for one.
	MissingCopyHold MissingCopyPolicy = "Hold"
)

// DeletionPolicy decides the fate of a copy whose source is deleted.
//
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

const (
	// DeletionDelete deletes the copy.
	DeletionDelete DeletionPolicy = "Delete"
	// DeletionRetain keeps the copy, marked with the time, for a source that returns under the same name.
	DeletionRetain DeletionPolicy = "Retain"
)

// DriftPolicy decides the fate of edits made on a copy.
//
// +kubebuilder:validation:Enum=Keep;Correct
type DriftPolicy string

const (
	// DriftKeep leaves an edit until the source changes the same field.
	DriftKeep DriftPolicy = "Keep"
	// DriftCorrect restores the source's value.
	DriftCorrect DriftPolicy = "Correct"
)
