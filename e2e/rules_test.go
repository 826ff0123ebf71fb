package e2e_test

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestValuesSurviveExactly(t *testing.T) {
	s := newShop(t, setup{spec: []string{plainNames, `mutation: {spec: [
		{delete: {path: spec.private}},
		{regex: {path: 'spec.a\.b', pattern: "(o+)", replacement: "<${1}>"}},
		{template: {path: spec.text, template: '{{ .Value.String }} + & < {{ .LocalObject.metadata.name }}'}},
		{cel: {path: spec.list, expression: "[self.spec.big, null, {'k': 1.5}]"}},
		{cel: {path: spec.nothing, expression: "null"}},
		{cel: {path: spec.home, expression: "other.metadata.namespace"}}],
		status: [{cel: {path: status.big, expression: "value - 1"}}, {delete: {path: status.internal}}]}`}})
	source, copied := s.order("db", `{big: 9007199254740993, private: x, a.b: foo, text: "{{ tenant }}", unset: null, empty: {}}`)
	copied.Expect("metadata.generation", "1")
	copied.Expect("spec", `{"a.b":"f\u003coo\u003e","big":9007199254740993,"empty":{},"home":"`+s.tenant.Cluster+
		`","list":[9007199254740993,null,{"k":1.5}],"nothing":null,"text":"{{ tenant }} + \u0026 \u003c db","unset":null}`)

	source.JSONPatch("[{op: add, path: /spec/empty, value: null}, {op: remove, path: /spec/unset}]")
	copied.Await("spec.[empty,unset]", "[null]")
	copied.SetStatus("{big: 9007199254740995, internal: x}")
	source.Await("status", `{"big":9007199254740994}`)
}

func TestFilters(t *testing.T) {
	s := newShop(t, setup{spec: []string{"filter: {resource: {matchLabels: {sync: 'yes'}}, namespace: {matchLabels: {open: 'yes'}}}"}})
	create := func(namespace, name, label string) testbed.Object {
		return s.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, namespace: %s, labels: {sync: '%s'}}}", s.Group, name, namespace, label)
	}
	s.tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: open, labels: {open: 'yes'}}}")
	closed, unlabelled := create("default", "closed", "yes"), create("open", "unlabelled", "no")
	s.CopyOf(s.tenant, create("open", "matching", "yes"))
	s.definition.Await("status.objects.synced", "1")
	closed.Expect("metadata.finalizers", "")
	unlabelled.Expect("metadata.finalizers", "")

	s.tenant.Object("v1", "Namespace", "", "default").Patch("metadata: {labels: {open: 'yes'}}")
	s.CopyOf(s.tenant, closed)
}

func TestRuleFailsOnlyItsObject(t *testing.T) {
	s := newShop(t, setup{spec: []string{
		`naming: {name: "w-{{ .Object.spec.id }}"}`,
		`mutation: {spec: [{template: {path: spec.pad, template: '{{ repeat (int .Value.Int) "x" }}'}}]}`,
	}})
	missing := s.Order(s.tenant, "Widget", "missing", "spec: {}")
	invalid := s.Order(s.tenant, "Widget", "invalid", "spec: {id: Not_Valid}")
	greedy := s.Order(s.tenant, "Widget", "greedy", "spec: {id: g, pad: 99999999999}")
	s.order("fine", "{id: fine}")

	missing.AwaitEvent("spec.naming.name needs a field")
	invalid.AwaitEvent("metadata.name (invalid value)")
	greedy.AwaitEvent("spec.mutation.spec[0].template fails")
	s.definition.Await("status.objects", `{"failing":3,"orphans":0,"synced":1}`)
	s.definition.AwaitText("status.failures", "MiB of work")
	s.definition.AwaitReady()
	expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 1)

	missing.Patch("spec: {id: found}")
	expectEqual(t, "the name", s.CopyOf(s.tenant, missing).Name, "w-found")
}

