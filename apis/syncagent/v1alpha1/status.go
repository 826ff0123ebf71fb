package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PublishedResourceStatus is the agent's report on a definition.
type PublishedResourceStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// RunningGeneration is the generation whose rules are in force. It lags during an invalid edit.
	RunningGeneration int64 `json:"runningGeneration,omitempty"`
	// ResourceSchemaName is the APIResourceSchema that was last published.
	ResourceSchemaName string `json:"resourceSchemaName,omitempty"`
	// ExportIdentity is the identity hash of the APIExport for which the copies were made.
	// Clear it to accept another.
	ExportIdentity string `json:"exportIdentity,omitempty"`
	// Conditions are Valid, Published, Syncing and Ready, and Stalled while only an edit can help.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Objects counts what is being synced.
	Objects *ObjectCounts `json:"objects,omitempty"`
	// Failures are the ten objects that have been failing longest.
	Failures []ObjectFailure `json:"failures,omitempty"`
	// Warnings are risks and partial outages that do not stop the definition.
	Warnings []string `json:"warnings,omitempty"`
	// LastValid is what an agent resumes if it starts during an invalid edit.
	LastValid *ValidRevision `json:"lastValid,omitempty"`
}

// ObjectCounts counts a definition's objects by state.
type ObjectCounts struct {
	// Synced sources have an up-to-date copy.
	Synced int32 `json:"synced"`
	// Failing sources are being retried.
	Failing int32 `json:"failing"`
	// Orphans are copies whose source is gone. The agent never deletes them.
	Orphans int32 `json:"orphans"`
	// Retained copies were kept on purpose when their source was deleted.
	Retained int32 `json:"retained,omitempty"`
	// Paused copies are not being written.
	Paused int32 `json:"paused,omitempty"`
	// Missing copies have vanished, and missingCopy keeps them from being made again.
	Missing int32 `json:"missing,omitempty"`
}

// ObjectFailure says why one source does not sync.
type ObjectFailure struct {
	// Cluster is the tenant's logical cluster.
	Cluster   string      `json:"cluster"`
	Namespace string      `json:"namespace,omitempty"`
	Name      string      `json:"name"`
	Since     metav1.Time `json:"since"`
	Message   string      `json:"message"`
}

// ValidRevision is a spec that passed validation.
type ValidRevision struct {
	Generation int64                 `json:"generation"`
	Spec       PublishedResourceSpec `json:"spec"`
}

// Condition types.
const (
	// ConditionValid says whether the current spec can run.
	ConditionValid = "Valid"
	// ConditionPublished says whether the APIExport offers the schema.
	ConditionPublished = "Published"
	// ConditionSyncing says whether a child is copying objects.
	ConditionSyncing = "Syncing"
	// ConditionReady sums up the other three.
	ConditionReady = "Ready"
	// ConditionStalled is present only while nothing but an edit can help. It makes kstatus fail fast.
	ConditionStalled = "Stalled"
)

// Condition reasons. The lifecycle page of the manual gives the cure for each.
const (
	ReasonValid            = "Valid"
	ReasonInvalidSpec      = "InvalidSpec"
	ReasonKindNotFound     = "KindNotFound"
	ReasonMissingRights    = "MissingRights"
	ReasonResourceConflict = "ResourceConflict"
	ReasonCopiesExist      = "CopiesExist"
	ReasonCheckFailed      = "CheckFailed"

	ReasonPublished      = "Published"
	ReasonSchemaRejected = "SchemaRejected"
	ReasonSchemaHeld     = "SchemaHeld"
	ReasonSchemaMissing  = "SchemaMissing"
	ReasonExportRejected = "ExportRejected"
	ReasonExportConflict = "ExportConflict"
	ReasonKCPUnavailable = "KCPUnavailable"

	ReasonExportIdentityChanged = "ExportIdentityChanged"

	ReasonSyncing             = "Syncing"
	ReasonNoTenants           = "NoTenants"
	ReasonStarting            = "Starting"
	ReasonReplacing           = "Replacing"
	ReasonDrainStuck          = "DrainStuck"
	ReasonChildFailed         = "ChildFailed"
	ReasonWatchFailed         = "WatchFailed"
	ReasonEndpointUnavailable = "EndpointUnavailable"

	ReasonReady      = "Ready"
	ReasonDisabled   = "Disabled"
	ReasonNotRunning = "NotRunning"
)
