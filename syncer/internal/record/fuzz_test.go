package record_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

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
	f.Fuzz(func(t *testing.T, text string) {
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
	})
}
