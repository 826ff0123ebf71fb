package record_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestGoldenLabels(t *testing.T) {
	want := map[string]string{
		"syncagent.kcp.io/agent-name":                   "agent",
		"syncagent.kcp.io/remote-object-cluster":        "1a2b3c4d5e6f7g8h",
		"syncagent.kcp.io/remote-object-namespace-hash": "7505d64a54e061b7acd54ccd58b49dc43500b635",
		"syncagent.kcp.io/remote-object-name-hash":      "493b56f50c6205e3061703ee6fe40bfc6d10fb1b",
	}
	marks := record.MarksFor(object.Key{Tenant: "1a2b3c4d5e6f7g8h", Namespace: "default", Name: "my-db"}, "agent", "")
	if diff := cmp.Diff(want, marks.Labels); diff != "" {
		t.Error(diff)
	}
}

// formatOne has every field of the record's first format. Released copies carry such text, so it must never be edited.
const formatOne = `{"v":1,"self":"ULkRE0LFCXI","owner":{"agent":"kY_DBGGXKAo","export":"DBjzjNczPr8","uid":"u"},` +
	`"source":{"resource":"widgets.example.com","cluster":"c","namespace":"n","name":"w"},"since":2,` +
	`"uses":[{"entry":"e","origin":"service",` +
	`"original":{"group":"g","version":"v1","resource":"r","namespace":"a","name":"b"},` +
	`"copy":{"version":"v1","resource":"secrets","name":"d"},"cleanup":"Orphan","state":"Dormant"}],` +
	`"origin":"o","users":[{"resource":"r.g","entry":"e","rules":"x"}],"seen":"s","fields":{"/spec/size":"a4ayc_80_OE"}}`

var home = object.Key{Namespace: "ns", Name: "copy"}

func TestFormatOneOpensWhole(t *testing.T) {
	rec, err := record.Decode(formatOne, home)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := rec.Encode(home); again != formatOne || err != nil {
		t.Errorf("it is written back as %s, %v", again, err)
	}
	owner := record.NewKeeper("ns", "agent", "uid", schema.GroupResource{}).Owner
	if owner.Agent != rec.Owner.Agent || owner.Export != rec.Owner.Export {
		t.Errorf("owners are now recorded as %+v", owner)
	}
	if digest := object.Digest(int64(1)); digest != rec.Fields["/spec/size"] {
		t.Errorf("the digest of 1 is now %s", digest)
	}
}

func TestUnusableRecords(t *testing.T) {
	for text, want := range map[string]error{
		"":                             record.ErrNoRecord,
		formatOne[:50]:                 record.ErrNoRecord,
		`{"v":2,"fields":"new shape"}`: record.ErrFutureFormat,
		`{"v":1,"self":"another"}`:     record.ErrBorrowed,
	} {
		if _, err := record.Decode(text, home); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestRecordKeepsRoomToReleaseItsUses(t *testing.T) {
	rec := record.Record{Uses: make([]record.Use, 100)}
	encoded, _ := rec.Encode(home)
	rec.Seen = strings.Repeat("x", record.SizeLimit-len(encoded)-100)
	if _, err := rec.Encode(home); !errors.Is(err, record.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
