package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestFailingObjectsAreSummedUpAndAllListed(t *testing.T) {
	s := newShop(t, setup{spec: []string{sized}})
	s.definition.AwaitCondition("ObjectsSynced", "ObjectsSynced")
	var sources []testbed.Object
	for i := range 12 {
		sources = append(sources, s.Order(s.tenant, "Widget", fmt.Sprint("w", i), "spec: {}"))
	}
	s.definition.Await("status.[objects.failing,failures.#]", "[12,10]")
	expectMatch(t, s.cli("", "status", s.definition.Name), "Add --all")
	listed := s.cli("", "status", s.definition.Name, "--all", "-o", "json")
	expectEqual(t, "the failures that are listed", gjson.Get(listed, "definitions.0.failures.#").Int(), 12)
	s.definition.Expect("status.listing", "")

	s.definition.AwaitText(message("ObjectsSynced"), "12 objects have been failing", "for 12 such as", "no such key: size")
	s.definition.Expect("["+testbed.Condition("ObjectsSynced", "status")+","+testbed.Condition("Ready", "status")+"]", `["False","True"]`)
	since := s.definition.Get("status.failures.0.since")
	s.whileDown(func() { sources[11].Patch("spec: {size: 1}") })
	s.definition.Await("status.objects.failing", "11")
	s.definition.Expect("status.failures.0.since", since)
	s.definition.Expect(testbed.Condition("ObjectsSynced", "status"), "False")

	s.edit("{mutation: null}")
	s.definition.AwaitCondition("ObjectsSynced", "ObjectsSynced")
}

func TestShardThatAnswers404IsUnavailable(t *testing.T) {
	for name, list := range map[string]string{"beside another": `{"url":"URL/lost-shard"},$1`, "alone": `{"url":"URL/lost-shard"}`} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setup{})
			source, copied := s.order("db", "{}")
			s.agent.KCP.Refuse(http.StatusNotFound, "", "/lost-shard/")
			s.listEndpoints(strings.Replace(list, "URL", s.agent.KCP.URL, 1))
			s.definition.AwaitCondition("Ready", "EndpointUnavailable")
			s.definition.AwaitText(message("Ready"), "/lost-shard")

			s.listEndpoints("$1")
			s.definition.AwaitReady()
			source.Patch("spec: {size: 1}")
			copied.Await("spec.size", "1")
		})
	}
}

func TestSliceThatIsNotValidIsReported(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	definition := w.Define("Widget")
	w.Create("{apiVersion: apis.kcp.io/v1alpha1, kind: APIExportEndpointSlice, metadata: {name: misspelt}, spec: {export: {path: %q, name: %s}, partition: europa}}",
		w.Path, testbed.ExportName)
	w.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "syncvisor").JSONPatch(
		"[{op: add, path: /rules/-, value: {apiGroups: [apis.kcp.io], resources: [apiexportendpointslices], verbs: [get, list, watch]}}]")
	agent := w.Launch(testbed.AgentSetup{}, "--apiexportendpointslice-ref=misspelt")
	definition.AwaitCondition("Ready", "SliceInvalid")
	definition.AwaitText(message("Ready"), "PartitionValid=False")
	answer, _ := agent.Probe("/readyz/kcp")
	expectMatch(t, answer, "PartitionValid=False")

	w.Create("{apiVersion: topology.kcp.io/v1alpha1, kind: Partition, metadata: {name: europa}, spec: {selector: {}}}")
	definition.AwaitReady()
	agent.AwaitReady()
}

func TestKindThatNoTenantCanListIsNotReady(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	clash := s.tenant.InstallCRD(strings.Replace(s.CRD(testbed.Kind{Name: "Wagon"}), "names: {", "names: {shortNames: [gadgets], ", 1))
	s.Install(testbed.Kind{Name: "Gadget"})
	gadgets := s.Define("Gadget")
	gadgets.AwaitCondition("Ready", "NotServed")
	gadgets.AwaitText("status.bindings.problems", s.tenant.Cluster, "does not have the kind")
	s.definition.AwaitReady()

	clash.Delete()
	clash.AwaitGone()
	s.tenant.Binding.Patch("metadata: {annotations: {touched: again}}")
	gadgets.AwaitReady()
}

