package tenancy_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

func problems(clusters ...string) (found []v1alpha1.BindingProblem) {
	for _, cluster := range clusters {
		found = append(found, v1alpha1.BindingProblem{Cluster: cluster})
	}
	return found
}

// Status is written only when it changes, so it must not depend on which shard answers first.
func TestBindingsAddUpTheSameInAnyOrder(t *testing.T) {
	errUnlisted := errors.New("the bindings cannot be listed")
	shards := []tenancy.Bindings{
		{Served: 4, Bindings: v1alpha1.Bindings{Total: 5, Lagging: 3, Problems: problems("f", "b", "d")}},
		{Err: errUnlisted},
		{Served: 3, Bindings: v1alpha1.Bindings{Total: 3, Lagging: 1, MissingClaims: 2, Problems: problems("e", "a", "c")}},
	}
	want := tenancy.Bindings{Served: 7, Err: errUnlisted, Bindings: v1alpha1.Bindings{
		Total: 8, Lagging: 4, MissingClaims: 2, Problems: problems("a", "b", "c", "d", "e"),
	}}
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		var sum tenancy.Bindings
		for _, shard := range order {
			sum.Add(shards[shard])
		}
		if !reflect.DeepEqual(sum, want) {
			t.Errorf("in the order %v: got %+v, want %+v", order, sum, want)
		}
	}
}
