package conditions

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// Cluster is what is known of one TenantCluster.
type Cluster struct {
	Generation int64
	// Connected is unset with no ConnectErr until the first attempt has ended.
	Connected  bool
	ConnectErr error
	// Shares has an entry for each running definition that the cluster selects, ordered by name.
	Shares []Share
	// Others counts the other definitions, and Left their copies.
	Others int
	Left   Sync
}

// A Share is one cluster's part in one definition.
type Share struct {
	Definition string
	// Usable is set if the cluster has a CRD by which it can be served. PublishErr is what is wrong with that CRD.
	Usable     bool
	PublishErr error
	// Syncs is unset if that is switched off.
	Syncs     bool
	Sync      Sync
	Resources v1alpha1.SyncedResources
}

// DeriveCluster is [Derive] for a TenantCluster.
func DeriveCluster(before v1alpha1.TenantClusterStatus, c Cluster) v1alpha1.TenantClusterStatus {
	status := *before.DeepCopy()
	status.ObservedGeneration, status.Warnings = c.Generation, nil
	status.Definitions = int32(len(c.Shares)) //nolint:gosec // It counts objects in memory.

	sum, counted := Sync{Counts: c.Left.Counts}, true
	for _, share := range c.Shares {
		sum.Absorb(Sync{Counts: share.Sync.Counts})
		counted = counted && (share.Sync.Counted || !share.Syncs || share.PublishErr != nil)
		for _, warning := range share.Sync.Warnings {
			status.Warnings = append(status.Warnings, failure.Shorten(failure.Steady(warning), failure.MessageLimit))
		}
		if share.Usable && share.Syncs {
			status.Resources.Service = union(status.Resources.Service, share.Resources.Service)
			status.Resources.Tenant = union(status.Resources.Tenant, share.Resources.Tenant)
		}
	}
	status.Warnings = union(status.Warnings, nil)
	if c.ConnectErr != nil || c.Connected && counted { // Until then the last counts are the better guess.
		status.Objects = &sum.Counts
	}

	conditions := []metav1.Condition{c.connected(), c.published(), c.syncing()}
	ready := holds(v1alpha1.ConditionReady, v1alpha1.ReasonReady, "The cluster is served.")
	untrue := func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue }
	if i := slices.IndexFunc(conditions, untrue); i >= 0 {
		ready = fails(v1alpha1.ConditionReady, conditions[i].Reason, conditions[i].Message)
	}
	for _, condition := range append(conditions, ready) {
		condition.ObservedGeneration = c.Generation
		condition.Message = failure.Shorten(failure.Steady(condition.Message), failure.MessageLimit)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (c Cluster) connected() metav1.Condition {
	const kind = v1alpha1.ConditionConnected
	switch {
	case c.ConnectErr != nil:
		return failsWith(kind, c.ConnectErr, v1alpha1.ReasonCheckFailed)
	case !c.Connected:
		return fails(kind, v1alpha1.ReasonStarting, "The agent is connecting.")
	default:
		return holds(kind, v1alpha1.ReasonConnected, "The cluster answers, and has the clusterID.")
	}
}

func (c Cluster) published() metav1.Condition {
	const kind = v1alpha1.ConditionPublished
	if !c.Connected {
		unknown := fails(kind, c.connected().Reason, "The cluster's CRDs are out of sight.")
		unknown.Status = metav1.ConditionUnknown
		return unknown
	}
	if err := c.first(func(s Share) error { return s.PublishErr }); err != nil {
		return failsWith(kind, err, v1alpha1.ReasonCheckFailed)
	}
	if slices.ContainsFunc(c.Shares, func(s Share) bool { return !s.Usable }) {
		return fails(kind, v1alpha1.ReasonStarting, "The CRDs are being checked.")
	}
	return holds(kind, v1alpha1.ReasonPublished, "The cluster has the CRD of each definition that it selects.")
}

func (c Cluster) syncing() metav1.Condition {
	const kind = v1alpha1.ConditionSyncing
	err := c.first(func(s Share) error {
		if s.Syncs && !s.Usable {
			return s.PublishErr
		}
		return s.Sync.Err
	})
	switch {
	case !c.Connected:
		return fails(kind, c.connected().Reason, "Nothing is synced. Existing copies stay as they are.")
	case err != nil:
		return failsWith(kind, err, v1alpha1.ReasonWatchFailed)
	case slices.ContainsFunc(c.Shares, func(s Share) bool { return s.Syncs && !s.Sync.Serving }):
		return fails(kind, v1alpha1.ReasonStarting, "The cluster's objects are being listed.")
	case len(c.Shares) == 0 && c.Others > 0:
		return fails(kind, v1alpha1.ReasonNoDefinitions, "spec.definitionSelector matches none of the definitions.")
	case len(c.Shares) == 0:
		return holds(kind, v1alpha1.ReasonNoDefinitions, "The cluster selects no definition that runs.")
	default:
		return holds(kind, v1alpha1.ReasonSyncing, "The cluster's objects are synced.")
	}
}

// first returns one definition's error, with the number of the others.
func (c Cluster) first(errorOf func(Share) error) (first error) {
	more := -1
	for _, share := range c.Shares {
		if err := failure.Wrap(errorOf(share), "%s", share.Definition); err != nil {
			first, more = cmp.Or(first, err), more+1
		}
	}
	if more > 0 {
		return fmt.Errorf("%w (and %d more)", first, more)
	}
	return first
}

// ClusterUrgent is [Urgent] for a TenantCluster.
func ClusterUrgent(before, after v1alpha1.TenantClusterStatus) bool {
	return before.ObservedGeneration != after.ObservedGeneration ||
		!slices.Equal(before.Resources.Service, after.Resources.Service) || !sameVerdicts(before.Conditions, after.Conditions)
}
