package object_test

import (
	"encoding/json"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestShape(t *testing.T) {
	item := &object.Shape{Fields: map[string]*object.Shape{
		"mode": {Default: "rw"}, "mac": {Hidden: true, Twin: "address"},
	}}
	shape := &object.Shape{Fields: map[string]*object.Shape{
		"disks": {Items: item}, "named": {Values: item}, "open": {Open: true}, "metadata": nil,
	}}
	content := func() map[string]any {
		decoded, _ := object.Decode(`{"disks":[{"mac":1,"mode":"rw","x":1}],"metadata":{"x":1},
			"named":{"a":{"y":1}},"open":{"z":1}}`)
		return decoded
	}
	pruned := content()
	var lost []string
	for _, path := range shape.Prune(pruned) {
		lost = append(lost, path.String())
	}
	slices.Sort(lost)
	for want, got := range map[string]any{
		`["disks.x","named.a.y"]`: lost,
		`[{"mac":1,"mode":"rw"}]`: pruned["disks"],
		`[{"mac":1,"x":1}]`:       shape.Field("disks").Bare(content()["disks"]),
		`[{"mode":"rw","x":1}]`:   shape.Visible(content())["disks"],
		`["named","a","address"]`: shape.At(object.Path{"named", "a", "mac"}).TwinOf(object.Path{"named", "a", "mac"}),
		`[null,null,true]`: []any{
			shape.Field("x").Item(), shape.Field("disks").Item().TwinOf(nil), shape.Takes(object.Path{"open", "a", "b"}),
		},
	} {
		if string(object.Encode(got)) != want {
			t.Errorf("got %s, want %s", object.Encode(got), want)
		}
	}
}

func TestWalkSchemaEditsEveryPart(t *testing.T) {
	var schema object.Schema
	if err := json.Unmarshal([]byte(`{"properties":{"a":{"items":{"additionalProperties":{}}}}}`), &schema); err != nil {
		t.Fatal(err)
	}
	object.WalkSchema(&schema, field.NewPath("root"), func(at *field.Path, part *object.Schema) {
		part.Title = at.String()
	})
	a := schema.Properties["a"]
	got := a.Title + " " + a.Items.Schema.AdditionalProperties.Schema.Title
	if got != "root.properties[a] root.properties[a].items.additionalProperties" {
		t.Errorf("the paths are %s", got)
	}
}
