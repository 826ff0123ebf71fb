package split_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

type (
	status = v1alpha1.PublishedResourceStatus
	scope  = v1alpha1.AgentScope
)

func onShard(name, partition string) split.Agent {
	return split.Agent{Identity: "ns/" + name, AgentScope: scope{Workspaces: true, Partition: partition}}
}

func onClusters(name, selector string) split.Agent {
	return split.Agent{Identity: "ns/" + name, AgentScope: scope{TenantClusters: true, TenantClusterSelector: selector}}
}

func ready(agent split.Agent, generation int64) split.Report {
	return split.Report{Agent: agent, Evicts: true, Status: status{
		Agent: agent.Identity, ObservedGeneration: generation, RunningGeneration: generation,
		ResourceSchemaName: fmt.Sprint("v", generation),
		Conditions: []metav1.Condition{{
			Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonReady, Message: "Fine.",
			ObservedGeneration: generation, LastTransitionTime: metav1.Unix(1, 0),
		}},
		Objects: &v1alpha1.ObjectCounts{Synced: 1}, Bindings: &v1alpha1.Bindings{Total: 2},
		Rollout: &v1alpha1.RolloutStatus{Pending: 3},
	}}
}

func unready(agent split.Agent, reason string) split.Report {
	report := ready(agent, 1)
	c := &report.Status.Conditions[0]
	c.Status, c.Reason, c.Message = metav1.ConditionFalse, reason, "Not so."
	return report
}

func after(reports ...split.Report) (whole status) {
	for _, report := range reports {
		whole = report.Into(whole, nil)
	}
	return whole
}

