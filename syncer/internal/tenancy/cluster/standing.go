package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Finalizer keeps a registration, and so its name, while the service cluster has copies of its objects.
const Finalizer = record.Prefix + "copies"

// Registrations is the resource of TenantClusters.
var Registrations = v1alpha1.GroupVersion.WithResource("tenantclusters")

// A Registration is a TenantCluster.
type Registration struct{ v1alpha1.TenantCluster }

// Tenant returns the name that the cluster has as a tenant.
func (r *Registration) Tenant() string { return object.ClusterPrefix + r.Name }

// Leaving reports whether the registration has been deleted.
func (r *Registration) Leaving() bool { return r.DeletionTimestamp != nil }

// Reserved reports whether the registration has the [Finalizer].
func (r *Registration) Reserved() bool { return slices.Contains(r.Finalizers, Finalizer) }

// Selector matches the labels of the definitions that the cluster gets.
func (r *Registration) Selector() (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(r.Spec.DefinitionSelector, &metav1.LabelSelector{}))
	if err != nil {
		err = fmt.Errorf("spec.definitionSelector: %w", err)
		return labels.Nothing(), conditions.Because(v1alpha1.ReasonInvalidSpec, err)
	}
	return selector, nil
}

var (
	errLeaving        = conditions.Because(v1alpha1.ReasonLeaving, errors.New("the TenantCluster has been deleted"))
	errServiceCluster = conditions.Because(v1alpha1.ReasonServiceCluster,
		errors.New("this is the service cluster, which cannot be its own tenant"))
)

// refusal says why a registration is not to be connected to, whatever its Secret holds.
func (r *Registration) refusal(all []*Registration, serviceID string) error {
	if r.Leaving() {
		return errLeaving
	} else if r.Spec.ClusterID == serviceID {
		return errServiceCluster
	}
	for _, other := range all {
		if other.Spec.ClusterID == r.Spec.ClusterID && other.precedes(r) {
			return conditions.Because(v1alpha1.ReasonDuplicateCluster, fmt.Errorf(
				"spec.clusterID: the older TenantCluster %s has the same, and keeps it for as long as it exists", other.Name))
		}
	}
	_, err := r.Selector()
	return err
}

// ErrNotSelected is the refusal of a registration that is left to other agents.
var ErrNotSelected = conditions.Because(v1alpha1.ReasonNotSelected, errors.New(
	"its labels have left the --tenant-cluster-selector of its agent, and no other has taken it up; "+
		"until one does, nothing is synced and a deletion cannot finish"))

// precedes orders by age. That is in seconds, so within one, whichever has been served goes first, or else the one that
// was stored first.
func (r *Registration) precedes(other *Registration) bool {
	switch age := r.CreationTimestamp.Compare(other.CreationTimestamp.Time); {
	case age != 0:
		return age < 0
	case r.Reserved() != other.Reserved():
		return r.Reserved()
	case r.Reserved():
		return r.Name < other.Name
	}
	order, _ := resourceversion.CompareResourceVersion(r.ResourceVersion, other.ResourceVersion)
	return order < 0
}