func TestBindingsThatFallShortAreNamed(t *testing.T) {
	s := newShop(t, setup{grants: []string{"secrets"}, kind: testbed.Kind{Spec: fields("secret: {type: string}")}, spec: []string{credentials("")}})
	const counts = "status.bindings.[total,lagging,missingClaims,problems.#.cluster]"
	wary := s.NewTenant("secrets")
	s.definition.Await(counts, fmt.Sprintf("[2,0,1,[%q]]", wary.Cluster))
	s.definition.AwaitText("status.bindings.problems.0.message", "has not accepted the claims on secrets")
	wary.Withhold()
	s.definition.Await(counts, "[2,0,0]")

	former := s.definition.Get("status.resourceSchemaName")
	wary.InstallCRD(strings.Replace(s.CRD(testbed.Kind{Name: "Wagon"}), "names: {", "names: {shortNames: [wg], ", 1))
	s.upgrade("{op: add, path: /spec/names/shortNames, value: [wg]}")
	s.definition.Await(counts, fmt.Sprintf("[2,1,0,[%q]]", wary.Cluster))
	expectMatch(t, s.cli("", "status", s.definition.Name), "Bindings: 2, of which 1 lag", wary.Cluster+`\S+ +it is on the schema `+former)
	s.agent.AwaitMetric(1, "syncvisor_bindings", "lagging")
}

func TestDefinitionThatLeavesTheSelectorIsNotReady(t *testing.T) {
	s := newShop(t, setup{})
	_, copied := s.order("db", "{}")
	for _, when := range []func(func()){func(act func()) { act() }, s.whileDown} {
		when(func() { s.definition.Patch("metadata: {labels: {world: elsewhere}}") })
		s.definition.AwaitCondition("Ready", "NotSelected")
		s.definition.Expect("status.objects", "")
		ready, exported := s.agent.Series()[`syncvisor_definition_ready{definition="`+s.definition.Name+`"}`]
		expectEqual(t, "whether an alert can fire", exported && ready == 0, true)
		s.definition.Patch("metadata: {labels: {world: %s}}", s.Name)
		s.definition.AwaitReady()
	}
	copied.Expect("metadata.deletionTimestamp", "")
}

func TestWhatWaitsIsNotSynced(t *testing.T) {
	s := newShop(t, setup{grants: []string{"secrets"}, spec: []string{plainNames,
		"related: [{identifier: login, origin: kcp, kind: Secret, object: {reference: {path: spec.secret}}}]"}})
	const counts = "status.objects.[synced,waiting]"
	source, copied := s.order("db", "{}")
	copied.Patch("metadata: {finalizers: [example.com/backup]}")
	copied.Delete()
	s.definition.Await(counts, "[0,1]")
	s.definition.AwaitText("status.waiting.0.message", "takes no edits", "example.com/backup")
	s.definition.Expect("status.waiting.0.since", copied.Get("metadata.deletionTimestamp"))

	source.Delete()
	s.definition.AwaitText("status.waiting.0.message", "its deletion waits", "example.com/backup")
	s.agent.AwaitMetric(1, "syncvisor_deleting_objects")
	expectMatch(t, s.cli("", "status", s.definition.Name), `WAITING OBJECT.*\n.*default/db .*its deletion waits`)
	copied.Patch("metadata: {finalizers: null}")
	source.AwaitGone()
	s.agent.AwaitMetric(0, "syncvisor_deleting_objects")

	original := newSecret(s.tenant.Client, "default", "login", "hunter2")
	s.order("user", "{secret: login}")
	original.AwaitText("metadata.finalizers", finalizer)
	s.agent.AwaitSynced(1)
	s.agent.KCP.Refuse(http.StatusBadGateway, http.MethodPatch, "/secrets/login")
	original.Delete()
	s.definition.AwaitText("status.waiting", `"resource":"secrets"`, `"name":"login"`, "cannot be released")
	s.agent.KCP.Intercept(nil)
	original.AwaitGone()
	s.definition.Await(counts, "[1]")
}

func TestFailedReadOfACRDStartsNoOutdatedRules(t *testing.T) {
	s := newShop(t, setup{spec: []string{`naming: {name: "old-$remoteName"}`}})
	s.barrier()
	var source testbed.Object
	s.whileDown(func() {
		s.definition.Patch("spec: {%s}", plainNames)
		source = s.Order(s.tenant, "Widget", "db", "spec: {}")
		var reads atomic.Int32
		s.agent.Service.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if request.Is(http.MethodGet, "/customresourcedefinitions/widgets") && reads.Add(1)%2 == 1 && reads.Load() < 8 {
				http.Error(w, "no", http.StatusBadGateway) // The read for the former generation would succeed.
				return
			}
			forward.ServeHTTP(w, r)
		})
	})
	expectEqual(t, "the copy's name", s.CopyOf(s.tenant, source).Name, "db")
	expectEqual(t, "the children that were replaced", s.agent.Metric("syncvisor_replacements_total", "replaced"), 0)
}
