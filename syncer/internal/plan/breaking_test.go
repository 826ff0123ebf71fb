package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBreakingChanges(t *testing.T) {
	version := func(field string) string {
		const format = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {properties: {f: {%s}}}}}"
		return fmt.Sprintf(format, field)
	}
	for _, test := range []struct{ before, after, want string }{
		{"type: integer", "type: number", ""},
		{"type: number", "type: integer", "f changes its type to integer"},
		{"maximum: 5, minimum: 2, maxLength: 3", "maximum: 6, minLength: 0", ""},
		{"maximum: 5", "maximum: 4, minimum: 0", "f has a tighter maximum; v1 f has a tighter minimum"},
		{"maximum: 5", "maximum: 5, exclusiveMaximum: true", "f has a tighter maximum"},
		{"maxLength: 5", "maxLength: 4", "f has a tighter maxLength"},
		{"", "minItems: 1", "f has a tighter minItems"},
		{"", "maxProperties: 1", "f has a tighter maxProperties"},
		{"multipleOf: 4", "multipleOf: 2", ""},
		{"multipleOf: 2", "multipleOf: 4", "f must be a multiple of 4"},
		{"pattern: a", "", ""},
		{"pattern: a", "pattern: b", "f must match b"},
		{"format: int32", "format: int64", ""},
		{"", "format: uuid", "f must have the format uuid"},
		{"not: {enum: [a]}", "", ""},
		{"not: {enum: [a]}", "not: {enum: [a]}", ""},
		{"type: integer", "x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]", ""},
		{"", "allOf: [{maxLength: 3}]", "f has a new allOf, anyOf, oneOf or not"},
		{"enum: [a]", "enum: [a, b]", ""},
		{"", "enum: [a]", "f now takes only listed values"},
		{"enum: [a, b]", "enum: [a]", `f no longer takes "b"`},
		{"nullable: true", "", "f no longer takes null"},
		{"x-kubernetes-validations: [{rule: a  > 1}]", "x-kubernetes-validations: [{rule: a > 1, message: m}]", ""},
		{"", "x-kubernetes-validations: [{rule: a > 1}]", `f has the new rule "a > 1"`},
		{"x-kubernetes-preserve-unknown-fields: true", "", "f no longer takes any key"},
		{"properties: {a: {}}", "x-kubernetes-preserve-unknown-fields: true", ""},
		{"properties: {a: {}}", "", "f.a is dropped"},
		{"", "required: [a], properties: {a: {default: 1}}", ""},
		{"items: {}", "items: {required: [a]}", "f[].a is newly required"},
		{"additionalProperties: {}", "additionalProperties: {type: string}", "f.* changes its type to string"},
	} {
		before, _ := compile(t, version(test.before), "")
		after, _ := compile(t, version(test.after), "")
		got := strings.Join(after.BreakingChanges(before.Publication.CRD), "; ")
		if strings.TrimPrefix(got, "v1 ") != test.want {
			t.Errorf("{%s} to {%s}: got %q, want %q", test.before, test.after, got, test.want)
		}
	}
}

func TestBreakingChangesOfTheKind(t *testing.T) {
	withStatus := strings.Replace(fourVersions, "storage: true", "storage: true, subresources: {status: {}}", 1)
	before, _ := compile(t, withStatus, "")
	after, _ := compile(t, oneVersion, "projection: {scope: Cluster, kind: Gadget, plural: widgets}")
	want := []string{
		"the scope changes to Cluster", "the kind changes to Gadget", "v1 loses the status subresource",
		"the version v2 is dropped", "the version v1beta1 is dropped",
	}
	if diff := cmp.Diff(want, after.BreakingChanges(before.Publication.CRD)); diff != "" {
		t.Error(diff)
	}
}
