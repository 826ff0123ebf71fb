package cluster

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
)

func TestOneOfTwoRegistrationsOfAClusterWins(t *testing.T) {
	registration := func(name string, created int64, version string, finalizers ...string) *Registration {
		r := &Registration{}
		r.Name, r.CreationTimestamp, r.ResourceVersion, r.Finalizers = name, metav1.Unix(created, 0), version, finalizers
		r.Spec.ClusterID = "id"
		return r
	}
	for name, pair := range map[string][]*Registration{
		"the older":                   {registration("b", 1, "9"), registration("a", 2, "1", Finalizer)},
		"within a second, the served": {registration("b", 1, "9", Finalizer), registration("a", 1, "1")},
		"or else the first stored":    {registration("b", 1, "9"), registration("a", 1, "10")},
		"after a restore, by name":    {registration("a", 1, "9", Finalizer), registration("b", 1, "1", Finalizer)},
	} {
		winner, loser := pair[0].refusal(pair, "service"), pair[1].refusal(pair, "service")
		if winner != nil || conditions.ReasonOf(loser, "") != "DuplicateCluster" {
			t.Errorf("%s: got %v and %v", name, winner, loser)
		}
	}
}
