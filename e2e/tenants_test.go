package e2e_test

import (
	"fmt"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestSecondSourceForANameIsRefused(t *testing.T) {
	w := newWorld(t)
	shared := fmt.Sprintf(`naming: {name: "$remoteName", namespace: %s}`, w.Name)
	s := openShop(t, w, setup{spec: []string{shared}, flags: []string{"--adopt-unlinked"}})
	s.definition.AwaitText("status.warnings", "two tenants can get the same name")
	s.DefineAs("again", fmt.Sprintf("resource: {apiGroup: %s, kind: Widget}, projection: {kind: Gizmo}", s.Group), shared).AwaitReady()
	first, copied := s.order("db", "{owner: first}")
	copied.SetStatus("{password: hunter2}")
	first.Await("status.password", "hunter2")

	other := s.NewTenant()
	for _, rival := range []testbed.Object{s.Order(other, "Widget", "db", "spec: {owner: rival}"), s.Order(s.tenant, "Gizmo", "db", "spec: {owner: rival}")} {
		rival.AwaitEvent("the name of its copy is taken")
		expectAbsent(t, "the event", rival.Events(), s.tenant.Cluster, s.Name)
		rival.Expect("status", "")
		rival.Delete()
		rival.AwaitGone()
		copied.Expect("[spec.owner,metadata.deletionTimestamp]", `["first"]`)
	}

	waiting := s.Order(other, "Widget", "db", "spec: {owner: next}")
	s.definition.AwaitText("status.failures", s.tenant.Cluster)
	first.Delete()
	s.CopyOf(other, waiting).Expect("[spec.owner,status]", `["next"]`)
}

func TestUnlinkedObjectIsTakenOnlyOnRequest(t *testing.T) {
	w := newWorld(t)
	s := openShop(t, w, setup{spec: []string{fmt.Sprintf(`naming: {name: "$remoteName", namespace: %s}`, w.Name)}})
	existing := s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s}, spec: {size: 50, list: [a]}}", s.Group, s.Name)
	source := s.Order(s.tenant, "Widget", "db", "spec: {size: 1, list: [b]}")
	s.definition.AwaitText("status.failures", "--adopt-unlinked")
	source.Delete()
	source.AwaitGone()
	existing.Expect("[metadata.generation,metadata.labels,metadata.deletionTimestamp]", "[1]")

	s.agent.Stop()
	s.Agent("--adopt-unlinked")
	s.Order(s.tenant, "Widget", "db", "spec: {size: 1, list: [b]}")
	s.CopyOf(s.tenant, source).Expect("spec", `{"list":["a"],"size":50}`)
	source.Patch("spec: {size: 60}")
	existing.Await("spec", `{"list":["a"],"size":60}`)
}

func TestLinksCannotBeForgedOrBorrowed(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1}")
	labels, annotations := copied.Get("metadata.labels"), copied.Get("metadata.annotations")

	attacker := s.NewTenant()
	forged := attacker.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: x, namespace: default, labels: %s, annotations: %s}}", s.Group, labels, annotations)
	s.CopyOf(attacker, forged).Expect(testbed.Annotation("syncagent.kcp.io/remote-object-name"), "x")
	forged.Delete()
	forged.AwaitGone()

	decoy := func(name, metadata string) testbed.Object {
		return s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, namespace: %s, %s}, spec: {decoy: true}}", s.Group, name, copied.Namespace, metadata)
	}
	decoys := []testbed.Object{decoy("with-labels", "labels: "+labels), decoy("with-both", "labels: "+labels+", annotations: "+annotations)}
	copied.Delete()
	copied.Await("spec.size", "1")

	s.edit("{%s}", plainNames)
	for _, damage := range []string{"labels: null", "annotations: null", "labels: {syncagent.kcp.io/remote-object-cluster: " + attacker.Cluster + "}"} {
		s.whileDown(func() { copied.Patch("metadata: {%s}", damage) })
		copied.Await("[metadata.labels,metadata.annotations]", "["+labels+","+annotations+"]")
	}
	expectEqual(t, "the number of widgets", len(s.Copies("Widget").List("")), 3)

	source.Delete()
	source.AwaitGone()
	for _, decoy := range decoys {
		decoy.Expect("[spec,metadata.deletionTimestamp]", `[{"decoy":true}]`)
	}
}

// Every kcp has a cluster named root, so two of them can have sources that look exactly alike.
func TestTwoKCPsShareAServiceCluster(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	definition := w.Define("Widget")
	secondKCP := testbed.StartKCP(t, "127.0.0.1")
	second := secondKCP.NewProvider(t, "provider")
	order := func(provider *testbed.Provider, owner string) (*testbed.Tenant, testbed.Object) {
		tenant := provider.BindRoot()
		return tenant, w.Order(tenant, "Widget", "db", "spec: {owner: "+owner+"}")
	}

	secondAgent := w.Launch(testbed.AgentSetup{KCP: second.AgentConfig(), Direct: true}, "--namespace=second")
	definition.AwaitReady()
	tenant, source := order(second, "second")
	copied := w.CopyOf(tenant, source)

	// Its kcp stops for good, which must not cost it the copy either.
	secondKCP.Kill()
	definition.AwaitCondition("Syncing", "EndpointUnavailable")
	secondAgent.Stop()

	w.Agent()
	_, namesake := order(w.Provider, "first")
	definition.AwaitText("status.failures", "a namesake that another installation serves")
	namesake.Delete()
	namesake.AwaitGone()
	definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":0}`)
	copied.Expect("[spec.owner,metadata.deletionTimestamp]", `["second"]`)
}

func TestDefinitionMovesToAnotherAgent(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1}")
	uid := copied.UID()
	s.Agent("--agent-name=other", "--published-resource-selector=world="+s.Name+"-other")
	s.definition.Patch("metadata: {labels: {world: %s-other}}", s.Name)
	copied.Await(testbed.Label("syncagent.kcp.io/agent-name"), "other")
	source.Patch("spec: {size: 2}")
	copied.Await("[spec.size,metadata.uid]", fmt.Sprintf("[2,%q]", uid))
}
