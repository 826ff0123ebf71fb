package merge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func decoded(text string) (content map[string]any) {
	utilruntime.Must(utilyaml.Unmarshal([]byte(text), &content))
	return content
}

func stored(content map[string]any) *object.Object {
	obj, err := object.Parse(string(object.Encode(content)))
	utilruntime.Must(err)
	return obj
}

// created returns a goal, and its copy at generation 5 after someone has changed a field.
func created(mode record.Mode, path string, value any) (merge.Goal, *object.Object) {
	goal := merge.Goal{Mode: mode, Marks: record.Annotate("mark", "ours")}
	write, err := goal.Compose(decoded("spec: {size: 1}"), schema.GroupVersionKind{}, object.Key{Name: "copy"})
	utilruntime.Must(err)
	object.ParseDotted("metadata.generation").Set(write.Content, 5)
	object.ParseDotted(path).Set(write.Content, value)
	goal.Record = write.Record
	return goal, stored(write.Content)
}

func describe(change object.Change) string {
	var paths []string
	for _, operation := range change.Operations {
		path := object.ParsePointer(operation.Path)
		paths = append(paths, strings.TrimPrefix(path[len(path)-1], record.Prefix))
	}
	return strings.Join(paths, " ")
}

func TestRevise(t *testing.T) {
	const same, larger = "spec: {size: 1}", "spec: {size: 2}"
	for name, test := range map[string]struct {
		mode          record.Mode
		adopt         bool
		edit, payload string
		// writes lists the last key of each path that is written.
		writes string
		repair bool
		since  int64
	}{
		"a foreign field": {edit: "spec.tuned", payload: same},
		"drift is kept":   {edit: "spec.size", payload: same},
		"drift is corrected": {mode: record.Correct, edit: "spec.size", payload: same,
			writes: "record size", repair: true, since: 6},
		"the source is edited": {edit: "spec.size", payload: larger, writes: "record size", since: 6},
		"a label is no generation": {edit: "spec.tuned", payload: "{spec: {size: 1}, metadata: {labels: {a: b}}}",
			writes: "record labels", since: 1},
		"a mark is repaired": {edit: "metadata.annotations.mark", payload: same,
			writes: "mark", repair: true, since: 1},
		"adoption only records": {adopt: true, edit: "spec.size", payload: larger, writes: "record", since: 1},
	} {
		goal, current := created(test.mode, test.edit, "edited")
		goal.Adopt = test.adopt
		write, err := goal.Revise(current, decoded(test.payload))
		if err != nil || describe(write.Change) != test.writes || write.Repair != test.repair ||
			write.Record.Since != test.since {
			t.Errorf("%s: got %+v, %v", name, write, err)
		}
	}
}

func TestAmendWritesOnlyWhatDiffersAndNothingToAPausedCopy(t *testing.T) {
	for _, test := range []struct {
		paused, seen, writes string
		err                  error
	}{
		{"false", "", "", nil}, {"false", "new", "record", nil},
		{"true", "", "", nil}, {"true", "new", "", record.ErrPaused},
	} {
		goal, current := created(record.Keep, `metadata.annotations.syncagent\.kcp\.io/paused`, test.paused)
		goal.Record.Seen = test.seen
		change, err := merge.Amend(current, goal.Marks, goal.Record)
		if describe(change) != test.writes || !errors.Is(err, test.err) {
			t.Errorf("%+v: got %v, %v", test, change, err)
		}
	}
}

func TestUnedited(t *testing.T) {
	secret := stored(decoded(`metadata: {managedFields: [{manager: syncvisor, fieldsV1: {"f:data": {"f:ours": {}}}}]}`))
	for pointer, want := range map[string]bool{
		"/data/ours": true, "/type": true, "/metadata/labels/a": true,
		"/data/theirs": false, "/data": false, "/spec/ours": false,
	} {
		if merge.Unedited(secret, record.Fields{pointer: ""}) != want {
			t.Errorf("%s: want %t", pointer, want)
		}
	}
}

func TestRewindPrefersTheSourceOnlyWhereItIsUnchanged(t *testing.T) {
	sent, _ := record.Describe(decoded("{drifted: 1, edited: 1, lost: 1, empty: {}}"), record.Keep)
	current := decoded("{drifted: 9, edited: 1, empty: {a: 1}, foreign: 1}")
	got := merge.Rewind(current, decoded("{drifted: 1, edited: 2, new: 1}"), sent)
	if diff := cmp.Diff(decoded("{drifted: 1, edited: 1, empty: {}}"), got); diff != "" {
		t.Error(diff)
	}
}

