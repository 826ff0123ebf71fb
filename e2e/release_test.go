package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestOriginalsAreAlwaysReleased(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret, "filter: {resource: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}"}})
	use := func(name string) (source, original, copied testbed.Object) {
		t.Helper()
		original = newSecret(s.tenant.Client, "default", name, name, "finalizers: [example.com/other]")
		source, _ = s.order(name, "{secret: "+name+"}")
		copied = s.Service.Secret(s.tenant.Cluster, name)
		awaitPassword(copied, name)
		original.Expect("metadata.finalizers.1", finalizer)
		return source, original, copied
	}
	released := func(original, copied testbed.Object) {
		t.Helper()
		original.Await("metadata.[finalizers,annotations.@keys]", `[["example.com/other"],["kcp.io/cluster"]]`)
		testbed.Must(t, copied.Gone())
	}

	source, original, copied := use("repointed")
	source.Patch("spec: {secret: another}")
	released(original, copied)

	source, original, copied = use("primary-deleted")
	s.CopyOf(s.tenant, source).Delete() // The record of the use goes with it, and comes back.
	s.barrier()
	source.Delete()
	source.AwaitGone()
	original.Expect("metadata.finalizers.#", "1")
	released(original, copied)

	source, original, copied = use("original-deleted")
	source.Patch("metadata: {labels: {skip: me}}")
	original.Delete()
	released(original, copied)

	source, original, copied = use("locator-fails")
	source.Patch("spec: {secret: a/b}")
	source.AwaitEvent("spec.related[0].object.reference fails")
	awaitPassword(copied, "locator-fails")
	source.Delete()
	released(original, copied)

	_, original, copied = use("entry-removed")
	source, filteredOriginal, filteredCopy := use("filtered")
	uid := copied.UID()
	s.whileDown(func() { s.definition.JSONPatch("[{op: replace, path: /spec/related/0/identifier, value: renamed}]") })
	copied.Await(testbed.Annotation(record)+"|@fromstr|users.#.entry", `["renamed"]`)
	expectEqual(t, "the UID after the entry was renamed", copied.UID(), uid)
	s.whileDown(func() {
		source.Patch("metadata: {labels: {skip: me}}")
		s.definition.Patch("spec: {related: null}")
	})
	released(original, copied)
	released(filteredOriginal, filteredCopy)
}

func TestNamespaceAndWorkspaceDeletionsRelease(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	other := s.NewTenant()
	for _, tenant := range []*testbed.Tenant{s.tenant, other} {
		tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
		newSecret(tenant.Client, "team", "key", "x")
		tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: team}, spec: {secret: key}}", s.Group)
		awaitPassword(s.Service.Secret(tenant.Cluster, "key"), "x")
	}
	for tenant, doomed := range map[*testbed.Tenant]testbed.Object{s.tenant: s.tenant.Object("v1", "Namespace", "", "team"), other: other.Workspace} {
		doomed.Delete()
		doomed.AwaitGone()
		testbed.Must(t, s.Service.Secret(tenant.Cluster, "key").Gone())
	}
}

func TestWithdrawnClaimDeletesNothingAndBlocksNothing(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{
		`related: [{identifier: key, origin: kcp, kind: Secret, object: {selector: {matchLabels: {use: "yes"}, rewrite: {regex: {pattern: $}}}}}]`}})
	original := newSecret(s.tenant.Client, "default", "key", "x", "labels: {use: 'yes'}")
	source, _ := s.order("db", "{}")
	copied := s.Service.Secret(s.tenant.Cluster, "key")
	awaitPassword(copied, "x")

	s.tenant.Withhold("secrets")
	source.AwaitEvent("must accept the permission claim on secrets")
	s.whileDown(func() {})
	s.agent.AwaitMetric(1, "syncvisor_objects", "failing")
	expectNone(t, "deletions", s.requests(http.MethodDelete))

	source.Delete()
	source.AwaitGone()
	source.AwaitEvent("Warning RelatedObjectNotReleased")
	testbed.Must(t, copied.Gone())

	// The finalizer that was out of reach comes off as soon as it is in the way.
	s.tenant.Withhold()
	original.Delete()
	original.AwaitGone()
}

func TestSharedCopyLosesNoUser(t *testing.T) {
	w := newWorld(t)
	w.Grant("", "secrets")
	agent := w.Agent()
	kinds := []string{"Ant", "Bee", "Cat", "Dog", "Eel"}
	for _, kind := range kinds {
		w.Install(testbed.Kind{Name: kind})
		w.Define(kind, tenantSecret).AwaitReady()
	}
	tenant := w.NewTenant()
	for _, kind := range kinds { // Every kind is served, and watched, before the race starts.
		w.CopyOf(tenant, w.Order(tenant, kind, "warm-up"))
	}
	agent.KCP.Delay(60 * time.Millisecond)
	agent.Service.Delay(60 * time.Millisecond)

	original := newSecret(tenant.Client, "default", "shared", "x")
	sources := make([]testbed.Object, 20)
	testbed.InParallel(t, 20, len(sources), func(i int) error {
		sources[i] = w.Order(tenant, kinds[i%5], fmt.Sprint("user", i), "spec: {secret: shared}")
		return nil
	})
	agent.AwaitSynced(25)
	copied := w.Service.Secret(tenant.Cluster, "shared")
	copied.Await(testbed.Annotation(record)+"|@fromstr|users.#", "5")
	for _, kind := range []string{"ants", "bees", "cats", "dogs", "eels"} {
		original.AwaitText(testbed.Annotation("syncagent.kcp.io/held-by"), kind)
	}
	uid := copied.UID()

	testbed.InParallel(t, 20, 19, func(i int) error { return sources[i].TryDelete() })
	for _, source := range sources[:19] {
		source.AwaitGone()
	}
	original.Patch("stringData: {password: rotated}")
	awaitPassword(copied, "rotated")
	expectEqual(t, "the copy's UID", copied.UID(), uid)
	original.Expect(testbed.Annotation("syncagent.kcp.io/held-by"), "eels."+w.Group)

	sources[19].Delete()
	sources[19].AwaitGone()
	testbed.Must(t, copied.Gone())
	original.Expect("metadata.finalizers", "")
}

