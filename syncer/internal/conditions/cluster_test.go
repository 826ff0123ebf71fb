package conditions_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
)

func servedCluster(edit func(*conditions.Cluster, *conditions.Share)) conditions.Cluster {
	c := conditions.Cluster{Generation: 1, Connected: true, Shares: []conditions.Share{{
		Definition: "db", Usable: true, Syncs: true, Resources: v1alpha1.SyncedResources{Service: []string{"dbs"}},
		Sync: conditions.Sync{Serving: true, Counted: true, Counts: v1alpha1.ObjectCounts{Synced: 2}},
	}}}
	edit(&c, &c.Shares[0])
	return c
}

func TestDeriveCluster(t *testing.T) {
	type (
		cluster = conditions.Cluster
		share   = conditions.Share
	)
	before := v1alpha1.TenantClusterStatus{Objects: &v1alpha1.ObjectCounts{Synced: 9}}
	// Each wants the reasons of Connected, Published, Syncing and Ready, and then the count of synced objects.
	for want, edit := range map[string]func(*cluster, *share){
		"Connected Published Syncing Ready 2":       func(*cluster, *share) {},
		"Starting Starting Starting Starting 9":     func(c *cluster, _ *share) { c.Connected = false },
		"Connected Published NoDefinitions Ready 0": func(c *cluster, _ *share) { c.Shares = nil },
		"Connected Published NoDefinitions NoDefinitions 0": func(c *cluster, _ *share) {
			c.Shares, c.Others = nil, 1
		},
		"Connected Starting Starting Starting 9": func(_ *cluster, s *share) {
			s.Usable, s.Sync = false, conditions.Sync{}
		},
		"Connected Published Syncing Ready 0": func(_ *cluster, s *share) {
			s.Syncs, s.Sync = false, conditions.Sync{}
		},
		"Connected Outdated Syncing Outdated 2": func(_ *cluster, s *share) { s.PublishErr = because("Outdated") },
		"Connected Published Limit Limit 2":     func(_ *cluster, s *share) { s.Sync.Err = because("Limit") },
		"Dead Dead Dead Dead 0": func(c *cluster, s *share) {
			c.Connected, c.ConnectErr, s.Sync = false, because("Dead"), conditions.Sync{}
		},
		"Connected Foreign Foreign Foreign 0": func(c *cluster, s *share) {
			s.Usable, s.PublishErr, s.Sync = false, because("Foreign"), conditions.Sync{}
			c.Shares = append(c.Shares, *s)
		},
	} {
		after := conditions.DeriveCluster(before, servedCluster(edit))
		var got strings.Builder
		for _, condition := range after.Conditions {
			got.WriteString(condition.Reason + " ")
		}
		fmt.Fprint(&got, after.Objects.Synced)
		if got.String() != want {
			t.Errorf("got %s, want %s", &got, want)
		}
	}
}

func TestClusterRemembersEveryResourceAndSaysSoAtOnce(t *testing.T) {
	derive := func(before v1alpha1.TenantClusterStatus, resource string) v1alpha1.TenantClusterStatus {
		return conditions.DeriveCluster(before, servedCluster(func(_ *conditions.Cluster, s *conditions.Share) {
			s.Resources.Service, s.Sync.Warnings = []string{resource}, []string{resource}
		}))
	}
	first := derive(v1alpha1.TenantClusterStatus{}, "queues")
	second := derive(first, "dbs")
	if got := fmt.Sprint(second.Resources.Service, second.Warnings); got != "[dbs queues] [dbs]" {
		t.Errorf("got %s", got)
	}
	if !conditions.ClusterUrgent(first, second) || conditions.ClusterUrgent(second, derive(second, "queues")) {
		t.Error("only a new resource is urgent")
	}
}

func TestDefinitionTakesInAClustersObjectsAndNotItsOutage(t *testing.T) {
	old := time.Unix(1, 0)
	sum := conditions.Sync{
		Counts: v1alpha1.ObjectCounts{Failing: 1}, Pending: conditions.Pile{Count: 1, Since: time.Now()},
	}
	sum.Absorb(conditions.Sync{
		Err: because("Dead"), Starting: true, Warnings: []string{"w"},
		Counts: v1alpha1.ObjectCounts{Failing: 2}, Pending: conditions.Pile{Count: 2, Since: old},
	})
	if sum.Err != nil || sum.Starting || sum.Warnings != nil || sum.Counts.Failing != 3 ||
		sum.Pending != (conditions.Pile{Count: 3, Since: old}) {
		t.Errorf("got %+v", sum)
	}
}
