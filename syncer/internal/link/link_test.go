package link_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

func TestGoldenLabels(t *testing.T) {
	want := map[string]string{
		"syncagent.kcp.io/agent-name":                   "agent",
		"syncagent.kcp.io/remote-object-cluster":        "1a2b3c4d5e6f7g8h",
		"syncagent.kcp.io/remote-object-namespace-hash": "7505d64a54e061b7acd54ccd58b49dc43500b635",
		"syncagent.kcp.io/remote-object-name-hash":      "493b56f50c6205e3061703ee6fe40bfc6d10fb1b",
	}
	marks := link.MarksFor(kube.Key{Cluster: "1a2b3c4d5e6f7g8h", Namespace: "default", Name: "my-db"}, "agent", "")
	if diff := cmp.Diff(want, marks.Labels); diff != "" {
		t.Error(diff)
	}
}

// formatOne has every field of the record's first format. Released copies carry such text, so it must never be edited.
const formatOne = `{"v":1,"self":"ULkRE0LFCXI","owner":{"agent":"kY_DBGGXKAo","export":"DBjzjNczPr8","uid":"u"},` +
	`"source":{"resource":"widgets.example.com","cluster":"c","namespace":"n","name":"w"},"since":2,` +
	`"uses":[{"entry":"e","origin":"service","original":{"group":"g","version":"v1","resource":"r","namespace":"a","name":"b"},` +
	`"copy":{"version":"v1","resource":"secrets","name":"d"},"cleanup":"Orphan","state":"Dormant"}],` +
	`"origin":"o","users":[{"resource":"r.g","entry":"e","rules":"x"}],"seen":"s","fields":{"/spec/size":"a4ayc_80_OE"}}`

var home = kube.Key{Namespace: "ns", Name: "copy"}

func TestFormatOneOpensWhole(t *testing.T) {
	record, err := link.Decode(formatOne, home)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := record.Encode(home); again != formatOne || err != nil {
		t.Errorf("it is written back as %s, %v", again, err)
	}
	if owner := link.NewOwner("ns", "agent", "uid"); owner.Agent != record.Owner.Agent || owner.Export != record.Owner.Export {
		t.Errorf("owners are now recorded as %+v", owner)
	}
	if digest := merge.Digest(int64(1)); digest != record.Fields["/spec/size"] {
		t.Errorf("the digest of 1 is now %s", digest)
	}
}

func TestUnusableRecords(t *testing.T) {
	for text, want := range map[string]error{
		"":                             link.ErrNoRecord,
		formatOne[:50]:                 link.ErrNoRecord,
		`{"v":2,"fields":"new shape"}`: link.ErrFutureFormat,
		`{"v":1,"self":"another"}`:     link.ErrBorrowed,
	} {
		if _, err := link.Decode(text, home); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestRecordKeepsRoomToReleaseItsUses(t *testing.T) {
	record := link.Record{Uses: make([]link.Use, 100)}
	encoded, _ := record.Encode(home)
	record.Seen = strings.Repeat("x", merge.SizeLimit-len(encoded)-100)
	if _, err := record.Encode(home); !errors.Is(err, merge.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
