package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RelatedResource describes objects that are copied along with each source.
//
// +kubebuilder:validation:XValidation:rule="has(self.kind) != (has(self.version) || has(self.resource))",message="set either kind, or version and resource"
// +kubebuilder:validation:XValidation:rule="has(self.version) == has(self.resource)",message="version and resource must be set together"
// +kubebuilder:validation:XValidation:rule="!has(self.group) || (has(self.version) && has(self.resource))",message="group needs version and resource"
// +kubebuilder:validation:XValidation:rule="!has(self.identityHash) || (has(self.group) && has(self.version) && has(self.resource))",message="identityHash needs group, version and resource"
// +kubebuilder:validation:XValidation:rule="!(self.origin == 'service' && has(self.syncStatus) && self.syncStatus) || has(self.watch)",message="syncStatus with origin service needs watch"
// +kubebuilder:validation:XValidation:rule="!(has(self.cleanup) && self.cleanup && has(self.cleanupPolicy) && self.cleanupPolicy == 'Orphan')",message="cleanup: true contradicts cleanupPolicy: Orphan"
type RelatedResource struct {
	// Identifier names the entry in annotations and messages.
	Identifier string `json:"identifier"`
	// Origin is the side that holds the original.
	Origin Side `json:"origin"`
	// Object finds the originals and names their copies.
	Object RelatedObject `json:"object"`

	// Group is the original's API group.
	Group string `json:"group,omitempty"`
	// Version is the original's API version.
	Version string `json:"version,omitempty"`
	// Resource is the original's plural name.
	Resource string `json:"resource,omitempty"`
	// Kind is the older way to name ConfigMaps or Secrets.
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind,omitempty"`
	// IdentityHash is that of the APIExport which provides the resource in kcp, if it is another one.
	IdentityHash string `json:"identityHash,omitempty"`

	// Cleanup is the older spelling of cleanupPolicy: OnPrimaryDeletion.
	Cleanup bool `json:"cleanup,omitempty"`
	// CleanupPolicy says when a copy of service origin is deleted. The default is Orphan.
	CleanupPolicy CleanupPolicy `json:"cleanupPolicy,omitempty"`
	// AllowForeign lets a primary name, through an entry of kcp origin, an object in the
	// service cluster that is not its tenant's own, such as one that the provider shares.
	AllowForeign bool `json:"allowForeign,omitempty"`
	// Required makes a primary wait until the original that it names exists in kcp and has been copied.
	Required bool `json:"required,omitempty"`
	// StatusOnly makes no copy of an object of service origin. It is only there for status mutations to read.
	StatusOnly bool `json:"statusOnly,omitempty"`
	// SyncStatus writes the original's status to the copy.
	SyncStatus bool `json:"syncStatus,omitempty"`
	// Projection gives the copy another resource than the original's.
	Projection *RelatedProjection `json:"projection,omitempty"`
	// Mutation rewrites the original on its way to the copy.
	Mutation *Mutation `json:"mutation,omitempty"`
	// Watch has no effect: related objects are always watched.
	Watch *RelatedWatch `json:"watch,omitempty"`
}

// Side is one of the two places between which objects are copied.
//
// +kubebuilder:validation:Enum=service;tenant;kcp
type Side string

// The two sides. SideKCP is the older spelling of SideTenant, and covers plain clusters too.
const (
	SideService Side = "service"
	SideTenant  Side = "tenant"
	SideKCP     Side = "kcp"
)

// CleanupPolicy says when the tenant's copy of a service-side object is deleted.
//
// +kubebuilder:validation:Enum=Orphan;OnPrimaryDeletion;MatchOrigin
type CleanupPolicy string

const (
	// CleanupOrphan never deletes the copy.
	CleanupOrphan CleanupPolicy = "Orphan"
	// CleanupOnPrimaryDeletion deletes the copy with the last primary that used it.
	CleanupOnPrimaryDeletion CleanupPolicy = "OnPrimaryDeletion"
	// CleanupMatchOrigin also deletes it when the original is gone or no longer located.
	CleanupMatchOrigin CleanupPolicy = "MatchOrigin"
)

// RelatedProjection overrides parts of the resource for the copy.
type RelatedProjection struct {
	Group    string `json:"group,omitempty"`
	Version  string `json:"version,omitempty"`
	Resource string `json:"resource,omitempty"`
}

// RelatedWatch is accepted for definitions that were written for api-syncagent.
//
// +kubebuilder:validation:XValidation:rule="has(self.byOwner) != has(self.bySelector)",message="set exactly one of byOwner and bySelector"
type RelatedWatch struct {
	ByOwner    *WatchByOwner         `json:"byOwner,omitempty"`
	BySelector *metav1.LabelSelector `json:"bySelector,omitempty"`
}

// WatchByOwner has no settings.
type WatchByOwner struct{}

// RelatedObject locates names, and optionally namespaces.
type RelatedObject struct {
	Locator `json:",inline"`

	// Namespace defaults to the namespaces of the source and its copy.
	Namespace *Locator `json:"namespace,omitempty"`
}

// Locator pairs originals with the names of their copies. Of several fields, the first in this order applies.
type Locator struct {
	Reference *ReferenceLocator `json:"reference,omitempty"`
	Selector  *SelectorLocator  `json:"selector,omitempty"`
	Template  *Template         `json:"template,omitempty"`
}

// ReferenceLocator reads names from the primary object on each side.
type ReferenceLocator struct {
	// Path is dotted. spec.items.#.name yields several names.
	Path string `json:"path"`
	// Regex rewrites each name.
	Regex *Regex `json:"regex,omitempty"`
}

// SelectorLocator finds originals by label. Keys and values of matchLabels may be templates.
type SelectorLocator struct {
	metav1.LabelSelector `json:",inline"`

	// Rewrite turns an original's name into its copy's.
	Rewrite Rewrite `json:"rewrite"`
}

// Rewrite derives one name from another. Regex wins over template.
type Rewrite struct {
	Regex    *Regex    `json:"regex,omitempty"`
	Template *Template `json:"template,omitempty"`
}

// Regex replaces every match in a name.
type Regex struct {
	// Pattern is a Go regular expression. If it is empty, the replacement is taken literally.
	Pattern string `json:"pattern,omitempty"`
	// Replacement may name groups, as in ${1}.
	Replacement string `json:"replacement,omitempty"`
}

// Template yields a name.
type Template struct {
	// Template is a Go template.
	Template string `json:"template,omitempty"`
}
