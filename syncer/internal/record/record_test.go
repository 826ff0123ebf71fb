package record_test

import (
	"errors"
	"fmt"
	"maps"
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
	if again, err := rec.Encode(home, record.SizeLimit); again != formatOne || err != nil {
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
		`{"v":3,"fields":"new shape"}`: record.ErrFutureFormat,
		`{"v":1,"self":"another"}`:     record.ErrBorrowed,
	} {
		if _, err := record.Decode(text, home); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestRecordKeepsRoomToReleaseItsUses(t *testing.T) {
	rec := record.Record{Uses: make([]record.Use, 100)}
	encoded, _ := rec.Encode(home, record.SizeLimit)
	rec.Seen = strings.Repeat("x", record.SizeLimit-len(encoded)-100)
	if _, err := rec.Encode(home, record.SizeLimit); !errors.Is(err, record.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestRecordIsPackedOnlyIfItMustBe(t *testing.T) {
	rec := record.Record{Sent: record.Sent{Fields: record.Fields{}}}
	for i := range 1000 {
		rec.Fields[fmt.Sprint("/spec/values/monitoring/component", i)] = object.Digest(i)
	}
	beside := func(bytes int) int { return record.Room(map[string]string{"a": strings.Repeat("x", bytes)}) }
	for room, want := range map[int]string{beside(0): `{"v":1,`, beside(230_000): `{"v":2,`, beside(260_000): "no room"} {
		encoded, err := rec.Encode(home, room)
		if !strings.Contains(fmt.Sprint(encoded, err), want) || len(encoded) > room {
			t.Errorf("with room for %d bytes it is %.20s, %v", room, encoded, err)
		}
		if opened, _ := record.Decode(encoded, home); err == nil && !maps.Equal(opened.Fields, rec.Fields) {
			t.Errorf("with room for %d bytes it opens with %d fields", room, len(opened.Fields))
		}
	}
}

// formatTwo is as released copies carry it, so it must never be edited.
const formatTwo = `{"v":2,"self":"ULkRE0LFCXI","packed":"q1ZKy0zNSSlWsqpW0i8uSE3WL86sSlWyUko0SaxMjrcwiPd3VaqtBQA="}`

func TestFormatTwoOpensWhole(t *testing.T) {
	if rec, err := record.Decode(formatTwo, home); err != nil || rec.Fields["/spec/size"] != object.Digest(1) {
		t.Errorf("got %+v, %v", rec, err)
	}
}
