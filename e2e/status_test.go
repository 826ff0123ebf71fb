package e2e_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestObservedGenerationIsTranslatedAtAnyDepth(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("route", "{host: a}")
	copied.Patch("spec: {operators: field}")
	observe := func(generation int, phase string) {
		t.Helper()
		copied.SetStatus(`{phase: %s, observedGeneration: "%d", parents: [{parentRef: {name: a}, conditions: [{type: Ready, observedGeneration: %[2]d}]}]}`, phase, generation)
		source.Await("status.phase", phase)
	}
	const observed = "status.[observedGeneration,parents.0.conditions.0.observedGeneration]"
	observe(2, "First")
	source.Expect(observed, `["1",1]`)
	source.Patch("spec: {host: b}")
	copied.Await("spec.host", "b")
	observe(2, "Unaware")
	source.Expect(observed, `["1",1]`)
	observe(3, "Aware")
	source.Expect(observed, `["2",2]`)
}

func TestPartlyRefusedStatusSettlesWithoutASubresource(t *testing.T) {
	s := newShop(t, setup{
		kind: testbed.Kind{NoSubresource: true, Status: fields("observedGeneration: {type: integer}, phase: {type: string, enum: [Up]}")},
		spec: []string{"mutation: {status: [{when: value != null, regex: {path: status.phase, replacement: Unknown}}]}"},
	})
	source, copied := s.order("db", "{}")
	copied.Patch("status: {observedGeneration: 2, phase: Up}")
	source.Await("status", `{"observedGeneration":2}`)
	testbed.Eventually(t, func() error {
		return testbed.Unless(s.agent.Metric("syncvisor_sync_errors_total") >= 5, "it has not been tried again")
	})
	source.Expect("metadata.generation", "2")
}

func TestAcceptedStatusIsNotRefusedOnItsWayBack(t *testing.T) {
	s := newShop(t, setup{spec: []string{"schemaUpdates: HoldBreaking"}, kind: testbed.Kind{
		Spec:   fields("note: {type: string}"),
		Status: fields(`ready: {type: boolean}, phase: {type: string, enum: [Up]}, boundTo: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}`),
	}})
	source, copied := s.order("claim", "{}")
	copied.SetStatus("{ready: true, boundTo: first, phase: Up}")
	source.Await("status.boundTo", "first")
	s.whileDown(func() {
		copied.SetStatus("null")
		copied.SetStatus("{ready: false, boundTo: second, phase: Up}")
	})
	source.Await("status", `{"boundTo":"second","phase":"Up","ready":false}`)

	// On a held schema, only the value that tenants cannot have stays behind.
	s.crd.JSONPatch("[%s, {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/status/properties/phase/enum/-, value: Down}]", dropField("note"))
	s.definition.AwaitCondition("Ready", "SchemaHeld")
	testbed.Eventually(t, func() error { return copied.TryPatch("status: {phase: Down, ready: true}", "status") })
	source.Await("status", `{"boundTo":"second","ready":true}`)
	s.definition.AwaitText("status.failures", "phase")
}
