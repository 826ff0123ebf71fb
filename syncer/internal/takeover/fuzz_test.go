package takeover_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/takeover"
)

// Whatever an entry holds, it must not let a takeover remove what makes the copy what it is.
func FuzzState(f *testing.F) {
	for _, seed := range []string{
		`{"kind":"Widget","metadata":{"name":"db","namespace":"ns","labels":{"a":"b"}},"spec":{"size":1},"status":{}}`,
		`{"kind":"Widget","metadata":{"generateName":{},"labels":{"syncagent.kcp.io/agent-name":"x"}},"":{"":{}}}`,
		`{"kind":["Widget"]}`, `{"kind":"Widget","metadata":7}`, "null", "",
	} {
		f.Add([]byte(seed))
	}
	kind := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}
	source := object.Key{Tenant: "t", Namespace: "ns", Name: "db"}
	const copyText = `{"kind":"Widget","metadata":{"labels":{"syncagent.kcp.io/agent-name":"x"},"name":"db"},"status":{}}`
	f.Fuzz(func(t *testing.T, entry []byte) {
		secret, err := object.Parse(string(object.Encode(
			takeover.State{takeover.EntryKey(source): entry}.Secret("agent", kind, source))))
		if err != nil {
			t.Fatal(err)
		}
		state, err := takeover.Of(secret)
		if primary, found := state.Primary(secret, kind); err != nil || found && primary != source {
			t.Fatalf("%q is taken for the state of %s, %v", entry, primary, err)
		}
		fields, err := record.Describe(state.Sent(source, kind.Kind, nil), record.Keep)
		if err != nil {
			return // It is past the size limit.
		}
		copied, _ := object.Decode(copyText)
		_, err = merge.Merger{}.Apply(copied, map[string]any{}, record.Sent{Fields: fields})
		if after := string(object.Encode(copied)); err != nil || after != copyText {
			t.Fatalf("%q leaves the copy as %s, %v", entry, after, err)
		}
	})
}
