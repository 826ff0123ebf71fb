package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestDeletionWaitsForTheCopy(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{}")
	copied.Patch("metadata: {finalizers: [example.com/operator]}")
	source.Patch("metadata: {finalizers: [example.com/before, %s, example.com/after]}", finalizer)
	source.Delete()
	copied.AwaitText("metadata", "deletionTimestamp")
	copied.SetStatus("{phase: Deleting}")
	source.Await("status.phase", "Deleting")
	source.Expect("metadata.finalizers.#", "3")

	copied.Patch("metadata: {finalizers: null}")
	source.Await("metadata.finalizers", `["example.com/before","example.com/after"]`)
	testbed.Must(t, copied.Gone())

	// The test bed has no garbage collector, so the policy shows in the finalizer that it leaves.
	for policy, left := range map[string]string{"foreground": "foregroundDeletion", "orphan": "orphan"} {
		source, copied := s.order(policy, "{}")
		source.Patch("metadata: {annotations: {syncagent.kcp.io/deletion-propagation-policy: %s}}", policy)
		source.Delete()
		copied.Await("metadata.finalizers.0", left)
		copied.Expect(testbed.Annotation("syncagent.kcp.io/deletion-propagation-policy"), "")
	}
}

func TestDeletionAlwaysFinishes(t *testing.T) {
	s := newShop(t, setup{spec: []string{
		"filter: {resource: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}",
		`mutation: {spec: [{cel: {path: spec.half, expression: "self.spec.size / 2"}}]}`,
	}})
	filtered, _ := s.order("filtered", "{size: 2}")
	filtered.Patch("metadata: {labels: {skip: me}}")
	broken, _ := s.order("broken", "{size: 2}")
	broken.Patch("spec: {size: null}")
	broken.AwaitEvent("ReconcilingError")
	never := s.Order(s.tenant, "Widget", "never-copied", "spec: {}")
	never.AwaitEvent("ReconcilingError")
	namespace := s.tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
	s.CopyOf(s.tenant, s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: team}, spec: {size: 2}}", s.Group))
	leaving := s.NewTenant()
	s.CopyOf(leaving, s.Order(leaving, "Widget", "db", "spec: {size: 2}"))

	doomed := []testbed.Object{filtered, broken, never, namespace, leaving.Workspace}
	for _, object := range doomed {
		object.Delete()
	}
	for _, object := range doomed {
		object.AwaitGone()
	}
	expectEqual(t, "the copies left", len(s.Copies("Widget").List("")), 0)
}

func TestOrphanIsCountedKeptAndRelinked(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1, old: true}")
	uid := copied.UID()
	s.whileDown(func() {
		source.Patch("metadata: {finalizers: null}")
		source.Delete()
		s.definition.Patch("spec: {%s}", plainNames)
	})
	s.definition.Await("status.objects", `{"failing":0,"orphans":1,"synced":0}`)
	s.barrier()

	s.Order(s.tenant, "Widget", "db", "spec: {size: 2}")
	copied.Await("spec", `{"size":2}`)
	expectEqual(t, "the copy's UID", s.CopyOf(s.tenant, source).UID(), uid)
	source.AwaitEvent("Warning ObjectRelinked")
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":1}`)
}

func TestStaleDeletionSparesANamesake(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{}")
	uid := copied.UID()

	// The agent learns of the deletion, but not that the source was forced out and ordered again.
	gate := s.agent.KCP.Hold("", "widgets/db")
	source.Delete()
	gate.AwaitHeld()
	stale := s.agent.KCP.HoldEvents("widgets")
	source.Patch("metadata: {finalizers: null}")
	s.Order(s.tenant, "Widget", "db", "spec: {size: 2}")
	gate.Open()
	copied.Await("spec.size", "2")
	stale.Open()
	expectEqual(t, "the copy's UID", copied.UID(), uid)
}

var endpointList = regexp.MustCompile(`"endpoints":\[([^\]]*)\]`)

// listEndpoints rewrites the endpoints that the agent sees in the slice. $1 stands for the real ones.
func (s *shop) listEndpoints(list string) {
	s.agent.KCP.EditLines(func(_ testbed.Request, line string) string {
		return endpointList.ReplaceAllString(line, `"endpoints":[`+list+`]`)
	})
	slice := s.Object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "", testbed.ExportName)
	slice.Patch("metadata: {annotations: {touched: v%s}}", slice.Get("metadata.resourceVersion"))
}

