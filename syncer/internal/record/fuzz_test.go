package record_test

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Tenants can edit the record on their related copies, so any text must be safe to decode and to merge by.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		formatOne, "", "null", `{"v":1e99}`,
		`{"v":1,"self":"` + object.Digest("ns/copy") + `","fields":{"":"","a":":","/~":"-","/a//":""}}`,
	} {
		f.Add(seed)
	}
	f.Add(`{"v":1,"self":"` + object.Digest("ns/copy") + `","origin":"o","users":[{"resource":"r","entry":"e"}],` +
		`"made":{"a":"b"},"fixed":{"/a":"b"},"amounts":{"a":"1"},"fields":{},"lists":{"/a":{"keys":["k"],"items":{}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = record.Terms(bearing(t, text)), record.TenantOf(bearing(t, text))
		rec, err := record.Decode(text, home)
		if err != nil {
			return
		}
		content := map[string]any{"a": map[string]any{"": "x"}, "spec": map[string]any{"size": int64(1)}}
		merger := merge.Merger{Mode: record.Correct}
		if _, err := merger.Apply(runtime.DeepCopyJSON(content), content, rec.Sent); err != nil {
			t.Fatal(err)
		}
		encoded, err := rec.Encode(home, record.SizeLimit)
		if err != nil {
			return // It is past the size limit.
		}
		again, err := record.Decode(encoded, home)
		if twice, _ := again.Encode(home, record.SizeLimit); err != nil || twice != encoded {
			t.Fatalf("%s comes back as %s, %v", encoded, twice, err)
		}
		// The indexes read only the head of a record.
		head, _ := record.Related(bearing(t, encoded))
		if head.Sent = again.Sent; !reflect.DeepEqual(head, again) {
			t.Fatalf("the head of %s is read as %+v", encoded, head)
		}
	})
}

func bearing(t *testing.T, text string) *object.Object {
	content := object.Named(map[string]any{}, schema.GroupVersionKind{}, home)
	record.Annotate(record.Annotation, text).Apply(content)
	obj, err := object.Parse(string(object.Encode(content)))
	if err != nil {
		t.Fatal(err)
	}
	return obj
}
