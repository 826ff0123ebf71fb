package merge_test

import (
	"cmp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestConcede(t *testing.T) {
	const (
		rolling  = "{strategy: {type: Rolling, rolling: {surge: 1}}}"
		recreate = "{strategy: {type: Recreate}}"
		probed   = "{nics: [{name: a, probe: {http: {port: 80, scheme: default}}}]}"
		http     = "{nics: [{name: a, probe: {http: {port: 80}}}]}"
		tcp      = "{nics: [{name: a, probe: {tcp: {port: 80}}}]}"
	)
	for name, test := range map[string]struct {
		sent, stored, desired, refusal, theirs string
		// want is empty if nothing is given up.
		want string
	}{
		"the default is named":   {"{}", rolling, recreate, "spec.strategy.rolling: Forbidden", "", recreate},
		"its union is named":     {"{}", rolling, recreate, `"spec.strategy" must validate one schema`, "", recreate},
		"another field is named": {"{}", rolling, recreate, "spec.size: too large", "", ""},
		"the provider has set it": {"{}", rolling, recreate, "spec.strategy.rolling: Forbidden",
			`{"f:spec":{"f:strategy":{"f:rolling":{"f:surge":{}}}}}`, ""},
		"the new branch is named": {"{nics: [{name: a}]}", "{nics: [{name: a, empty: {}}]}", "{nics: [{name: a, disk: {}}]}",
			"spec.nics[0].disk: Forbidden", "", "{nics: [{name: a, disk: {}}]}"},
		"the spec is no union": {"{}", "{limits: {}}", "{disk: {}}", "spec.disk: Forbidden", "", ""},
		"a hidden guard": {"{nics: [{name: a, tier: a}]}", "{nics: [{name: a, tier: a, mac: m}]}",
			"{nics: [{name: a, tier: b}]}", "tier cannot change under a mac", "", ""},
		"a number chooses no branch": {"{min: 1}", "{min: 1, max: 5}", "{min: 9}", "spec.max: below min", "", ""},
		"a remnant in an item": {http, probed, tcp, "two handlers",
			`{"f:spec":{"f:nics":{"k:{\"name\":\"b\"}":{}}}}`, tcp},
		"a remnant in their item": {http, probed, tcp, "two handlers",
			`{"f:spec":{"f:nics":{"k:{\"name\":\"a\"}":{}}}}`, ""},
	} {
		spec := shape(nil)
		spec.Open = true
		goal := merge.Goal{Shape: &object.Shape{Fields: map[string]*object.Shape{"spec": spec}}}
		created, _ := goal.Compose(decoded("spec: "+test.sent), schema.GroupVersionKind{}, object.Key{Name: "copy"})
		goal.Record, created.Content["spec"] = created.Record, decoded(test.stored)
		current, payload := stored(created.Content), decoded("spec: "+test.desired)
		refused, _ := goal.Revise(current, payload)

		write, found := goal.Concede(current, payload, refused, test.refusal, []metav1.ManagedFieldsEntry{
			{Manager: object.FieldManager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`)},
			{Manager: "operator", FieldsV1: metav1.NewFieldsV1(cmp.Or(test.theirs, `{"f:status":{}}`))},
		})
		write.Change.Apply(created.Content)
		if found != (test.want != "") || found && !object.Equal(created.Content["spec"], decoded(test.want)) {
			t.Errorf("%s: got %t, %s", name, found, object.Encode(created.Content["spec"]))
		}
	}
}

func TestWithoutRefused(t *testing.T) {
	const status = "{phase: Up, items: [{a: 1}, {a: 2}, {a: 3}]}"
	for refused, want := range map[string]string{
		"status.phase":                       "{items: [{a: 1}, {a: 2}, {a: 3}]}",
		"status.items[0] status.items[2].a":  "{phase: Up, items: [{a: 2}, {}]}",
		"status.items[1].required":           "{phase: Up, items: [{a: 1}, {a: 3}]}",
		"status.items status.items[1].a":     "{phase: Up}",
		"status status.required spec.phase ": status,
	} {
		var paths []object.Path
		for name := range strings.FieldsSeq(refused) {
			paths = append(paths, object.ParseField(name))
		}
		if got := merge.WithoutRefused(decoded(status), paths); !object.Equal(got, decoded(want)) {
			t.Errorf("%s: got %s", refused, object.Encode(got))
		}
	}
}
