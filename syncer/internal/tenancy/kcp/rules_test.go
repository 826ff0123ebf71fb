package kcp

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

func TestRefusedRuleIsOmittedAndRemembered(t *testing.T) {
	crd := &object.CRD{}
	err := yaml.Unmarshal([]byte(`spec: {versions: [{name: v1, schema: {openAPIV3Schema: {properties: {
		spec: {x-kubernetes-validations: [{rule: known}, {rule: novel}]}}}}}]}`), crd)
	if err != nil {
		t.Fatal(err)
	}
	publication := plan.Publish(crd, "definition", 1)
	if withoutRefusedRules(publication, "agent", "spec.names.shortNames[0]: Invalid value") != nil {
		t.Error("a rule is omitted for a refusal that names none")
	}
	const refusal = "spec.versions[0].schema.openAPIV3Schema.properties[spec].x-kubernetes-validations[1].rule: no"
	stored, err := object.Parse(string(object.Encode(withoutRefusedRules(publication, "agent", refusal))))
	if err != nil {
		t.Fatal(err)
	}
	got := stored.Field("spec.versions.0.schema.properties.spec.x-kubernetes-validations.#.rule").Raw
	if got != `["known"]` {
		t.Errorf("the rules are %s", got)
	}
	restored, err := crdOf(stored)
	if err != nil || !object.Equal(restored.Spec.Versions[0].Schema, crd.Spec.Versions[0].Schema) {
		t.Errorf("the schema comes back as %s, %v", object.Encode(restored), err)
	}
	if warnings := omissions(stored); len(warnings) != 1 || !strings.HasSuffix(warnings[0], `["novel"]`) {
		t.Errorf("the warnings are %q", warnings)
	}
}
