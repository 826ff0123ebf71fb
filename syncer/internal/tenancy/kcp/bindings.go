package kcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

const (
	boundResources = "status.boundResources"
	acceptedClaims = `spec.permissionClaims.#(state=="Accepted")#`
)

// A cohort is the bindings that have the same schemas and claims. Most tenants are in one.
type cohort struct {
	schemas  map[schema.GroupResource]boundSchema
	accepted sets.Set[plan.Need]
	// members is sorted.
	members []object.Key
}

type boundSchema struct{ name, uid string }

// standingOf is equal for the bindings of one cohort.
func standingOf(binding *object.Object) string {
	return fmt.Sprint(binding.Terminating(), binding.Field(boundResources).Raw, binding.Field(acceptedClaims).Raw)
}

func resourceIn(item gjson.Result) schema.GroupResource {
	return schema.GroupResource{Group: item.Get("group").Str, Resource: item.Get("resource").Str}
}

func cohortsOf(all []*object.Object) []*cohort {
	found := map[string]*cohort{}
	slices.SortFunc(all, func(a, b *object.Object) int { return a.Compare(b.Key) })
	for _, binding := range all {
		standing := standingOf(binding)
		if found[standing] == nil {
			c := &cohort{schemas: map[schema.GroupResource]boundSchema{}, accepted: sets.New[plan.Need]()}
			for _, item := range binding.Field(boundResources).Array() {
				c.schemas[resourceIn(item)] = boundSchema{item.Get("schema.name").Str, item.Get("schema.UID").Str}
			}
			for _, item := range binding.Field(acceptedClaims).Array() {
				c.accepted.Insert(plan.Need{GroupResource: resourceIn(item), IdentityHash: item.Get("identityHash").Str})
			}
			found[standing] = c
		}
		if !binding.Terminating() {
			found[standing].members = append(found[standing].members, binding.Key)
		}
	}
	return slices.Collect(maps.Values(found))
}

// judge says how far the cohort meets a demand.
func (c *cohort) judge(demand tenancy.Demand) (verdict tenancy.Bindings) {
	var faults, missing []string
	verdict.Total = int32(len(c.members)) //nolint:gosec // It counts objects in memory.
	switch bound, has := c.schemas[demand.Resource]; {
	case !has:
		verdict.Lagging, faults = verdict.Total, []string{"does not have the kind; its conditions say why"}
	case demand.Revision != "" && bound.name != demand.Revision:
		verdict.Served, verdict.Lagging, faults = verdict.Total, verdict.Total, []string{"is on the schema " + bound.name}
	default:
		verdict.Served = verdict.Total
	}
	for _, need := range withPaths(demand.Needs, demand.Paths) {
		if _, provided := c.schemas[need.GroupResource]; !provided && !c.accepted.Has(need) {
			missing = append(missing, need.String())
		}
	}
	if len(missing) > 0 {
		verdict.MissingClaims = verdict.Total
		faults = append(faults, "has not accepted the claims on "+strings.Join(missing, ", "))
	}
	for _, member := range c.members[:min(len(c.members), tenancy.ProblemsShown)] {
		if len(faults) > 0 {
			verdict.Problems = append(verdict.Problems, v1alpha1.BindingProblem{
				Cluster: member.Tenant, Name: member.Name, Message: "it " + strings.Join(faults, ", and "),
			})
		}
	}
	return verdict
}

// withPaths adds what it takes to know the paths of workspaces, if they are wanted.
func withPaths(needs []plan.Need, paths bool) []plan.Need {
	if paths {
		return append(slices.Clip(needs), plan.Need{GroupResource: logicalClusters.GroupResource()})
	}
	return needs
}
