package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestObjectsWithinTheLimitsSync(t *testing.T) {
	s := newShop(t, setup{})
	const resources = `{"containerResources":{"requests":{"cpu":"1","memory":"1Gi"},"limits":{"cpu":"1","memory":"1Gi"}}}`
	for name, spec := range map[string]string{
		"paths": `{"values":{"monitoring":{"exporterConfiguration":{` + testbed.Joined(1000, `"component%03d":`+resources) + `}}}}`,
		"bytes": `{"text":"` + strings.Repeat("x", 1_200_000) + `"}`,
		"depth": testbed.Nested(90, 20),
	} {
		source := s.OrderJSON(s.tenant, "Widget", name, spec)
		copied := s.CopyOf(s.tenant, source)
		expectEqual(t, name+": whether the copy has the spec", copied.Get("spec") == source.Get("spec"), true)
		copied.Patch("spec: {operators: field}")
		source.Patch("spec: {size: 2}")
		copied.Await("spec.[size,operators]", `[2,"field"]`)
	}
	annotated := s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: notes, namespace: default, annotations: {example.com/notes: %s}}, spec: {%s}}",
		s.Group, strings.Repeat("x", 200_000), testbed.Joined(2500, "k%04d: v"))
	copied := s.CopyOf(s.tenant, annotated)

	s.agent.AwaitSynced(4)
	s.whileDown(func() { annotated.Patch("spec: {k0000: null}") })
	copied.Await("spec.[k0000,k0001]", `["v"]`)
	s.agent.AwaitSynced(4)
	expectEqual(t, "the writes after a restart", s.agent.Metric("syncvisor_writes_total"), 1)
}

func TestObjectPastALimitIsRefusedAlone(t *testing.T) {
	s := newShop(t, setup{})
	for name, test := range map[string]struct{ spec, want string }{
		"bytes":  {`{"text":"` + strings.Repeat("x", 1_400_000) + `"}`, "bytes, and the limit is 1310720"},
		"depth":  {testbed.Nested(300, 300), "levels of nesting, and the limit is 100"},
		"fields": {"{" + testbed.Joined(12_000, `"field%d":"%[1]d"`) + "}", "more fields than a record"},
	} {
		source := s.OrderJSON(s.tenant, "Widget", name, test.spec)
		source.AwaitEvent("the object is too large")
		source.AwaitEvent(test.want)
		s.barrier()
		expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 0)
		source.Delete()
		source.AwaitGone()
	}
}

func TestRulePastItsCostFailsOnlyItsObject(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--drain-timeout=2s"}, spec: []string{
		"mutation: {spec: [{when: value != null, cel: {path: spec.allow, expression: 'value.filter(x, !(x in self.spec.deny))'}}]}",
	}})
	source := s.OrderJSON(s.tenant, "Widget", "big", `{"allow":[`+testbed.Joined(50_000, `"a%d"`)+`],"deny":[`+testbed.Joined(50_000, `"d%d"`)+`]}`)
	source.AwaitEvent("Warning ReconcilingError")
	s.definition.AwaitText("status.failures", "spec.mutation.spec[0].cel")
	s.edit("{%s}", plainNames)
	_, copied := s.order("small", "{allow: [a, b], deny: [b]}")
	copied.Expect("spec.allow", `["a"]`)
}

func TestUnusedRelatedObjectIsReadOnceItIsUsed(t *testing.T) {
	s := newShop(t, setup{grants: []string{"configmaps"}, spec: []string{plainNames,
		"related: [{identifier: settings, origin: kcp, kind: ConfigMap, object: {reference: {path: spec.settings}}}]"}})
	original := s.tenant.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}, data: {a: b}}")
	s.barrier()
	s.order("db", "{settings: settings}")
	copied := s.Service.Object("v1", "ConfigMap", s.tenant.Cluster, "settings")
	copied.Await("data.a", "b")
	expectEqual(t, "whether its body was read", len(s.agent.KCP.Requests(http.MethodGet, "/configmaps/settings")) > 0, true)

	s.agent.AwaitSynced(1)
	s.whileDown(s.forgetRequests)
	s.agent.AwaitSynced(1)
	original.Patch("data: {a: c}")
	copied.Await("data.a", "c")
	expectNone(t, "reads of a copy that is in use", s.agent.Service.Requests(http.MethodGet, "/configmaps/settings"))
}

func TestListsArePaged(t *testing.T) {
	const count = 130
	s := newShop(t, setup{})
	testbed.InParallel(t, 8, count, func(i int) error {
		s.Order(s.tenant, "Widget", fmt.Sprint("w", i), "spec: {}")
		return nil
	})
	s.agent.AwaitSynced(count)
	s.whileDown(s.forgetRequests)
	s.agent.AwaitSynced(count)
	s.agent.KCP.AwaitRequests(1, http.MethodGet, "/widgets?", "continue=")
	s.agent.Service.AwaitRequests(1, http.MethodGet, "/widgets?", "continue=")
	expectNone(t, "writes", s.requests("WRITE", "/widgets"))
}