func TestAbsenceDeletesNothing(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--resync-period=100ms"}})
	source, copied := s.order("db", "{size: 0}")
	uid, size := copied.UID(), 0
	recovers := func() {
		t.Helper()
		size++
		s.definition.AwaitCondition("Syncing", "Syncing")
		source.Patch("spec: {size: %d}", size)
		copied.Await("spec.size", source.Get("spec.size"))
	}

	for _, code := range []int{http.StatusBadGateway, http.StatusNotFound} {
		s.agent.KCP.Refuse(code, "", "/services/")
		s.definition.AwaitCondition("Syncing", "EndpointUnavailable")
		s.agent.KCP.Intercept(nil)
		recovers()
	}

	s.listEndpoints("")
	s.definition.AwaitCondition("Syncing", "NoTenants")
	s.agent.KCP.AwaitWatches(0, "widgets")
	s.listEndpoints("$1")
	recovers()

	rights := s.Object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "syncvisor")
	rights.JSONPatch("[{op: replace, path: /subjects/0/name, value: nobody}]")
	testbed.Eventually(t, func() error {
		s.agent.KCP.CutWatches()
		return s.definition.Has(testbed.Condition("Syncing", "reason"), "EndpointUnavailable")
	})
	rights.JSONPatch("[{op: replace, path: /subjects/0/name, value: %s}]", testbed.KCPUser)
	recovers()

	var firstList *testbed.Gate
	s.whileDown(func() { firstList = s.agent.KCP.Hold(http.MethodGet, "widgets") })
	firstList.AwaitHeld()
	s.definition.AwaitCondition("Syncing", "Starting")
	s.definition.Expect("status.objects.orphans", "0")
	firstList.Open()
	recovers()

	expectEqual(t, "the copy's UID", copied.UID(), uid)
	expectNone(t, "deletions", s.requests(http.MethodDelete))
}

func TestDeadShardHoldsUpNoOther(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	gate := s.agent.KCP.Hold("", "/dead-shard/")
	s.listEndpoints(`{"url":"` + s.agent.KCP.URL + `/dead-shard"},$1`)
	gate.AwaitHeld()
	s.barrier()
	s.definition.Patch("spec: {%s}", plainNames)
	s.definition.Await("status.runningGeneration", "2")
	s.barrier()
}

func TestCopyThatArrivesLateIsDeletedWithItsSource(t *testing.T) {
	for name, between := range map[string]func(*shop, func()){
		"under the same child": func(_ *shop, act func()) { act() },
		"after a restart":      (*shop).whileDown,
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setup{})
			s.barrier() // It makes the tenant's namespace.
			lost, deliver := s.agent.Service.Stray(http.MethodPost, "/widgets")
			source := s.Order(s.tenant, "Widget", "db", "spec: {}")
			lost.AwaitHeld()
			between(s, func() {
				s.forgetRequests()
				source.Delete()
			})

			// The agent now looks for the copy, and finds none.
			testbed.Eventually(t, func() error {
				return testbed.Unless(s.agent.Metric("syncvisor_objects", "failing") == 0 && len(s.requests(http.MethodGet, "/widgets", "labelSelector")) > 0, "the agent has not looked")
			})
			s.forgetRequests()
			deliver()
			source.AwaitGone()
			expectEqual(t, "the copies left", len(s.Copies("Widget").List("")), 0)
			expectEqual(t, "the deletions", len(s.requests(http.MethodDelete, "/widgets")), 1)
		})
	}
}

func TestCopyWhoseAnswerBreaksOffIsNotLeftBehind(t *testing.T) {
	s := newShop(t, setup{spec: []string{plainNames}})
	s.barrier()
	s.agent.Service.HoldEvents("/widgets")
	var creations atomic.Int32
	s.agent.Service.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case !request.Is(http.MethodPost, "/widgets"):
			forward.ServeHTTP(w, r)
		case creations.Add(1) > 1:
			http.Error(w, "no", http.StatusForbidden)
		default:
			forward.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusCreated)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	})
	source, copied := s.order("db", "{}")
	source.Delete()
	copied.AwaitGone()
}
