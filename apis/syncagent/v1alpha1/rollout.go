package v1alpha1

// Rollout bounds how fast changed rules reach the copies that exist. New orders and tenants' edits never wait.
type Rollout struct {
	// Interval is the least time between two copies, such as 30s. The default is none.
	Interval string `json:"interval,omitempty"`
	// FirstTenants go before all others. Each is a workspace's logical cluster, or the name of a TenantCluster.
	FirstTenants []string `json:"firstTenants,omitempty"`
	// Halt stops the rollout for as long as it is set.
	Halt RolloutHalt `json:"halt,omitempty"`
}

// RolloutHalt says where a rollout stops.
//
// +kubebuilder:validation:Enum=Now;AfterFirst
type RolloutHalt string

const (
	// HaltNow lets the rules reach no further copy.
	HaltNow RolloutHalt = "Now"
	// HaltAfterFirst lets them reach only those of the first tenants.
	HaltAfterFirst RolloutHalt = "AfterFirst"
)

// RolloutStatus says how far the rules have got.
type RolloutStatus struct {
	// Pending copies wait for their turn.
	Pending int32 `json:"pending"`
	// Updated copies are as the rules would have them.
	Updated int32 `json:"updated"`
}