func expect[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestWhoKeepsAnEntry(t *testing.T) {
	a, b, whole := onShard("a", "one"), onShard("b", "two"), onShard("whole", "")
	patient, blind, moved := ready(onShard("c", "one"), 1), ready(onShard("b", ""), 1), ready(a, 1)
	patient.Evicts, blind.PartitionUnknown, moved.DefinitionSelector = false, true, "team=other"
	elsewhere := onClusters("a", "x=1")
	elsewhere.Identity = "other/a"
	for name, c := range map[string]struct {
		reports []split.Report
		want    string
	}{
		"one that is alone":       {[]split.Report{ready(whole, 1)}, ""},
		"partitions":              {[]split.Report{ready(b, 1), ready(a, 1)}, "ns/a ns/b"},
		"a new name":              {[]split.Report{ready(a, 1), ready(onShard("c", "one"), 1)}, "ns/c"},
		"an eviction that waits":  {[]split.Report{ready(a, 1), patient}, "ns/a ns/c"},
		"back to one":             {[]split.Report{ready(a, 1), ready(b, 1), ready(whole, 1)}, ""},
		"a slice that is unread":  {[]split.Report{ready(a, 1), ready(b, 1), blind}, "ns/a ns/b"},
		"a definition that moved": {[]split.Report{moved, ready(b, 1)}, "ns/b"},
		"one that only publishes": {[]split.Report{ready(a, 1), ready(split.Agent{Identity: "ns/p"}, 1), ready(a, 1)},
			"ns/a ns/p"},
		"kcp beside clusters": {[]split.Report{ready(onClusters("a", "x=1"), 1), ready(whole, 1)}, "ns/a ns/whole"},
		"another namespace":   {[]split.Report{ready(elsewhere, 1), ready(onClusters("b", ""), 1)}, "ns/b other/a"},
	} {
		var names []string
		for _, entry := range after(c.reports...).Agents {
			names = append(names, entry.Name)
		}
		expect(t, name, strings.Join(names, " "), c.want)
	}
	expect(t, "the partition of one that is blind", after(ready(b, 1), blind).Agents[0].Serves.Partition, "two")
	expect(t, "the warnings of an overlap", len(after(ready(a, 1), patient).Warnings), 1)
	first, second := ready(a, 1), ready(b, 1)
	first.Endpoints, second.Endpoints = []string{"https://one", "https://two"}, []string{"https://two"}
	expect(t, "the warnings of a shard in both slices", len(after(first, second).Warnings), 1)
}

func TestSumLeavesNothingToCorrect(t *testing.T) {
	a, b := unready(onShard("a", "one"), v1alpha1.ReasonEndpointUnavailable), ready(onShard("b", "two"), 1)
	for i := range 8 {
		a.Status.Failures = append(a.Status.Failures, v1alpha1.ObjectFailure{Name: "a", Since: metav1.Unix(int64(2*i), 0)})
		b.Status.Failures = append(b.Status.Failures, v1alpha1.ObjectFailure{Name: "b", Since: metav1.Unix(int64(2*i+1), 0)})
		b.Status.Waiting = append(b.Status.Waiting, v1alpha1.WaitingObject{Since: metav1.Unix(int64(i), 0)})
	}
	a.Status.Warnings = []string{"both", "mine", conditions.UnknownFirstTenant + "0]"}
	b.Status.Warnings = []string{"both"}
	a.Status.SuspendedTenants, b.Status.SuspendedTenants = []string{"old", "new"}, []string{"old"}

	whole := after(a, b)
	expect(t, "the other order", after(b, a), whole)
	for _, report := range []split.Report{a, b} {
		expect(t, "an agent's own part", split.Own(whole, report.Identity), report.Status)
		expect(t, "a second report", report.Into(whole, nil), whole)
	}
	expect(t, "the counts", []int32{whole.Objects.Synced, whole.Bindings.Total, whole.Rollout.Pending}, []int32{2, 4, 6})
	expect(t, "the last failure", whole.Failures[len(whole.Failures)-1].Since.Time, time.Unix(9, 0))
	expect(t, "the warnings", whole.Warnings, []string{"both", "ns/a: mine"})
	expect(t, "the suspended tenants", whole.SuspendedTenants, []string{"old"})
	expect(t, "the identities", split.Identities(&whole), []string{"ns/a", "ns/b"})
	expect(t, "a lone identity", split.Identities(&a.Status), []string{"ns/a"})
	expect(t, "a lone agent's own part", split.Own(a.Status, "ns/b"), a.Status)

	rest, remain := split.Without(whole, "ns/a")
	same := split.SameAgents(rest.Agents, whole.Agents)
	expect(t, "what remains", []any{remain, rest.Agent, same}, []any{true, "ns/b", false})
	rest, remain = split.Without(rest, "ns/b")
	expect(t, "what remains of the last", []any{remain, len(rest.Agents)}, []any{false, 0})
}

func TestReadyIsTheGravestReport(t *testing.T) {
	a, b := onShard("a", "one"), onShard("b", "two")
	for want, reports := range map[string][]split.Report{
		"Ready Fine.":                   {ready(a, 1), ready(b, 1)},
		"Starting ns/b: Not so.":        {ready(a, 1), unready(b, v1alpha1.ReasonStarting)},
		"InvalidSpec Not so.":           {unready(a, v1alpha1.ReasonStarting), unready(b, v1alpha1.ReasonInvalidSpec)},
		"Ready Fine":                    {unready(a, v1alpha1.ReasonDisabled), ready(b, 1)},
		"AgentBehind The agent ns/a ha": {unready(a, v1alpha1.ReasonInvalidSpec), ready(b, 2)},
	} {
		c := meta.FindStatusCondition(after(reports...).Conditions, v1alpha1.ConditionReady)
		if got := c.Reason + " " + c.Message; !strings.HasPrefix(got, want) {
			t.Errorf("Ready is %q, want %q", got, want)
		}
	}
	whole := after(ready(a, 1), ready(b, 2))
	expect(t, "the generations and the schema",
		[]any{whole.ObservedGeneration, whole.RunningGeneration, whole.ResourceSchemaName}, []any{int64(2), int64(1), "v2"})
	upgraded, follower := ready(b, 1), ready(onShard("c", "three"), 1)
	upgraded.Status.ResourceSchemaName, follower.Follows = "new", true
	whole = after(ready(a, 1), ready(b, 1), upgraded, ready(a, 1), follower)
	expect(t, "the schema after an upgrade that only one has seen", whole.ResourceSchemaName, "new")
}

func TestListingIsLeftToTheAgentThatIsAsked(t *testing.T) {
	a, b := ready(onShard("a", "one"), 1), ready(onShard("b", "two"), 1)
	whole := after(a, b)
	whole.Listing = &v1alpha1.Listing{Agent: "ns/b"}
	expect(t, "what the other sees", split.Own(whole, "ns/a").Listing, nil)
	expect(t, "what the other leaves", a.Into(whole, nil).Listing, whole.Listing)
	expect(t, "what that one sees", split.Own(whole, "ns/b").Listing, whole.Listing)
}

func TestExactlyOneAgentAnswersForACopy(t *testing.T) {
	agents := []split.Agent{onClusters("a", "side=a"), onClusters("b", "side=b"), onShard("c", "one"), onShard("d", "two")}
	var reports []split.Report
	for _, agent := range agents {
		reports = append(reports, ready(agent, 1))
	}
	roster := split.Roster{Entries: after(reports...).Agents, Cluster: func(tenant string) (labels.Set, bool) {
		side, registered := strings.CutPrefix(tenant, "cluster-on-")
		return labels.Set{"side": side}, registered
	}}
	by := func(name string) record.Owner { return record.Owner{Agent: record.AgentDigest("ns/" + name)} }
	for _, c := range []struct{ tenant, writer, want string }{
		{"cluster-on-b", "a", "b"}, {"cluster-on-neither", "b", "b"}, {"cluster-left", "retired", "a"},
		{"workspace", "d", "d"}, {"workspace", "retired", "c"}, {"workspace", "a", "c"},
	} {
		answering := slices.DeleteFunc(slices.Clone(agents), func(agent split.Agent) bool {
			roster.Self = agent
			return roster.Anothers(c.tenant, by(c.writer))
		})
		if len(answering) != 1 || answering[0].Name() != c.want {
			t.Errorf("for %+v, these answer: %v", c, answering)
		}
	}
	expect(t, "a lone agent's answer", split.Roster{}.Anothers("workspace", by("d")), false)

	blind := split.Roster{Self: agents[2]}
	expect(t, "what one may clean up that has no entries",
		[]bool{blind.Splits(), blind.MayBeAnothers("workspace", by("d")), blind.MayBeAnothers("workspace", by("c"))},
		[]bool{true, true, false})

	roster.Self = agents[0]
	expect(t, "who hands a cluster over", []bool{
		roster.HandsOver("b", "cluster-on-a"), roster.HandsOver("b", "cluster-on-b"), roster.HandsOver("x", "cluster-on-a"),
	}, []bool{true, false, false})
	expect(t, "the peers", []bool{roster.HasPeer("b"), roster.HasPeer("a")}, []bool{true, false})
	roster.Self = agents[2]
	expect(t, "what a partition cannot see", roster.OfOtherPartition(by("d")), true)
	roster.Self = onShard("c", "")
	expect(t, "what a whole slice cannot see", roster.OfOtherPartition(by("d")), false)
}

func TestRolloutAwaitsEachPeer(t *testing.T) {
	a, b := ready(onShard("a", "one"), 2), ready(onShard("b", "two"), 2)
	awaited := func(generation int64) string {
		return split.Roster{Self: a.Agent, Entries: after(a, b).Agents}.AwaitedPeer(generation)
	}
	expect(t, "before its first tenants are done", awaited(2), "ns/b")
	b.FirstTenantsDone = true
	expect(t, "after that", awaited(2), "")
	expect(t, "for later rules", awaited(3), "ns/b")
}

func TestOnlyAPeerCanBeBehind(t *testing.T) {
	a, b := ready(onShard("a", "one"), 1), ready(onShard("b", "two"), 2)
	roster := split.Roster{Self: a.Agent, Entries: after(a, b).Agents}
	expect(t, "a peer at our generation", roster.PeerBehind(2), false)
	expect(t, "a peer at an earlier one", roster.PeerBehind(3), true)
}
