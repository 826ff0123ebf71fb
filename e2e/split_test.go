package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func (s *shop) awaitAgents(want string) {
	s.t.Helper()
	s.definition.Await("status.agents.#.{name,objects.synced,objects.orphans}", strings.ReplaceAll(want, `"name":"`, `"name":"`+s.Name+"/"))
}

// expectStatusAtRest waits until each agent has looked at the status several times, with no write by any.
func (s *shop) expectStatusAtRest(agents ...*testbed.Agent) {
	s.t.Helper()
	const looks = 5
	count := func(agent *testbed.Agent) float64 {
		return agent.Metric("controller_runtime_reconcile_total", `"status"`)
	}
	var version string
	since := make([]float64, len(agents))
	testbed.Eventually(s.t, func() error {
		now := s.definition.Get("metadata.resourceVersion")
		var err error
		for i, agent := range agents {
			if now != version {
				since[i] = count(agent)
			}
			if count(agent) < since[i]+looks {
				err = fmt.Errorf("the status keeps changing: %s", s.definition.Get("status"))
			}
		}
		version = now
		return err
	})
}

// A fleet is two agents, east and west, that have a plain cluster each.
type fleet struct {
	*shop
	east, west               *testbed.Agent
	eastCluster, westCluster *testbed.TenantCluster
}

func sideFlags(side string) []string {
	return []string{"--agent-name", side, "--tenant-cluster-selector", "side=" + side}
}

func newFleet(t *testing.T, spec ...string) *fleet {
	t.Helper()
	t.Parallel()
	f := &fleet{shop: stock(t, bed.NewPlainWorld(t), setup{grants: secrets, spec: spec, flags: sideFlags("east")})}
	f.east, f.west = f.agent, f.Agent(sideFlags("west")...)
	f.awaitAgents(`[{"name":"east","synced":0,"orphans":0},{"name":"west","synced":0,"orphans":0}]`)
	join := func(number int, side string) *testbed.TenantCluster {
		c := f.NewCluster(bed.Cluster(number))
		c.Apply(c.Invitation("--namespaces", c.Home, "--agent-name", side))
		c.Register()
		c.Registration.Patch("metadata: {labels: {side: %s}}", side)
		c.Registration.AwaitReady()
		return c
	}
	f.eastCluster, f.westCluster = join(0, "east"), join(1, "west")
	return f
}

func TestSelectorsSplitClusters(t *testing.T) {
	f := newFleet(t, bothWays)
	f.orderWithSecrets(f.eastCluster.Tenant, "db")
	db, lost := f.orderWithSecrets(f.westCluster.Tenant, "db"), f.orderWithSecrets(f.westCluster.Tenant, "lost")
	f.awaitAgents(`[{"name":"east","synced":1,"orphans":0},{"name":"west","synced":2,"orphans":0}]`)
	f.definition.AwaitReady()
	f.definition.Expect("status.objects", `{"failing":0,"orphans":0,"synced":3}`)
	f.expectStatusAtRest(f.east, f.west)
	expectNone(t, "writes for the other's cluster", f.east.Service.Requests("WRITE", f.westCluster.Name))
	f.east.AwaitMetric(1, "syncvisor_tenant_clusters")

	// While west is away, east sees its copy go, and must not clean up after it.
	// That holds even if it has lost west's entry.
	f.west.Stop()
	f.definition.Patch("spec: {%s}", class("new"))
	f.definition.AwaitCondition("Ready", "AgentBehind")
	testbed.Must(t, f.definition.TryPatch("status: {agents: null}", "status"))
	f.awaitAgents(`[{"name":"east","synced":1,"orphans":2}]`)
	db.copied.Delete()
	lost.source.Patch("metadata: {finalizers: null}")
	lost.source.Delete()
	f.expectStatusAtRest(f.east)
	db.keyCopy.UID()
	f.west.Restart()
	f.definition.AwaitReady()
	f.awaitAgents(`[{"name":"east","synced":1,"orphans":0},{"name":"west","synced":1,"orphans":1}]`)

	f.westCluster.Registration.Patch("metadata: {labels: {side: east}}")
	f.awaitAgents(`[{"name":"east","synced":2,"orphans":1},{"name":"west","synced":0,"orphans":0}]`)
	f.westCluster.Registration.Await("status.agent", f.Name+"/east")
	f.westCluster.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", f.crd.Name).Await(testbed.Label("syncagent.kcp.io/agent-name"), "east")
	db.source.Patch("spec: {size: 2}")
	db.copied.Await("spec.size", "2")

	f.westCluster.Registration.Patch("metadata: {labels: {side: neither}}")
	f.westCluster.Registration.AwaitCondition("Ready", "NotSelected")
	f.definition.Await("status.objects", `{"failing":0,"orphans":2,"synced":1}`)
}

func TestSplitAgentsSumUpFailuresAndSuspensions(t *testing.T) {
	f := newFleet(t)
	f.west.Service.Refuse(http.StatusForbidden, http.MethodPost, "widgets")
	for i := range 12 {
		f.Order(f.westCluster.Tenant, "Widget", fmt.Sprint("w", i), "spec: {}")
	}
	source := f.Order(f.eastCluster.Tenant, "Widget", "db", "spec: {size: 1}")
	copied := f.CopyOf(f.eastCluster.Tenant, source)
	f.definition.Await("status.[objects.synced,objects.failing,failures.#]", "[1,12,10]")
	output := f.cli("", "status", f.definition.Name, "--all")
	expectEqual(t, "the failures in\n"+output, strings.Count(output, f.westCluster.Cluster+"|"), 12)
	expectMatch(t, output, `/west +- +side=west +True +1 +0 +12 +0`)

	f.cli("", "offboard", f.eastCluster.Name, "--yes", "--agent-name", "west")
	f.definition.Expect("status.suspendedTenants", fmt.Sprintf("[%q]", f.eastCluster.Cluster))
	copied.AwaitGone()
}