func TestObservedGenerationTellsTheTruth(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{Spec: "{type: object, properties: {size: {type: integer, maximum: 100}, tuning: {type: string}}}"},
		spec: []string{`mutation: {spec: [{cel: {path: spec.size, expression: "value * 10.0"}}]}`}})
	source, copied := s.order("db", "{size: 1}")
	const observed = "[metadata.generation,status.observedGeneration,status.conditions.0.observedGeneration,status.note]"
	report := func(generation int, note string) {
		copied.SetStatus("{note: %s, observedGeneration: %d, conditions: [{type: Ready, observedGeneration: %[2]d}]}", note, generation)
	}
	for i := range 4 { // The provider's own edits put the copy's count ahead.
		copied.Patch("spec: {tuning: t%d}", i)
	}
	report(5, "done")
	source.Await(observed, `[1,1,1,"done"]`)

	source.Patch("spec: {size: 2}")
	copied.Await("spec.size", "20")
	report(5, "behind")
	source.Await(observed, `[2,1,1,"behind"]`)
	report(6, "done")
	source.Await(observed, `[2,2,2,"done"]`)

	source.Patch("spec: {size: 11}")
	source.AwaitEvent("these fields were refused: spec.size")
	report(6, "flowing")
	source.Await(observed, `[3,2,2,"flowing"]`)
	expectAbsent(t, "the tenant's event", source.Events(), copied.Name, copied.Namespace, "110")
	s.definition.AwaitText("status.failures", copied.Name, "110")
}

func TestStatusWithoutASubresource(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{NoSubresource: true}})
	source := s.Order(s.tenant, "Widget", "db", "spec: {size: 1}, status: {forged: true}")
	copied := s.CopyOf(s.tenant, source)
	copied.Expect("status", "")
	source.Await("status", "")

	copied.Patch("status: {phase: Ready, observedGeneration: 1}")
	source.Await("[status.phase,status.observedGeneration,metadata.generation]", `["Ready",3,3]`)
	s.forgetRequests()
	s.whileDown(func() {})
	s.agent.AwaitSynced(1)
	expectNone(t, "further writes", s.requests("WRITE", "widgets"))
}

func TestFaultsAreReportedTogether(t *testing.T) {
	w := newWorld(t)
	w.Agent()
	definition := w.Define("Nothing", `naming: {name: '{{ env "HOME" }}', namespace: $typo}`,
		`mutation: {spec: [{}, {regex: {path: .spec, pattern: "("}}], status: [{cel: {path: status.x, expression: "nope +"}}]}`,
		`related: [{identifier: x, origin: kcp, kind: Secret, object: {}}]`)
	definition.AwaitCondition("Valid", "InvalidSpec")
	definition.AwaitText(message("Valid"), "spec.naming.name: the function env", "spec.naming.namespace", "spec.mutation.spec[0]:", "spec.mutation.spec[1].regex.path",
		"spec.mutation.spec[1].regex.pattern", "spec.mutation.status[0].cel.expression", "spec.related[0].object", "has no kind Nothing")
}

func TestCRDAcceptsAndRefusesAsBefore(t *testing.T) {
	t.Parallel()
	service := testbed.NewClient(t, bed.Service.Admin)
	const resource = `resource: {apiGroup: "", kind: ""}`
	related := func(fields string) string {
		return resource + `, related: [{identifier: "", object: {}, ` + fields + "}]"
	}
	const plural = "version: v1, resource: secrets"
	for spec, accepted := range map[string]bool{
		resource: true,
		resource + ", projection: {shortNames: null, categories: null}, mutation: {spec: [{}]}": true,
		related("origin: kcp, kind: Secret, syncStatus: true"):                                  true,
		related(`origin: kcp, group: "", identityHash: h, ` + plural):                           true,
		related("origin: service, syncStatus: true, watch: {byOwner: {}}, " + plural):           true,
		related("origin: service, cleanup: true, cleanupPolicy: MatchOrigin, " + plural):        true,

		"resource: {kind: K}":                                                       false,
		resource + ", synchronization: {}":                                          false,
		resource + ", projection: {scope: Galaxy}":                                  false,
		resource + ", mutation: {spec: [{cel: {path: p}}]}":                         false,
		related("origin: elsewhere, kind: Secret"):                                  false,
		related("origin: kcp, kind: Pod"):                                           false,
		related("origin: kcp"):                                                      false,
		related("origin: kcp, kind: Secret, " + plural):                             false,
		related("origin: kcp, version: v1"):                                         false,
		related("origin: kcp, kind: Secret, group: g"):                              false,
		related("origin: kcp, identityHash: h, " + plural):                          false,
		related("origin: service, syncStatus: true, " + plural):                     false,
		related("origin: kcp, watch: {}, " + plural):                                false,
		related("origin: kcp, watch: {byOwner: {}, bySelector: {}}, " + plural):     false,
		related("origin: service, cleanup: true, cleanupPolicy: Orphan, " + plural): false,
	} {
		_, err := service.TryCreate(testbed.Documents(t, fmt.Sprintf(
			"{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {generateName: admission-}, spec: {%s}}", spec))[0])
		if accepted && err != nil || !accepted && !apierrors.IsInvalid(err) {
			t.Errorf("%s: got %v, want accepted=%t", spec, err, accepted)
		}
	}
}
