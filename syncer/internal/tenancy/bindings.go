package tenancy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// ProblemsShown bounds the bindings that a status names.
const ProblemsShown = 5

// Demand is what one definition needs each tenant to have.
type Demand struct {
	Resource schema.GroupResource
	// Revision is empty if others choose it.
	Revision string
	// Needs and Paths are as in [Offer].
	Needs []plan.Need
	Paths bool
}

// Bindings says how far tenants meet a [Demand].
type Bindings struct {
	v1alpha1.Bindings
	// Served counts those that have the resource, in whichever revision.
	Served int32
	// Err is why they are unknown.
	Err error
}

// Add takes in the bindings of other tenants.
func (b *Bindings) Add(other Bindings) {
	b.Total, b.Served, b.Err = b.Total+other.Total, b.Served+other.Served, cmp.Or(b.Err, other.Err)
	b.Lagging, b.MissingClaims = b.Lagging+other.Lagging, b.MissingClaims+other.MissingClaims
	b.Problems = append(b.Problems, other.Problems...)
	slices.SortFunc(b.Problems, func(x, y v1alpha1.BindingProblem) int {
		return cmp.Or(cmp.Compare(x.Cluster, y.Cluster), cmp.Compare(x.Name, y.Name))
	})
	b.Problems = b.Problems[:min(len(b.Problems), ProblemsShown)]
}