func TestUnexplainedWritesSlowDownAndRecover(t *testing.T) {
	var (
		streak merge.Streak
		pauses []time.Duration
	)
	now, again := time.Unix(1e9, 0), merge.Attempt{Cause: 1}
	again.Change = object.Diff(decoded("spec: {size: 1}"), decoded("spec: {size: 2}"))
	for range 17 {
		streak = streak.After(again, now)
		if fight, held := errors.AsType[*failure.Fight](streak.Refuses(again, now)); held && fight.Fields[0] == "spec.size" {
			if streak.Refuses(merge.Attempt{Cause: 2}, now) != nil {
				t.Error("an outside edit has to wait")
			}
			if streak.Refuses(merge.Attempt{Cause: 2, Repair: true}, now) == nil {
				t.Error("an edit that changes nothing lets a repair through")
			}
			pauses, now = append(pauses, fight.RetryIn), now.Add(fight.RetryIn)
		}
	}
	if got := fmt.Sprint(pauses); got != "[1s 2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 5m0s 5m0s]" {
		t.Errorf("the pauses are %s", got)
	}
	now = now.Add(time.Minute)
	if err := streak.After(again, now).Fight(now); err != nil {
		t.Errorf("after a truce: %v", err)
	}
}

func TestWhatExplainsAWrite(t *testing.T) {
	parsed := func(text string) *object.Object {
		obj, err := object.Parse(string(object.Encode(decoded(text))))
		utilruntime.Must(err)
		return obj
	}
	const before = "{metadata: {uid: a, resourceVersion: '1'}, spec: {a: 1}}"
	for after, want := range map[string][2]bool{ // for an object, and for one of which only the metadata is cached
		"{metadata: {uid: a, resourceVersion: '1'}, spec: {a: 1}}":                                       {false, false},
		"{metadata: {uid: a, resourceVersion: '2'}, spec: {a: 2}}":                                       {true, true},
		"{metadata: {uid: b, resourceVersion: '2'}, spec: {a: 1}}":                                       {true, true},
		"{metadata: {uid: a, resourceVersion: '2', labels: {a: b}}, spec: {a: 1}}":                       {true, true},
		"{metadata: {uid: a, resourceVersion: '2', generation: 2}, spec: {a: 1}, status: {a: 1}}":        {false, true},
		"{metadata: {uid: a, resourceVersion: '2', annotations: {syncagent.kcp.io/a: b}}, spec: {a: 1}}": {false, true},
	} {
		differ := func(a, b *object.Object) bool {
			return merge.Write{}.Attempt(a).Cause != merge.Write{}.Attempt(b).Cause
		}
		a, b := parsed(before), parsed(after)
		if got := [2]bool{differ(a, b), differ(a.WithoutBody(), b.WithoutBody())}; got != want {
			t.Errorf("%s: got %v", after, got)
		}
	}
}

func TestTranslateStatus(t *testing.T) {
	for _, test := range []struct{ status, previous, want string }{
		{"s: text", "", "s: text"},
		{"s: {phase: a}", "", "s: {phase: a}"},
		{"s: {observedGeneration: 20}", "", "s: {observedGeneration: 7}"},
		{"s: {observedGeneration: 19}", "", "s: {observedGeneration: 6}"},
		{"s: {observedGeneration: 19}", "s: {observedGeneration: 3}", "s: {observedGeneration: 3}"},
		{"s: {observedGeneration: 19}", "s: {observedGeneration: 99}", "s: {observedGeneration: 6}"},
		{`s: {observed_generation: "20", lastObservedGeneration: 20}`, "",
			`s: {observed_generation: "7", lastObservedGeneration: 7}`},
		{"s: {a: {observedGeneration: 0}, observedGeneration: 5f7}", "",
			"s: {a: {observedGeneration: 0}, observedGeneration: 5f7}"},
		{"s: {kind: K, metadata: {}, observedGeneration: 20}", "", "s: {kind: K, metadata: {}, observedGeneration: 20}"},
		{
			"s: [{parentRef: a, of: [{observedGeneration: 19}]}]",
			"s: [{parentRef: b, of: [{observedGeneration: 1}]}, {parentRef: a, of: [{observedGeneration: 2}]}]",
			"s: [{parentRef: a, of: [{observedGeneration: 2}]}]",
		},
		{
			"s: {conditions: [{type: A, observedGeneration: 19}, {type: B, observedGeneration: 20}, x]}",
			"s: {conditions: [{type: B, observedGeneration: 1}, {type: A, observedGeneration: 2}]}",
			"s: {conditions: [{type: A, observedGeneration: 2}, {type: B, observedGeneration: 7}, x]}",
		},
	} {
		seenLatest := func(observed int64) bool { return observed >= 20 }
		got := merge.TranslateStatus(decoded(test.status)["s"], decoded(test.previous)["s"], 7, seenLatest)
		if diff := cmp.Diff(decoded(test.want)["s"], got); diff != "" {
			t.Errorf("%s after %s:\n%s", test.status, test.previous, diff)
		}
	}
}
