package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// versions takes words such as v1*:a,b. A star marks the storage version, and the letters are fields of the spec.
// A field in capitals has a default.
func versions(words string) string {
	var all []string
	for word := range strings.FieldsSeq(words) {
		name, letters, _ := strings.Cut(word, ":")
		var fields []string
		for letter := range strings.SplitSeq(letters, ",") {
			schema := "{type: string, default: x}"
			if letter == strings.ToLower(letter) {
				schema = "{type: string}"
			}
			fields = append(fields, strings.ToLower(letter)+": "+schema)
		}
		all = append(all, withSpec(strings.TrimSuffix(name, "*"), strings.HasSuffix(name, "*"), strings.Join(fields, ", ")))
	}
	return strings.Join(all, ", ")
}

func withSpec(name string, storage bool, fields string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t,
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
		name, storage, fields)
}

// offered describes a plan's versions in the same words. ! marks one that refuses writes, and - an unserved one.
func offered(p *plan.Plan) string {
	var words []string
	for _, v := range p.Publication.CRD.Spec.Versions {
		root := v.Schema.OpenAPIV3Schema
		marks := map[bool]string{true: "*"}[v.Storage] + map[bool]string{false: "-"}[v.Served] +
			strings.Repeat("!", len(root.XValidations))
		fields := slices.Sorted(maps.Keys(root.Properties["spec"].Properties))
		words = append(words, v.Name+marks+":"+strings.Join(fields, ","))
	}
	return strings.Join(words, " ")
}

func withWebhook(_ *v1alpha1.PublishedResource, crd *object.CRD) {
	crd.Spec.Conversion.Strategy = "Webhook"
}

func proven(def *v1alpha1.PublishedResource, _ *object.CRD) {
	def.Status.LastValid = &v1alpha1.ValidRevision{Spec: def.Spec}
	def.Spec.ApprovedSchema = "since then"
}

func TestVersionsBesideTheSyncedOne(t *testing.T) {
	for _, test := range []struct {
		crd           string
		webhook       bool
		want, warning string
	}{
		{"v1:a v2*:a", false, "v1:a v2*:a", ""},
		{"v1:a v2*:a,B", false, "v1:a,b v2*:a,b", ""},
		{"v1:a v2*:b", false, "v1!:a v2*:b", "v1 differs from v2 in spec.a"},
		{"v1:a v2*:A", false, "v1!:a v2*:a", "v1 differs from v2 in spec.a"},
		{"v1:a v2*:a,b", true, "v1!:a v2*:a,b", "v1 differs from v2 in spec.b"},
		{"v1:a v2*:a", true, "v1:a v2*:a", "without the conversion webhook"},
	} {
		p, _ := compile(t, versions(test.crd), "", map[bool][]adjust{true: {withWebhook}}[test.webhook]...)
		warnings := strings.Join(p.Warnings, " ")
		if offered(p) != test.want || (warnings == "") != (test.warning == "") || !strings.Contains(warnings, test.warning) {
			t.Errorf("%+v: got %s, %q", test, offered(p), warnings)
		}
	}
}

func TestValuesThatAVersionLacks(t *testing.T) {
	for _, test := range []struct{ other, synced, want string }{
		{"enum: [ReadOnly, Full]", "enum: [Observe, Full]", "v1!:a v2*:a"},
		{"nullable: true", "", "v1!:a v2*:a"},
		{"enum: [Full]", "enum: [Observe, Full]", "v1:a v2*:a"},
	} {
		p, _ := compile(t, withSpec("v1", false, "a: {"+test.other+"}")+","+withSpec("v2", true, "a: {"+test.synced+"}"), "")
		if offered(p) != test.want {
			t.Errorf("%+v: got %s", test, offered(p))
		}
	}
}

