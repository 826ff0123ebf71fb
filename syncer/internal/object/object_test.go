package object_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func mustParse(t *testing.T, text string) *object.Object {
	t.Helper()
	obj, err := object.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

const whole = `{"kind":"Secret","metadata":{"name":"a","namespace":"n","uid":"u","resourceVersion":"7","generation":3,
	"deletionTimestamp":"2030-01-01T00:00:00Z","finalizers":["f"],"labels":{"example.com/k":"v"},
	"annotations":{"note":"x","kubectl.kubernetes.io/last-applied-configuration":"hunter2"},
	"managedFields":[{"manager":"syncvisor","fieldsV1":{"f:data":{"f:k.1":{}},"f:metadata":{"f:labels":{}}}}]},
	"data":{"k.1":"hunter2"},"status":{"count":9007199254740993}}`

func TestMetadataIsReadWithOrWithoutTheBody(t *testing.T) {
	const want = "n/a u 7 3 true 2030 [f] v  example.com/k=v x map[note:x] true true false"
	for _, o := range []*object.Object{mustParse(t, whole), mustParse(t, whole).WithoutBody()} {
		got := fmt.Sprintln(o.Key, o.UID, o.Version, o.Generation(), o.Terminating(), o.DeletedAt().Year(),
			o.Finalizers(), o.Label("example.com/k"), o.Label("none"), o.Labels(), o.Annotation("note"), o.Annotations(),
			o.LabelledByAgent, o.OwnsData("k.1"), o.OwnsData("k"))
		if got != want+"\n" {
			t.Errorf("got %swant %s", got, want)
		}
		if o.Partial == strings.Contains(o.JSON, "hunter2") || strings.Contains(o.JSON, "managedFields") {
			t.Errorf("the object keeps %s", o.JSON)
		}
	}
}

func TestLargeNumbersAreNotRounded(t *testing.T) {
	var typed struct {
		Status struct {
			Count int64 `json:"count"`
		} `json:"status"`
	}
	obj := mustParse(t, whole)
	if err := obj.Into(&typed); err != nil || typed.Status.Count != 1<<53+1 {
		t.Errorf("got %v, %v", typed, err)
	}
	if status := obj.Status(); !cmp.Equal(status, map[string]any{"count": int64(1<<53 + 1)}) {
		t.Errorf("the status is %v", status)
	}
}

func TestTextThatIsNoObject(t *testing.T) {
	for _, text := range []string{"", "[]", `{"spec":{}}`, `{"metadata":1}`, `{"metadata":{},`} {
		if _, err := object.Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestDiffIsTheLeastThatTurnsOneIntoTheOther(t *testing.T) {
	for _, test := range []struct{ from, to, want string }{
		{`{"a":1,"b":"x"}`, `{"a":1.0,"b":"x"}`, ""},
		{`{"a":{"b":1,"c/~":2}}`, `{"a":{"b":1},"d":null}`, "remove /a/c~1~0 add /d"},
		{`{"a":[1,2]}`, `{"a":[1,3]}`, "add /a"},
		{`{"a":"1"}`, `{"a":{"b":1}}`, "add /a"},
	} {
		from, _ := object.Decode(test.from)
		to, _ := object.Decode(test.to)
		change, got := object.Diff(from, to), []string{}
		for _, operation := range change.Operations {
			got = append(got, operation.Op, operation.Path)
		}
		change.Apply(from)
		if strings.Join(got, " ") != test.want || change.Empty() != (test.want == "") || !object.Equal(from, to) {
			t.Errorf("%s to %s: %v gives %v", test.from, test.to, got, from)
		}
	}
}

func TestEditsLeaveTheObjectAsItIs(t *testing.T) {
	obj := mustParse(t, whole)
	before := obj.JSON
	change := obj.EditMetadata(func(content map[string]any) { object.Labels.Child("new").Set(content, "v") })
	want := []object.Operation{{Op: "add", Path: "/metadata/labels/new", Value: "v"}}
	if !cmp.Equal(change.Operations, want) || obj.JSON != before {
		t.Errorf("the change is %v", change)
	}
	content := obj.Content()
	named := object.Named(content, schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, object.Key{Name: "b"})
	if mustParse(t, string(object.Encode(named))).Key != (object.Key{Name: "b"}) || content["kind"] != "Secret" {
		t.Errorf("naming gives %v, and leaves %v", named, content)
	}
}

func TestEverySyntaxGivesThePath(t *testing.T) {
	want := object.Path{"spec", "a.b/c", "name"}
	for name, got := range map[string]object.Path{
		"pointer":  object.ParsePointer("/spec/a.b~1c/name"),
		"dotted":   object.ParseDotted(`spec.a\.b/c.name`),
		"JSONPath": object.ParseJSONPath(`.spec.a\.b/c[?(@.type=="x.y")].name`),
		"field":    object.ParseField("spec[a.b/c].name"),
	} {
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if !want.Within(want[:1]) || want[:1].Within(want) || want.Within(object.Path{"status"}) {
		t.Error("Within is wrong")
	}
	if _, found := want.Get(map[string]any{"spec": "no map"}); found || want.String() != "spec.a.b/c.name" {
		t.Errorf("%s is found in a string", want)
	}
}

func TestOnlyTheTenantsSideHasTenants(t *testing.T) {
	theirs, ours := object.TenantSide.Key("t", "n", "a"), object.TenantSide.Opposite().Key("t", "n", "a")
	if theirs.String() != "t|n/a" || ours.String() != "n/a" || ours.Compare(theirs) >= 0 {
		t.Errorf("the keys are %s and %s", theirs, ours)
	}
	if object.ServiceSide.Opposite() != object.TenantSide {
		t.Error("the sides are not each other's opposite")
	}
}

func TestSecretsAreKnownInAnyVersionButNotInAnyGroup(t *testing.T) {
	for resource, want := range map[schema.GroupVersionResource]bool{
		{Version: "v2", Resource: "secrets"}: true, {Group: "example.com", Resource: "secrets"}: false,
	} {
		if object.IsSecret(resource) != want {
			t.Errorf("%s: want %t", resource, want)
		}
	}
}

func TestOnlyTheCreatorOfContentHasMadeAnObject(t *testing.T) {
	for entry, want := range map[string]bool{
		`"manager":"api-syncagent","fieldsV1":{"f:data":{".":{},"f:key":{}}}`: true,
		`"manager":"api-syncagent","fieldsV1":{"f:data":{"f:key":{}}}`:        false,
		`"manager":"api-syncagent","fieldsV1":{"f:metadata":{".":{}}}`:        false,
		`"manager":"operator","fieldsV1":{"f:data":{".":{}}}`:                 false,
	} {
		if mustParse(t, `{"metadata":{"managedFields":[{`+entry+`}]}}`).WithoutBody().MadeByAgent != want {
			t.Errorf("%s: want %t", entry, want)
		}
	}
}
