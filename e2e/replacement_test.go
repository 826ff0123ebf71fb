package e2e_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestInvalidEditKeepsTheOldChildAcrossRestarts(t *testing.T) {
	s := newShop(t, setup{spec: []string{plainNames}})
	s.Service.InstallCRD(s.CRD(testbed.Kind{Name: "Forbidden"}))
	schemas := s.Export().Get("spec.latestResourceSchemas")

	for i, edit := range []struct{ spec, reason, text string }{
		{`{naming: {name: "{{ nope }}"}, projection: {kind: Gizmo}}`, "InvalidSpec", "spec.naming.name"},
		{`{naming: {name: other}, resource: {kind: Unknown}}`, "KindNotFound", "spec.resource"},
		{`{resource: {kind: Forbidden}}`, "MissingRights", "may not get, list, watch, create, patch, delete forbiddens." + s.Group},
	} {
		s.definition.Patch("spec: " + edit.spec)
		s.definition.AwaitCondition("Ready", edit.reason)
		s.definition.AwaitText(message("Valid"), edit.text)
		s.definition.AwaitEvent("Warning " + edit.reason)
		expectEqual(t, "Stalled", s.definition.Get(testbed.Condition("Stalled", "status")) == "True", edit.reason == "InvalidSpec")

		_, copied := s.order(fmt.Sprint("before", i), "{}")
		expectEqual(t, "the name", copied.Name, fmt.Sprint("before", i))
		s.agent.Kill()
		s.agent.Restart() // A bad definition does not make the pod unready.
		_, copied = s.order(fmt.Sprint("after", i), "{}")
		expectEqual(t, "the name after a restart", copied.Name, fmt.Sprint("after", i))

		s.definition.AwaitCondition("Syncing", "Syncing")
		s.definition.Expect("status.runningGeneration", "1")
		s.Export().Expect("spec.latestResourceSchemas", schemas)
	}

	s.Grant(s.Group, "forbiddens")
	s.definition.AwaitCondition("Ready", "CopiesExist")
	widgets := s.tenant.Object(s.Group+"/v1", "Widget", "default", "")
	for _, source := range widgets.List("") {
		widgets.Named("default", source.Get("metadata.name").Str).Delete()
	}
	s.definition.AwaitReady()
	s.definition.Expect("status.runningGeneration", "4")
}

func TestDrainFinishesWorkInFlightAndMissesNothing(t *testing.T) {
	s := newShop(t, setup{spec: []string{`naming: {name: "old-$remoteName"}`}, flags: []string{"--drain-timeout=80s"}})
	edited, editedCopy := s.order("edited", "{size: 1}")
	deleted, deletedCopy := s.order("deleted", "{}")

	gate := s.agent.Service.Hold(http.MethodPost, "widgets")
	inFlight := s.Order(s.tenant, "Widget", "in-flight")
	gate.AwaitHeld()
	s.definition.Patch(`spec: {naming: {name: "new-$remoteName"}}`)
	s.definition.AwaitCondition("Syncing", "Replacing")

	edited.Patch("spec: {size: 2}")
	deleted.Delete()
	created := s.Order(s.tenant, "Widget", "created")
	expectEqual(t, "the running children", s.agent.Metric("syncvisor_children", "running"), 0)
	editedCopy.Expect("spec.size", "1")

	gate.Open()
	editedCopy.Await("spec.size", "2")
	deletedCopy.AwaitGone()
	expectEqual(t, "the copy made in the gap", s.CopyOf(s.tenant, created).Name, "new-created")
	s.barrier()
	expectEqual(t, "the copy that was in flight", s.CopyOf(s.tenant, inFlight).Name, "old-in-flight")
	expectEqual(t, "the cancelled requests", gate.Abandoned(), 0)
}

func TestDrainCancelsAtTheTimeout(t *testing.T) {
	s := newShop(t, setup{spec: []string{`naming: {name: "old-$remoteName"}`}, flags: []string{"--drain-timeout=1s"}})
	gate := s.agent.Service.Hold(http.MethodPost, "widgets")
	source := s.Order(s.tenant, "Widget", "db")
	gate.AwaitHeld()
	s.edit(`{naming: {name: "new-$remoteName"}}`)
	testbed.Eventually(t, func() error { return testbed.Unless(gate.Abandoned() > 0, "the request was not cancelled") })
	gate.Open()
	expectEqual(t, "the name", s.CopyOf(s.tenant, source).Name, "new-db")
}

func TestStuckDefinitionDelaysNoOther(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--drain-timeout=80s"}})
	s.Install(testbed.Kind{Name: "Gadget"})
	s.Install(testbed.Kind{Name: "Slow"})

	// One is stuck in its drain, and another in publishing.
	draining := s.agent.Service.Hold(http.MethodPost, "widgets")
	s.Order(s.tenant, "Widget", "db")
	draining.AwaitHeld()
	s.definition.Patch(`spec: {naming: {name: x}}`)
	s.definition.AwaitCondition("Syncing", "Replacing")
	publishing := s.agent.KCP.Hold(http.MethodPost, "apiresourceschemas")
	slow := s.Define("Slow")
	publishing.AwaitHeld()
	s.agent.KCP.Intercept(nil)

	s.Define("Gadget").AwaitReady()
	s.CopyOf(s.tenant, s.Order(s.tenant, "Gadget", "g"))
	s.definition.AwaitCondition("Syncing", "Replacing")
	slow.AwaitCondition("Ready", "Starting")
}

func TestFailedStartIsRetried(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	agent := w.Agent()
	agent.Service.Refuse(http.StatusInternalServerError, http.MethodGet, "/v1/widgets")
	agent.KCP.Refuse(http.StatusForbidden, http.MethodPatch, "apiexports")

	definition := w.Define("Widget")
	definition.AwaitCondition("Syncing", "WatchFailed")
	agent.Service.Intercept(nil)
	definition.AwaitCondition("Published", "ExportRejected")
	agent.KCP.Intercept(nil)
	definition.AwaitReady()
}