func TestSucceeding(t *testing.T) {
	const only = "resource: {apiGroup: example.com, kind: Widget, versions: [%s]}"
	for _, test := range []struct{ before, after, spec, want, hold string }{
		{"v1*:a", "v1:a v2*:a,b", "", "v1:a,b v2*:a,b", ""},
		{"v1*:a", "v2*:a,b", "", "v2*:a,b v1:a,b", ""},
		{"v1*:a", "v1:a v2*:b", "", "v1*:a v2!:b", ""},
		{"v1*:a", "v2*:b", "", "v2*:b v1!:a", "a version that they do not fit"},
		{"v1*:a", "v1:a v2*:a", fmt.Sprintf(only, "v2"), "v2*:a v1-:a", ""},
		{"v1*:a", "v2*:a", fmt.Sprintf(only, "v1"), "v2*:a v1:a", ""},
		{"v1*:a", "v1:a v2*:a", "projection: {version: v1}", "v1*:a", ""},

		{"v1*:a", "v2*:a", "schemaUpdates: HoldBreaking", "v2*:a v1:a", "the version v1 is dropped"},
		{"v1*:a v2:a", "v1*:a v2:b", "schemaUpdates: HoldBreaking", "v1*:a v2!:b", "v2 no longer takes writes"},
		{"v1*:a", "v1*:a,b", "schemaUpdates: HoldBreaking", "v1*:a,b", ""},
		{"v1*:a", "v1*:a,b", "schemaUpdates: HoldNewFields", "v1*:a,b", "these fields are new: spec.b"},
		{"v1*:a,b", "v1*:a", "schemaUpdates: HoldNewFields", "v1*:a", "spec.b is dropped"},
		{"v1*:a,b", "v1*:a", "", "v1*:a", ""},
	} {
		before, _ := compile(t, versions(test.before), "")
		compiled, faults := compile(t, versions(test.after), test.spec, proven)
		if compiled == nil {
			t.Fatalf("%+v: %s", test, faults)
		}
		served := before.Publication.CRD
		after := compiled.Succeeding(served)
		spec := &v1alpha1.PublishedResourceSpec{}
		if policy, found := strings.CutPrefix(test.spec, "schemaUpdates: "); found {
			spec.SchemaUpdates = v1alpha1.SchemaUpdatePolicy(policy)
		}
		change := after.ChangeFrom("old", served)
		hold := change.Hold(spec)
		if offered(after) != test.want || (hold == nil) != (test.hold == "") ||
			!strings.Contains(fmt.Sprint(hold), test.hold) {
			t.Errorf("%+v: got %s, %v", test, offered(after), hold)
		}
		unconverted := after.Serving(served).Serving(served).Unconverted // A held schema may be rejected too.
		if unconverted != strings.Contains(test.hold, "do not fit") {
			t.Errorf("%+v: unconverted is %t", test, unconverted)
		}
		spec.ApprovedSchema = after.Publication.Revision
		again := compiled.Succeeding(after.Publication.CRD)
		if change.Hold(spec) != nil || again.Publication.Revision != spec.ApprovedSchema ||
			again.BreakingChanges(after.Publication.CRD) != nil {
			t.Errorf("%+v: the approved schema does not last: %s", test, offered(again))
		}
	}
}

func TestNewFieldsFitInEvents(t *testing.T) {
	const list = "list: {items: {properties: {%s}}}, map: {additionalProperties: {properties: {%[1]s}}}"
	before, _ := compile(t, withSpec("v1", true, fmt.Sprintf(list, "a: {}")), "")
	after, _ := compile(t, withSpec("v1", true, fmt.Sprintf(list, "b: {}")+", top: {properties: {c: {}}}"), "")
	change := after.ChangeFrom("old", before.Publication.CRD)
	if got := strings.Join(change.Warnings(), " "); !strings.Contains(got, "spec.list[].a is dropped") ||
		!strings.HasSuffix(got, "has new fields: spec.top, spec.list.b, spec.map.*.b.") {
		t.Errorf("the warnings are %s", got)
	}
	change.Added = slices.Repeat([]string{strings.Repeat("f", 50)}, 1000)
	warnings := change.Warnings()
	tooLong := func(warning string) bool { return len(warning) > failure.MessageLimit }
	if slices.ContainsFunc(warnings, tooLong) || !strings.HasSuffix(warnings[len(warnings)-1], "more new fields.") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestWhichEditsMoveADefinition(t *testing.T) {
	names := &apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"}
	for spec, want := range map[string]struct{ moves, editsSchema bool }{
		"naming: {name: x}":                          {},
		"projection: {shortNames: [w]}":              {editsSchema: true},
		"projection: {group: other.example.com}":     {true, true},
		"projection: {plural: others}":               {true, true},
		"projection: {kind: Other, plural: widgets}": {true, true},
		"resource: {kind: Gadget}":                   {true, true},
	} {
		var before, after v1alpha1.PublishedResource
		if err := yaml.UnmarshalStrict([]byte(spec), &after.Spec); err != nil {
			t.Fatal(err)
		}
		after.Status.LastValid = &v1alpha1.ValidRevision{}
		if plan.Contend(&after, names).Moves(plan.Contend(&before, names)) != want.moves ||
			plan.EditsSchema(&after) != want.editsSchema {
			t.Errorf("%s: want %+v", spec, want)
		}
	}
}
