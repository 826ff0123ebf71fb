package merge_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// shape describes {size, image, backup: {target}, nics: [...], pools: [...]}, where only nics has keys.
func shape(image any) *object.Shape {
	open := func(fields map[string]*object.Shape) *object.Shape { return &object.Shape{Open: true, Fields: fields} }
	item := open(map[string]*object.Shape{
		"mac": {Hidden: true}, "image": {Default: image}, "ports": {Keys: []string{"port", "protocol"}, Items: open(nil)},
	})
	return &object.Shape{Fields: map[string]*object.Shape{
		"size": {}, "image": {Default: image}, "backup": open(map[string]*object.Shape{"target": {Default: image}}),
		"nics":    {Keys: []string{"name"}, Items: item},
		"pools":   {Items: item, Defaults: image != nil},
		"limits":  {Values: &object.Shape{Default: "any"}, Default: map[string]any{"cpu": "any", "disk": "some"}},
		"account": {Twin: "alias"}, "alias": {}, "apiVersion": nil, "kind": nil, "metadata": nil,
	}}
}

// play runs a history, and returns the copy's content at its end. After each step the copy must settle.
//
//	source X   the tenant makes the source X
//	reads X    the source reads as X, though nobody has edited it
//	copy X     someone makes the copy's content X
//	adopt X    as source, for a copy that is there already
//	default X  the schema gets a default
//	older      a release that knows only the record's fields writes it
func play(t *testing.T, mode record.Mode, history string) string {
	t.Helper()
	goal := merge.Goal{Mode: mode, Shape: shape(nil)}
	content, source := decoded("metadata: {name: copy}"), map[string]any(nil)
	for i, step := range strings.Split(history, "; ") {
		verb, argument, _ := strings.Cut(strings.TrimSpace(step), " ")
		switch verb {
		case "source", "adopt":
			source, goal.Edition = decoded(argument), fmt.Sprint(i)
		case "reads":
			source = decoded(argument)
		case "copy":
			metadata := content["metadata"]
			content = decoded(argument)
			content["metadata"] = metadata
		case "default":
			goal.Shape = shape(argument)
			continue
		case "older":
			goal.Record.Sent = record.Sent{Fields: goal.Record.Fields}
			encoded, _ := goal.Record.Encode(object.Key{Name: "copy"}, record.SizeLimit)
			object.Annotations.Map(content)[record.Annotation] = encoded
			continue
		}
		for round := 0; source != nil; round++ {
			goal.Adopt = verb == "adopt" && round == 0
			write, err := goal.Revise(stored(content), source)
			if err != nil || round > 1 {
				t.Fatalf("%s: %s does not settle: %v, %v", history, step, write.Change, err)
			}
			if write.Change.Empty() {
				break
			}
			write.Change.Apply(content)
			goal.Record, _ = record.Read(stored(content))
		}
	}
	delete(content, "metadata")
	return strings.NewReplacer(`"`, "", ":", ": ", ",", ", ").Replace(string(object.Encode(content)))
}

// histories holds what each ends in under Keep, and after a bar under Correct if that differs.
type histories []struct{ history, ends string }

func (h histories) check(t *testing.T) {
	for _, test := range h {
		keep, correct, _ := strings.Cut(test.ends, " | ")
		for mode, want := range map[record.Mode]string{record.Keep: keep, record.Correct: cmp.Or(correct, keep)} {
			if got := play(t, mode, test.history); got != want {
				t.Errorf("%s, in mode %d:\n got %s\nwant %s", test.history, mode, got, want)
			}
		}
	}
}

func TestListsWithKeys(t *testing.T) {
	const (
		start = "source nics: [{name: a, size: 1}, {name: b}]; " +
			"copy nics: [{name: a, size: 1, mac: m}, {name: x}, {name: b}]; "
		a = "{mac: m, name: a, size: 1}"
	)
	histories{
		{start + "source nics: [{name: a, size: 1}, {name: b}, {name: c}]",
			"{nics: [" + a + ", {name: x}, {name: b}, {name: c}]}"},
		{start + "source nics: [{name: b}, {name: a, size: 1}]", "{nics: [{name: b}, " + a + ", {name: x}]}"},
		{start + "source nics: [{name: a}]", "{nics: [{mac: m, name: a}, {name: x}]}"},
		{start + "source nics: []", "{nics: [{name: x}]}"},
		{start + "source size: 1", "{nics: [{name: x}], size: 1}"},
		{"source nics: [{name: a}]; source size: 1", "{size: 1}"},
		{"source nics: []; copy {}", "{} | {nics: []}"},

		{start + "source nics: [{name: a}, {name: a}]", "{nics: [{name: a}, {name: a}]}"},
		{start + "source nics: [{size: 1}]; source nics: [{name: a}]", "{nics: [{name: a}]}"},
		{start + "older; source nics: [{name: a, size: 2}]", "{nics: [{mac: m, name: a, size: 2}]}"},
		{start + "older; reads nics: [{name: a, size: 1}, {name: b}]; source nics: [{name: b}]",
			"{nics: [{name: x}, {name: b}]}"},

		{"source nics: [{name: a, size: 1}]; copy nics: [{name: a, size: 9}]; source nics: [{name: a, size: 1}, {name: b}]",
			"{nics: [{name: a, size: 9}, {name: b}]} | {nics: [{name: a, size: 1}, {name: b}]}"},
		{"source nics: [{name: a}, {name: b}]; copy nics: [{name: b}]",
			"{nics: [{name: b}]} | {nics: [{name: a}, {name: b}]}"},
		{"source nics: [{name: a}]; copy nics: []; source nics: [{name: a, size: 1}]", "{nics: [{name: a, size: 1}]}"},

		{"source nics: [{name: a, ports: [{port: 1, protocol: t}]}]; " +
			"copy nics: [{name: a, ports: [{port: 1, protocol: t, node: 7}]}]; " +
			"source nics: [{name: a, ports: [{port: 1, protocol: t}, {port: 1, protocol: u}]}]",
			"{nics: [{name: a, ports: [{node: 7, port: 1, protocol: t}, {port: 1, protocol: u}]}]}"},
	}.check(t)
}