func TestDefinitionFollowsItsCRD(t *testing.T) {
	w := newWorld(t)
	w.Grant(w.Group, "widgets")
	agent := w.Agent()
	definition := w.Define("Widget", "projection: {scope: Namespaced}")
	definition.AwaitCondition("Ready", "KindNotFound")

	crd := w.Service.InstallCRD(w.CRD(testbed.Kind{Name: "Widget"}))
	definition.AwaitReady()
	tenant := w.NewTenant()
	source := w.Order(tenant, "Widget", "db", "spec: {size: 1}")
	w.CopyOf(tenant, source)

	crd.Delete()
	crd.AwaitGone()
	definition.AwaitCondition("Valid", "KindNotFound")
	definition.AwaitCondition("Syncing", "NotRunning")
	agent.Service.AwaitWatches(0, "widgets")
	source.Expect("[spec.size,metadata.deletionTimestamp]", "[1]")

	w.Service.InstallCRD(w.CRD(testbed.Kind{Name: "Widget", Cluster: true}))
	definition.AwaitReady()
	expectEqual(t, "the new copy's namespace", w.CopyOf(tenant, source).Namespace, "")
}

func TestRecreatedDefinitionStartsAfresh(t *testing.T) {
	s := newShop(t, setup{})
	s.definition.Delete()
	s.Define("Widget", `naming: {name: "{{"}`)
	s.definition.AwaitCondition("Syncing", "NotRunning")
	s.agent.KCP.AwaitWatches(0, "widgets")

	s.definition.Delete()
	s.Define("Widget", plainNames).AwaitReady()
	_, copied := s.order("db", "{}")
	expectEqual(t, "the name", copied.Name, "db")
}

func TestOlderDefinitionWinsAResource(t *testing.T) {
	s := newShop(t, setup{})
	s.Install(testbed.Kind{Name: "Gadget", Spec: "{type: object}"})
	schemas := s.Export().Get("spec.latestResourceSchemas")
	younger := s.Define("Gadget", "projection: {kind: Widget}")
	younger.AwaitCondition("Ready", "ResourceConflict")
	younger.AwaitText(message("Valid"), s.definition.Name)

	s.whileDown(func() {})
	s.barrier()
	s.Export().Expect("spec.latestResourceSchemas", schemas)

	s.definition.Delete()
	younger.AwaitReady()
	testbed.AwaitCopy(s.Copies("Gadget"), s.tenant, s.Order(s.tenant, "Widget", "db"))
}

func TestNothingLeaks(t *testing.T) {
	s := newShop(t, setup{grants: []string{"secrets"}, spec: []string{credentials("")}})
	s.order("db", "{}")
	s.edit(`{naming: {name: "first"}}`)
	s.barrier()
	ownSeries := func() string {
		names := slices.Sorted(maps.Keys(s.agent.Series()))
		return strings.Join(slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "sync") }), "\n")
	}
	watches := func() int { return s.agent.KCP.Watches() + s.agent.Service.Watches() }
	goroutines, baseWatches, baseSeries := s.agent.Metric("go_goroutines"), watches(), ownSeries()
	awaitBaseline := func() {
		t.Helper()
		testbed.Eventually(t, func() error {
			now := s.agent.Metric("go_goroutines") // A few belong to connections, which come and go.
			return testbed.Unless(now <= goroutines+5 && watches() == baseWatches && ownSeries() == baseSeries,
				"%v goroutines and %d watches, want %v and %d; series:\n%s", now, watches(), goroutines, baseWatches, ownSeries())
		})
	}

	s.forgetRequests()
	for i := range 200 {
		s.definition.Patch(`spec: {naming: {name: "n%d-$remoteName"}}`, i)
		s.definition.Await("status.runningGeneration", fmt.Sprint(i+3))
	}
	awaitBaseline()
	expectNone(t, "new watches on kinds that stayed in use", s.requests("WATCH", "widgets"))

	// They come one after another, so that kcp need not serve a hundred APIs.
	s.Install(testbed.Kind{Name: "Gadget"})
	for i := range 100 {
		definition := s.DefineAs(fmt.Sprint("n", i), fmt.Sprintf("resource: {apiGroup: %s, kind: Gadget}", s.Group))
		definition.Await("status.runningGeneration", "1")
		definition.Delete()
	}
	awaitBaseline()
}

func TestStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	s := newShop(t, setup{})
	s.forgetRequests()
	for i := range 30 {
		s.Order(s.tenant, "Widget", fmt.Sprint("w", i))
	}
	s.definition.Await("status.objects.synced", "30")
	s.definition.Expect("status.observedGeneration", "1")
	s.definition.AwaitEvent("Normal Ready")
	if writes := s.requests("WRITE", "publishedresources"); len(writes) >= 30 {
		t.Errorf("%d status writes for 30 objects", len(writes))
	}

	// A second definition sets off every check there is, and gives the first one's writer time to err.
	s.forgetRequests()
	s.Install(testbed.Kind{Name: "Gadget"})
	gadgets := s.Define("Gadget")
	s.Order(s.tenant, "Gadget", "g")
	gadgets.Await("status.objects.synced", "1")
	expectNone(t, "writes of an unchanged status", s.requests("WRITE", s.definition.Name))
}

// credentials is an entry that gives tenants the Secret which their widget's spec.secret names.
func credentials(more string) string {
	return "related: [{identifier: credentials, origin: service, kind: Secret, object: {reference: {path: spec.secret}}, " + more + "}]"
}
