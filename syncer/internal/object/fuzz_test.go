package object_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Any key comes back from each syntax that can spell it, and no text makes a parser fail.
func FuzzFieldPaths(f *testing.F) {
	for _, seed := range []string{"size", "example.com/team", `a\`, "~01", "users[0]", "a\nb", "[", ".."} {
		f.Add(seed, "b")
	}
	escaped := strings.NewReplacer(`\`, `\\`, ".", `\.`).Replace
	f.Fuzz(func(t *testing.T, first, second string) {
		want := object.Path{first, second}
		expect := func(syntax string, got object.Path) {
			if !slices.Equal(got, want) {
				t.Fatalf("%q comes back from %s as %q", want, syntax, got)
			}
		}
		expect("a JSON Pointer", object.ParsePointer(object.Pointer(object.Pointer("", first), second)))
		for _, parse := range []func(string) object.Path{object.ParseDotted, object.ParseJSONPath} {
			if slices.Contains(parse(first), "") {
				t.Fatalf("%q has an empty key", first)
			}
		}
		if first == "" || second == "" || !utf8.ValidString(first+" "+second) {
			return
		}
		expect("a dotted path", object.ParseDotted(escaped(first)+"."+escaped(second)))
		if !strings.ContainsAny(first+second, "[]") {
			expect("a column's path", object.ParseJSONPath("."+escaped(first)+"[0]."+escaped(second)))
			expect("a fault's path", object.ParseField("["+first+"]["+second+"]"))
		}
	})
}

// What a tenant's server gets past CheckStrict must read the same to Parse as to the decoder that makes the payload.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"metadata":{"name":"a","namespace":"b","uid":"u","labels":{"a.b/c":"d"},"finalizers":["f"]},"status":{"n":1e3}}`,
		`{"metadata":{"managedFields":[{"manager":"syncvisor","fieldsV1":{"f:data":{".":{}}}}],"name":"a"}}`,
		`{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}","a":"\u00e9"}}}`,
		`{"spec":{"metadata":1}, "metadata" : {"deletionTimestamp":"2020-01-01T00:00:00Z"}}`,
		`{"metadata":{"labels":{"\u0061":"b"}}}`, `[{"metadata":{}}]`, `{"metadata":{},"metadata":{"name":"b"}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		obj, err := object.Parse(text)
		if err != nil || object.CheckStrict([]byte(text)) != nil {
			return
		}
		decoded := unstructured.Unstructured{Object: obj.Content()}
		_, _ = obj.Status(), obj.WithoutBody().Content()
		if obj.Name != decoded.GetName() || obj.Namespace != decoded.GetNamespace() || obj.UID != decoded.GetUID() ||
			obj.Terminating() != (decoded.GetDeletionTimestamp() != nil) || decoded.GetManagedFields() != nil {
			t.Fatalf("%s is read as %+v", text, obj)
		}
		for key, value := range decoded.GetLabels() {
			wellFormed := len(validation.IsQualifiedName(key)) == 0
			if wellFormed && obj.Label(key) != value || !maps.Equal(obj.Labels(), decoded.GetLabels()) {
				t.Fatalf("%s has the label %q=%q, among %q", text, key, obj.Label(key), obj.Labels())
			}
		}
	})
}
