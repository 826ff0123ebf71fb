package e2e_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// nameOf returns what a provider types for a tenant.
func nameOf(tenant *testbed.Tenant) string { return strings.TrimPrefix(tenant.Cluster, "cluster-") }

func homeOf(tenant *testbed.Tenant) string { return cmp.Or(tenant.Home, "default") }

// supplied is a widget with a Secret each way.
type supplied struct{ source, copied, key, keyCopy, login, loginCopy testbed.Object }

func (s *shop) orderWithSecrets(tenant *testbed.Tenant, name string) (o supplied) {
	s.t.Helper()
	o.key = newSecret(tenant.Client, homeOf(tenant), name+"-key", "first")
	o.source = s.Order(tenant, "Widget", name, fmt.Sprintf("spec: {size: 1, key: %s-key, login: %[1]s-login}", name))
	o.copied = s.CopyOf(tenant, o.source)
	o.login, o.loginCopy = newSecret(s.Service, o.copied.Namespace, name+"-login", "hunter2"), o.key.Named(o.key.Namespace, name+"-login")
	o.keyCopy = s.Service.Secret(o.copied.Namespace, o.key.Name)
	awaitPassword(o.keyCopy, "first")
	awaitPassword(o.loginCopy, "hunter2")
	return o
}

func TestSuspendedTenantSendsNothingDown(t *testing.T) {
	forEachTenancy(t, setup{grants: secrets, spec: []string{bothWays, syncedFeedback}}, func(t *testing.T, s *shop) {
		other := s.neighbour()
		db, doomed, theirs := s.orderWithSecrets(s.tenant, "db"), s.orderWithSecrets(s.tenant, "doomed"), s.orderWithSecrets(other, "db")

		output, code := s.try("", "suspend", "nosuchtenant1234")
		expectEqual(t, "the exit code with "+output, code, 1)
		s.cli("", "suspend", nameOf(s.tenant), "--dry-run")
		s.definition.Expect("metadata.annotations", "")
		s.cli("", "suspend", nameOf(s.tenant), "--reason", "the invoice is overdue")
		db.source.AwaitEvent("has suspended this tenant, and takes no orders, edits or deletions: the invoice is overdue.")

		db.key.Patch("stringData: {password: second}")
		db.source.Patch("spec: {size: 2}")
		doomed.source.Delete()
		doomed.key.Delete()
		s.Install(testbed.Kind{Name: "Gadget"}) // A definition that is made later has no annotation.
		s.Define("Gadget", syncedFeedback).AwaitReady()
		if s.invitation != nil {
			s.tenant.Apply(s.invitation())
		}
		fresh, gadget := s.Order(s.tenant, "Widget", "fresh", "spec: {}"), s.Order(s.tenant, "Gadget", "fresh", "spec: {}")
		s.whileDown(func() {})
		for _, source := range []testbed.Object{db.source, fresh, gadget} {
			source.AwaitCondition("Synced", "TenantSuspended")
		}
		s.agent.AwaitMetric(4, "syncvisor_objects", `"suspended"`)
		s.definition.Await("status.objects.[synced,suspended]", "[1,3]")

		theirs.source.Patch("spec: {size: 3}")
		theirs.copied.Await("spec.size", "3")
		db.copied.SetStatus("{phase: Running}")
		db.source.Await("status.phase", "Running")
		db.login.Patch("stringData: {password: rotated}")
		awaitPassword(db.loginCopy, "rotated")
		db.copied.Expect("spec.size", "1")
		db.keyCopy.Expect("data.password", encoded("first"))
		doomed.copied.Expect("metadata.deletionTimestamp", "")
		doomed.keyCopy.UID()
		fresh.Expect("metadata.finalizers", "")
		expectEqual(t, "the copies", len(s.Copies("Widget").List(""))+len(s.Copies("Gadget").List("")), 3)
		expectMatch(t, s.cli("", "list", "--state", "suspended"), `/fresh +- +\S+widget +suspended`)

		expectMatch(t, s.cli("", "resume", nameOf(s.tenant), "--dry-run"), "/doomed has been deleted, so its copy")
		s.definition.Patch("metadata: {labels: {alone: %s}}", s.Name)
		output, _ = syncvisor(t, "", append(s.withFlags(s.Service.Config, "offboard", nameOf(s.tenant), "--yes"), "-l", "alone="+s.Name)...)
		expectMatch(t, output, "the selector leaves out")
		s.cli("", "resume", nameOf(s.tenant))
		db.copied.Await("spec.size", "2")
		awaitPassword(db.keyCopy, "second")
		for _, gone := range []testbed.Object{doomed.source, doomed.copied, doomed.key, doomed.keyCopy} {
			gone.AwaitGone()
		}
		fresh.AwaitCondition("Synced", "CopyUpToDate")
		expectAbsent(t, "the first order's events", fresh.Events(), "CopyRecreated")
		s.CopyOf(s.tenant, gadget)
	})
}

