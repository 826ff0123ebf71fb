package admission_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func widgets() (crd *object.CRD) {
	utilruntime.Must(yaml.Unmarshal([]byte(`spec: {group: g, scope: Cluster, names: {kind: Widget}, versions: [{
  name: v1, served: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object,
    x-kubernetes-validations: [{rule: "!has(self.spec.size) || self.spec.size != 7", message: not seven}],
    properties: {status: {type: object, required: [phase], properties: {phase: {type: string}}},
      spec: {type: object, properties: {size: {type: integer, maximum: 9}, tier: {type: string, default: basic},
        once: {type: string,
          x-kubernetes-validations: [{rule: "oldSelf.hasValue()", optionalOldSelf: true}]}}}}}}}]}`), &crd))
	return crd
}

func widget(spec string) *object.Object {
	text := "{apiVersion: g/v1, kind: Widget, metadata: {name: w}, status: {}, spec: " + spec + "}"
	encoded, err := yaml.YAMLToJSON([]byte(text))
	utilruntime.Must(err)
	obj, err := object.Parse(string(encoded))
	utilruntime.Must(err)
	return obj
}

func TestCreate(t *testing.T) {
	for _, test := range []struct{ version, spec, want string }{
		{"v1", "{size: 1, other: 1}", "map[size:1 tier:basic] [spec.other] []"},
		{"v1", "{size: 10}", "less than or equal to 9"},
		{"v1", "{size: 7}", "not seven"},
		{"v2", "{}", "not served"},
	} {
		content := widget(test.spec).Content()
		dropped, faults, err := admission.Create(t.Context(), content, widgets(), test.version)
		if got := fmt.Sprint(content["spec"], dropped, faults); err != nil || !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s, %v", test, got, err)
		}
	}
}

func TestStoredObjectsAreHeldToTheSchema(t *testing.T) {
	schema, err := admission.Enforce(widgets(), "v1")
	utilruntime.Must(err)
	if got := schema.Conform(widget("{size: 1, hidden: x}"), nil).Field("spec").Raw; got != `{"size":1,"tier":"basic"}` {
		t.Errorf("it conforms as %s", got)
	}
	for _, test := range []struct{ spec, copied, want string }{
		{"{size: 1, once: a}", "", "<nil>"},
		{"{size: big}", "", "must be of type integer"},
		{"{size: 7}", "{size: 1}", "not seven"},
		{"{size: 7}", "{size: 7}", "<nil>"},
		{"{size: 10, tier: gold}", "{size: 10}", "<nil>"},
		{"{size: 11}", "{size: 10}", "less than or equal to 9"},
	} {
		var copied *object.Object
		if test.copied != "" {
			copied = widget(test.copied)
		}
		got := fmt.Sprint(schema.Check(t.Context(), schema.Conform(widget(test.spec), nil), copied))
		if !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := schema.Check(ended, widget("{}"), nil); !errors.Is(err, failure.ErrTooSlow) {
		t.Errorf("a check that was cut short gives %v", err)
	}
	if _, err := admission.Enforce(widgets(), "v2"); err == nil {
		t.Error("a version that is not published has a schema")
	}
}

func TestNoSchemaTakesAnything(t *testing.T) {
	var none *admission.Schema
	if obj := widget("{size: big}"); none.Conform(obj, nil) != obj || none.Check(t.Context(), obj, nil) != nil {
		t.Error("the object was changed or refused")
	}
}

func TestCheckSchema(t *testing.T) {
	for property, want := range map[string]string{
		`{type: string, default: a, x-kubernetes-validations: [{rule: self == oldSelf}]}`: "",
		`{maximum: 3}`:                                                                       "properties[a].type",
		`{type: string, pattern: "("}`:                                                       "properties[a].pattern",
		`{type: string, enum: [x], default: z}`:                                              "properties[a].default",
		`{type: string, $ref: elsewhere}`:                                                    "$ref",
		`{type: string, x-kubernetes-validations: [{rule: self > 1}]}`:                       "no matching overload",
		`{type: string, x-kubernetes-validations: [{rule: " "}]}`:                            "a rule is empty",
		`{type: string, x-kubernetes-validations: [{rule: "true", messageExpression: "1"}]}`: "must evaluate to a string",
		`{type: object, additionalProperties: {type: array, items: {type: string},
			x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a.contains(b)))"}]}}`: "could cost too much",
	} {
		var root object.Schema
		if err := yaml.Unmarshal([]byte("{type: object, properties: {a: "+property+"}}"), &root); err != nil {
			t.Fatal(err)
		}
		faults := admission.CheckSchema(&root)
		if (len(faults) > 0) != (want != "") || !strings.Contains(fmt.Sprint(faults), want) {
			t.Errorf("%s: got %v, want %q", property, faults, want)
		}
	}
}

func TestCheckUpdateAppliesTheRulesAboutAChange(t *testing.T) {
	crd := widgets()
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	root.XValidations = append(root.XValidations, root.XValidations[0])
	root.XValidations[1].Rule, root.XValidations[1].Message = "self.spec.size >= oldSelf.spec.size", "it cannot shrink"
	schema, err := admission.Enforce(crd, "v1")
	utilruntime.Must(err)
	for size, want := range map[string]string{"8": "<nil>", "7": "<nil>", "6": "it cannot shrink", "10": "or equal to 9"} {
		before := widget("{size: 7}")
		change := object.Diff(before.Content(), widget("{size: "+size+"}").Content())
		for _, result := range []map[string]any{nil, before.With(change).Content()} {
			if got := fmt.Sprint(schema.CheckUpdate(t.Context(), before, change, result)); !strings.Contains(got, want) {
				t.Errorf("%s: got %s", size, got)
			}
		}
	}
}