// It runs alone, since it keeps two cores busy.
func TestThousandUsersOfOneSecret(t *testing.T) {
	const users = 1000
	w := bed.NewWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	w.Grant("", "secrets")
	definition := w.Define("Widget", tenantSecret)
	agent := w.Launch(testbed.AgentSetup{Direct: true})
	definition.AwaitReady()
	tenant := w.NewTenant()
	original := newSecret(tenant.Client, "default", "shared", "x")
	sources := make([]testbed.Object, users)
	testbed.InParallel(t, 20, users, func(i int) error {
		sources[i] = w.Order(tenant, "Widget", fmt.Sprint("user", i), "spec: {secret: shared}")
		return nil
	})
	agent.AwaitSynced(users)
	copied := w.Service.Secret(tenant.Cluster, "shared")
	uid, writes := copied.UID(), agent.Metric("syncvisor_writes_total")

	original.Patch("stringData: {password: rotated}")
	awaitPassword(copied, "rotated")
	expectEqual(t, "the writes for a rotation", agent.Metric("syncvisor_writes_total")-writes, 1)

	for batch := range 3 { // Each is a wait of its own.
		testbed.InParallel(t, 20, 333, func(i int) error { return sources[1+batch*333+i].TryDelete() })
		agent.AwaitSynced(users - (batch+1)*333)
	}
	expectEqual(t, "the copy's UID", copied.UID(), uid)
	sources[0].Delete()
	copied.AwaitGone()
	original.Await("metadata.finalizers", "")
}

// A hold that went first would let the tenant delete the original unseen, and its copy would stay.
func TestSweepKeepsAHoldUntilTheCopyHasGone(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	early, late := s.orderWithSecrets(s.tenant, "early"), s.orderWithSecrets(s.tenant, "late")
	s.agent.Stop()
	early.source.Patch("metadata: {finalizers: null}")
	early.source.Delete()
	early.copied.Delete()
	s.agent.Service.Refuse(http.StatusInternalServerError, http.MethodDelete, "secrets")
	sweep := s.agent.KCP.Hold(http.MethodDelete, "early-login")
	s.agent.Restart()

	sweep.AwaitHeld() // It has found the late key in use by now.
	late.source.Delete()
	s.agent.Service.AwaitRequests(1, http.MethodDelete, "late-key")
	sweep.Open()
	s.agent.Service.AwaitRequests(2, http.MethodDelete, "early-key")
	early.key.Expect("metadata.finalizers.0", finalizer)
	late.key.Expect("metadata.finalizers.0", finalizer)

	s.agent.Service.Intercept(nil)
	for _, o := range []supplied{early, late} {
		o.key.Await("metadata.finalizers", "")
		testbed.Must(t, o.keyCopy.Gone())
	}
}

func TestHoldsStayUntilTheCopiesHaveBeenListed(t *testing.T) {
	// The list for this entry is forbidden, which must not hide that the other one may yet succeed.
	const forbidden = "[{identifier: other, origin: kcp, kind: Secret, projection: {resource: configmaps}, object: {reference: {path: spec.other}}}, "
	s := newShop(t, setup{grants: []string{"secrets", "configmaps"}, spec: []string{strings.Replace(bothWays, "[", forbidden, 1)}})
	idle, deleted := s.orderWithSecrets(s.tenant, "idle"), s.orderWithSecrets(s.tenant, "deleted")
	s.agent.Stop()
	for _, o := range []supplied{idle, deleted} {
		o.source.Patch("metadata: {finalizers: null}")
		o.source.Delete()
		o.copied.Delete()
	}
	deleted.key.Delete()
	s.agent.Service.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case request.Is("", "/secrets"):
			w.WriteHeader(http.StatusInternalServerError)
		case request.Is("", "/configmaps"):
			w.WriteHeader(http.StatusForbidden)
		default:
			forward.ServeHTTP(w, r)
		}
	})
	s.agent.Restart()

	s.definition.Await(`status.waiting.#(message%"*cannot be released: cannot watch secrets*")#|#`, "2")
	idle.key.Expect("metadata.finalizers.0", finalizer)
	deleted.key.Expect("metadata.finalizers.0", finalizer)

	s.agent.Service.Intercept(nil)
	idle.key.Await("metadata.finalizers", "")
	testbed.Must(t, idle.keyCopy.Gone())
	deleted.key.AwaitGone()
	testbed.Must(t, deleted.keyCopy.Gone())
}
