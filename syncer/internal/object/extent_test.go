package object_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestMeasureCountsStructureAndNotText(t *testing.T) {
	for text, want := range map[string]object.Extent{
		`{"a":[{},{"b":1}]}`: {Bytes: 18, Maps: 3, Values: 5, Depth: 3},
		`{"a":"\"{[,\\"}`:    {Bytes: 15, Maps: 1, Values: 1, Depth: 1},
	} {
		if got := object.Measure(text); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestObjectKeepsItsWeightWithoutItsBody(t *testing.T) {
	maps, _ := object.Parse(`{"metadata":{},"a":[{},{},{}]}`)
	text, _ := object.Parse(`{"metadata":{},"a":"12345678"}`)
	if light := text.Weight(); maps.WithoutBody().Weight() <= light || light <= (*object.Object)(nil).Weight() ||
		maps.Extent().Bytes != text.Extent().Bytes {
		t.Errorf("they weigh %d and %d", maps.Weight(), light)
	}
}

func TestNarrowChangeTestsWhatItRestsOn(t *testing.T) {
	read, _ := object.Parse(`{"metadata":{"uid":"u","finalizers":["a"]},"spec":{}}`)
	change := object.Change{Operations: []object.Operation{{Op: "add", Path: "/metadata/annotations/a~1b", Value: "c"}}}
	got := string(object.Encode(change.Narrowly(object.Path{"metadata", "finalizers"}).Preconditions(read)))
	want := `[{"op":"test","path":"/metadata/uid","value":"u"},` +
		`{"op":"test","path":"/metadata/finalizers","value":["a"]},` +
		`{"op":"test","path":"/metadata/annotations","value":null}]`
	if got != want {
		t.Errorf("got %s", got)
	}
}
