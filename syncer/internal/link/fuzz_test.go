package link_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// Tenants can edit the record on their related copies, so any text must be safe to decode and to merge by.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{formatOne, "", "null", `{"v":1e99}`, `{"v":1,"self":"` + merge.Digest("ns/copy") + `","fields":{"":"","a":":","/~":"-","/a//":""}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, err := link.Decode(text, home)
		if err != nil {
			return
		}
		content := map[string]any{"a": map[string]any{"": "x"}, "spec": map[string]any{"size": int64(1)}}
		if _, err := merge.Apply(content, content, record.Fields, merge.Correct); err != nil {
			t.Fatal(err)
		}
		encoded, err := record.Encode(home)
		if err != nil {
			return // It is past the size limit.
		}
		again, err := link.Decode(encoded, home)
		if twice, _ := again.Encode(home); err != nil || twice != encoded {
			t.Fatalf("%s comes back as %s, %v", encoded, twice, err)
		}
	})
}