func TestOffboardingTouchesOneTenant(t *testing.T) {
	forEachTenancy(t, setup{grants: secrets, spec: []string{bothWays}}, func(t *testing.T, s *shop) {
		other := s.neighbour()
		db, theirs := s.orderWithSecrets(s.tenant, "db"), s.orderWithSecrets(other, "db")
		name, versions := nameOf(s.tenant), func(o supplied) (all string) {
			for _, part := range []testbed.Object{o.source, o.copied, o.key, o.keyCopy, o.login, o.loginCopy} {
				all += part.Get("[metadata.uid,metadata.deletionTimestamp,metadata.finalizers,spec,data]")
			}
			return all
		}
		before, theirsBefore := versions(db), versions(theirs)

		preview := s.cli("", "offboard", name, "--dry-run")
		expectMatch(t, preview, `delete +widgets\S+ `+db.copied.Namespace+"/"+db.copied.Name, `delete related +secrets \S+/db-key`,
			`delete related +secrets \S+/db-login`, `release +widgets\S+ \S+/db `, `release +secrets \S+/db-key`)
		expectAbsent(t, "the preview", preview, other.Cluster)
		for _, arguments := range [][]string{{name}, {"", "--yes"}, {"nosuchtenant1234", "--yes"}} {
			output, code := s.try("no\n", append([]string{"offboard"}, arguments...)...)
			expectEqual(t, "the exit code with "+output, code, 1)
		}
		db.copied.Patch(`metadata: {annotations: {syncagent.kcp.io/paused: "true"}}`)
		output, _ := s.try("", "offboard", name, "--yes")
		expectMatch(t, output, "is paused")
		expectEqual(t, "the objects after the refusals", versions(db), before)
		s.definition.Expect("metadata.annotations", "")

		// The operator needs the tenant's Secret until it has torn the copy down.
		db.copied.Patch("metadata: {annotations: {syncagent.kcp.io/paused: null}, finalizers: [example.com/slow]}")
		output, _ = s.try("yes\n", "offboard", name, "--timeout=0s")
		expectMatch(t, output, `still there \(1\).*example.com/slow`)
		db.keyCopy.UID()
		db.copied.Patch("metadata: {finalizers: null}")
		expectMatch(t, s.cli("", "offboard", name, "--yes"), "is offboarded")
		for _, gone := range []testbed.Object{db.copied, db.keyCopy, db.loginCopy} {
			testbed.Must(t, gone.Gone())
		}

		s.whileDown(func() {})
		s.agent.AwaitMetric(1, "syncvisor_objects", `"suspended"`)
		db.source.Expect("metadata.finalizers", "")
		db.key.Expect("metadata.finalizers", "")
		expectEqual(t, "the copies", len(s.Copies("Widget").List("")), 1)
		expectEqual(t, "the other tenant's objects", versions(theirs), theirsBefore)
		expectMatch(t, s.cli("", "offboard", name, "--yes"), "Actions taken: 0")

		s.cli("", "offboard", nameOf(other), "--yes", "--keep-copies")
		theirs.source.Delete()
		theirs.source.AwaitGone()
		expectMatch(t, s.cli("", "list", "--tenant", nameOf(other)), `/db +\S+ +\S+ +retained`)
		theirs.keyCopy.UID()
		testbed.Must(t, theirs.loginCopy.Gone())
	})
}

func TestOffboardingSparesAnotherAgentsCopies(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays, "filter: {resource: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}"}})
	ours := s.orderWithSecrets(s.tenant, "ours")
	s.Service.Create(`{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s-gold, labels: {gold: %[1]s}},
		spec: {resource: {apiGroup: %s, kind: Widget}, filter: {resource: {matchLabels: {tier: gold}}}, %s}}`, s.Name, s.Group, bothWays)
	s.Agent("--agent-name=gold", "--published-resource-selector=gold="+s.Name)
	key := newSecret(s.tenant.Client, "default", "gold-key", "first")
	source := s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: gold, namespace: default, labels: {tier: gold}}, spec: {key: gold-key}}", s.Group)
	copied := s.CopyOf(s.tenant, source)
	awaitPassword(s.Service.Secret(copied.Namespace, key.Name), "first")
	before := copied.UID() + s.Service.Secret(copied.Namespace, key.Name).UID()

	s.cli("", "offboard", s.tenant.Cluster, "--yes", "--timeout=30s")
	testbed.Must(t, ours.copied.Gone())
	expectEqual(t, "the other agent's objects", copied.UID()+s.Service.Secret(copied.Namespace, key.Name).UID(), before)
	source.Expect("metadata.finalizers.0", finalizer)
}