func TestSplitRolloutWaitsForAnotherAgentsFirstTenant(t *testing.T) {
	f := newFleet(t, class("old"))
	canary := f.CopyOf(f.eastCluster.Tenant, f.Order(f.eastCluster.Tenant, "Widget", "db", "spec: {class: any}"))
	other := f.CopyOf(f.westCluster.Tenant, f.Order(f.westCluster.Tenant, "Widget", "db", "spec: {class: any}"))
	refusal := f.east.Service.Hold(http.MethodPatch, "widgets")
	f.edit("{%s, rollout: {firstTenants: [%s]}}", class("new"), f.eastCluster.Name)
	refusal.AwaitHeld()
	f.awaitRollout("WaitingForFirstTenants", 0, 2)
	f.expectStatusAtRest(f.west)
	other.Expect("spec.class", "old")
	f.definition.Expect("status.warnings", "")
	refusal.Open()
	canary.Await("spec.class", "new")
	f.awaitRollout("RolledOut", 2, 0)
}

// newTidyFleet removes empty namespaces.
func newTidyFleet(t *testing.T) *fleet {
	t.Helper()
	f := newFleet(t, ownNamespaces)
	f.Grant("", "namespaces")
	f.GrantRules(`[{apiGroups: ["*"], resources: ["*"], verbs: [list]}]`)
	f.edit("{namespaces: {removeEmpty: true}}")
	return f
}

// vacate orders an object and deletes it again. It returns the namespace that its copy was in.
func (f *fleet) vacate(c *testbed.TenantCluster, kind string) testbed.Object {
	f.t.Helper()
	source := f.Order(c.Tenant, kind, "db", "spec: {}")
	copied := f.CopyOf(c.Tenant, source)
	source.Delete()
	source.AwaitGone()
	return f.Service.Object("v1", "Namespace", "", copied.Namespace)
}

func TestSplitAgentRemovesOnlyItsOwnTenantsNamespaces(t *testing.T) {
	f := newTidyFleet(t)
	theirs := f.vacate(f.westCluster, "Widget")
	f.west.Stop()
	f.vacate(f.eastCluster, "Widget").Await("status.phase", "Terminating")
	expectNone(t, "deletions of the other's namespace", f.east.Service.Requests(http.MethodDelete, theirs.Name))
	f.west.Restart()
	theirs.Await("status.phase", "Terminating")
}

func TestSplitAgentRemovesTheNamespacesOfAClusterThatMovesToIt(t *testing.T) {
	f := newTidyFleet(t)
	theirs := f.vacate(f.westCluster, "Widget")
	f.west.Stop()
	f.vacate(f.eastCluster, "Widget").Await("status.phase", "Terminating")
	f.expectStatusAtRest(f.east) // By then only the move can make it look at namespaces again.
	f.westCluster.Registration.Patch("metadata: {labels: {side: east}}")
	theirs.Await("status.phase", "Terminating")
}

func TestSplitAgentsRemoveNoNamespaceThatTenantsShare(t *testing.T) {
	f := newTidyFleet(t)
	f.edit("{naming: {namespace: %s-all}}", f.Name)
	shared := f.vacate(f.eastCluster, "Widget")
	f.definition.AwaitText("status.warnings", "no namespace is removed")

	// A younger namespace of another definition shows that the shared one would have gone by now.
	f.Install(testbed.Kind{Name: "Gadget"})
	f.Define("Gadget", ownNamespaces, "namespaces: {removeEmpty: true}").AwaitReady()
	f.eastCluster.Apply(f.eastCluster.Invitation("--namespaces", f.eastCluster.Home, "--agent-name", "east"))
	f.vacate(f.eastCluster, "Gadget").Await("status.phase", "Terminating")
	shared.Expect("status.phase", "Active")

	f.edit("{%s}", ownNamespaces)
	f.definition.Await("status.warnings", "")
	shared.Await("status.phase", "Terminating")
}

func TestSplitThatIsSetUpWronglySaysSo(t *testing.T) {
	f := newFleet(t)
	f.west.Stop()
	f.Agent("--enable-leader-election", "--agent-name", "west", "--tenant-cluster-selector", "side")
	f.Service.Object("coordination.k8s.io/v1", "Lease", f.Name, "syncagent.west").AwaitText("metadata.annotations", "selector=side")
	f.Agent("--enable-leader-election", "--agent-name", "west", "--tenant-cluster-selector", "side=north").AwaitLog("had other tenants")

	f.east.Stop() // Otherwise either may have the last word in the cluster's status.
	f.eastCluster.Registration.Patch("spec: {definitionSelector: {matchLabels: {world: %s}}}", f.Name)
	f.eastCluster.Registration.AwaitText("status.conditions", "the agents east and west both select the cluster")

	expectMatch(t, f.eastCluster.Invitation("--agent-name", "west", "--account", "kept"), `name: kept\n`)
	output, _ := syncvisor(t, "", "list", "--kubeconfig", kubeconfig(t, f.Service.Config), "-n", f.Name, "--agent-name", "wets")
	expectMatch(t, output, "no agent wets, only west")
}