func TestNewDefaults(t *testing.T) {
	const start = "source size: 1; copy {size: 1, image: ours}; default new; reads {size: 1, image: new}"
	histories{
		{start, "{image: ours, size: 1}"},
		{start + "; older; source {size: 2, image: new}", "{image: ours, size: 2}"},
		{start + "; source {size: 2, image: new}", "{image: ours, size: 2}"},
		{start + "; source {size: 1, image: theirs}", "{image: theirs, size: 1}"},
		{start + "; default newer; reads {size: 1, image: newer}", "{image: ours, size: 1}"},
		{start + "; default newer; source {size: 1, image: newer}", "{image: newer, size: 1}"},
		{start + "; source size: 2", "{image: ours, size: 2}"},
		{"source limits: {cpu: a}; source limits: {cpu: a, disk: some, gpu: any}",
			"{limits: {cpu: a, disk: some, gpu: any}}"},
		{"source limits: {gpu: a}; source limits: {cpu: any, disk: some}", "{limits: {cpu: any, disk: some}}"},
		{"source backup: {to: x}; default new; reads backup: {to: x, target: new}; copy backup: {to: x, target: new}; " +
			"source size: 1", "{size: 1}"},
		{"default old; source pools: [{image: old}]; default new; source pools: [{image: new}]", "{pools: [{image: new}]}"},
		{"source size: 1; default new; source {size: 1, image: own}", "{image: own, size: 1}"},

		{"source size: 1; default new; source {size: 1, backup: {target: new}}", "{backup: {target: new}, size: 1}"},
		{"source backup: {}; copy backup: {target: ours}; default new; reads backup: {target: new}",
			"{backup: {target: ours}}"},
		{"source nics: [{name: a}]; copy nics: [{name: a, image: ours}]; default new; reads nics: [{name: a, image: new}]",
			"{nics: [{image: ours, name: a}]}"},
		{"source pools: [{size: 1}]; copy pools: [{size: 9}]; default new; reads pools: [{size: 1, image: new}]",
			"{pools: [{size: 9}]} | {pools: [{image: new, size: 1}]}"},
		{"default new; source pools: [{image: new}]; copy pools: []; source pools: [{image: own}]",
			"{pools: [{image: own}]}"},
	}.check(t)
}

func TestAdoption(t *testing.T) {
	const start = "copy {size: 3, account: a}; adopt {size: 2, account: a, image: i}"
	const list = "copy nics: [{name: a, size: 3}]; adopt nics: [{name: a, size: 2}, {name: b}]"
	histories{
		{start, "{account: a, size: 3}"},
		{start + "; older; source {size: 2, account: a, image: i}", "{account: a, size: 3}"},
		{start + "; copy {size: 4, account: b}", "{account: b, size: 4} | {account: a, size: 4}"},
		{start + "; source {size: 5, image: i}", "{size: 5}"},

		{list, "{nics: [{name: a, size: 3}]}"},
		{list + "; source nics: [{name: a, size: 2}, {name: b}, {name: c}]", "{nics: [{name: a, size: 3}, {name: c}]}"},
		{list + "; older; source nics: [{name: a, size: 2}, {name: b}]", "{nics: [{name: a, size: 3}]}"},
		{"copy pools: []; adopt pools: [{size: 1}]; default new; reads pools: [{size: 1, image: new}]", "{pools: []}"},
	}.check(t)
}

func TestWhatARemovalTakes(t *testing.T) {
	histories{
		{"source account: a; copy {account: a, alias: a}; source size: 1", "{size: 1}"},
		{"source account: a; copy {account: a, alias: b}; source size: 1", "{alias: b, size: 1}"},
		{"source size: null; copy size: 150; source {}", "{size: 150} | {}"},
		{"source dropped: 1; source {}", "{dropped: 1}"},
	}.check(t)
}

func TestStringDataInAnOlderRecordIsRemovedFromData(t *testing.T) {
	goal := merge.Goal{Mode: record.Follow}
	goal.Record.Fields = record.Fields{"/stringData/url": "", "/data/password": ""}
	secret := stored(decoded("{apiVersion: v1, kind: Secret, metadata: {annotations: {}}, data: {url: a, password: b}}"))
	write, err := goal.Revise(secret, decoded("data: {password: b}"))
	if err != nil || describe(write.Change) != "url record" || !write.Removes() {
		t.Errorf("got %v, %v", write.Change, err)
	}
}

func TestRecordGivesUpItsItemsBeforeItsLimit(t *testing.T) {
	var nics []any
	for i := range 4000 {
		nics = append(nics, map[string]any{"name": fmt.Sprint(i)})
	}
	goal, payload := merge.Goal{Shape: shape(nil)}, map[string]any{"nics": nics}
	created, err := goal.Compose(payload, schema.GroupVersionKind{}, object.Key{Name: "copy"})
	if err != nil {
		t.Fatal(err)
	}
	goal.Record, _ = record.Read(stored(created.Content))
	again, err := goal.Revise(stored(created.Content), payload)
	if goal.Record.Lists != nil || err != nil || !again.Change.Empty() {
		t.Errorf("the record has %d lists; settled: %t, %v", len(goal.Record.Lists), again.Change.Empty(), err)
	}
}
