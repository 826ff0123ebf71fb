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
	// Agent is the namespace and name of the agent that wrote this status, or of the first of Agents.
	Agent string `json:"agent,omitempty"`
	// Agents has a report from each agent, if they split the tenants. The other fields then sum these up.
	// +listType=map
	// +listMapKey=name
	Agents []AgentStatus `json:"agents,omitempty"`

	// Conditions are Valid, Published, Syncing, Ready and ObjectsSynced, and Stalled while only an edit can help.
	// With spec.rollout there is also RolledOut.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Objects counts what is being synced.
	Objects *ObjectCounts `json:"objects,omitempty"`
	// Failures are the ten objects that have been failing longest.
	Failures []ObjectFailure `json:"failures,omitempty"`
	// Waiting are the ten objects that have been waiting longest.
	Waiting []WaitingObject `json:"waiting,omitempty"`

	// Rollout is there if the spec has one.
	Rollout *RolloutStatus `json:"rollout,omitempty"`
	// SuspendedTenants are those of whose suspension the agent knows.
	SuspendedTenants []string `json:"suspendedTenants,omitempty"`

	// Bindings says how many tenants have bound the kind, and which of them fall short.
	Bindings *Bindings `json:"bindings,omitempty"`

	// Listing is there only while `syncvisor status --all` runs.
	Listing *Listing `json:"listing,omitempty"`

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
	// Waiting sources and related originals are held up by a deletion, a reference, a quota or a filter.
	// They are not synced.
	Waiting int32 `json:"waiting,omitempty"`
	// Suspended sources are those of a suspended tenant.
	Suspended int32 `json:"suspended,omitempty"`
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

// WaitingObject says what one of a tenant's objects waits for.
type WaitingObject struct {
	// Cluster is the tenant's logical cluster.
	Cluster string `json:"cluster"`
	// Resource is set for a related original, and empty for a source.
	Resource  string      `json:"resource,omitempty"`
	Namespace string      `json:"namespace,omitempty"`
	Name      string      `json:"name"`
	Since     metav1.Time `json:"since"`
	Message   string      `json:"message"`
}

// Bindings counts the tenants' APIBindings.
type Bindings struct {
	Total int32 `json:"total"`
	// Lagging bindings have an old schema of the kind, or none.
	Lagging int32 `json:"lagging"`
	// MissingClaims is the number of those that have not accepted a claim which the definition needs.
	MissingClaims int32 `json:"missingClaims"`
	// Problems names the first five of either sort.
	Problems []BindingProblem `json:"problems,omitempty"`
}

// BindingProblem says how one APIBinding falls short.
type BindingProblem struct {
	// Cluster is the tenant's logical cluster.
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Listing is one page of all the objects that fail or wait. A client asks for it, and the agent fills it in.
type Listing struct {
	// Request tells one client's listing from another's.
	Request string `json:"request"`
	// Agent is the one that is asked, if there are several.
	Agent string `json:"agent,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	// AnsweredAt is set once the page is filled in. A minute later the agent removes it.
	AnsweredAt *metav1.Time `json:"answeredAt,omitempty"`
	// Next is empty on the last page.
	Next     string          `json:"next,omitempty"`
	Failures []ObjectFailure `json:"failures,omitempty"`
	Waiting  []WaitingObject `json:"waiting,omitempty"`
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
	// ConditionObjectsSynced is false while any object has been failing for more than a minute. Ready ignores it.
	ConditionObjectsSynced = "ObjectsSynced"
	// ConditionRolledOut is false while any copy waits for its turn in a rollout. Ready ignores it.
	ConditionRolledOut = "RolledOut"
	// ConditionStalled is present only while nothing but an edit can help. It makes kstatus fail fast.
	ConditionStalled = "Stalled"
)

// Condition reasons. The status page of the manual gives the cure for each.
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
	ReasonSliceInvalid        = "SliceInvalid"
	ReasonNotServed           = "NotServed"
	ReasonOtherAgent          = "OtherAgent"

	ReasonObjectsSynced  = "ObjectsSynced"
	ReasonObjectsFailing = "ObjectsFailing"

	ReasonRolledOut    = "RolledOut"
	ReasonRollingOut   = "RollingOut"
	ReasonHalted       = "Halted"
	ReasonFirstTenants = "WaitingForFirstTenants"

	ReasonReady       = "Ready"
	ReasonDisabled    = "Disabled"
	ReasonNotRunning  = "NotRunning"
	ReasonNotSelected = "NotSelected"
	ReasonAgentBehind = "AgentBehind"
)
