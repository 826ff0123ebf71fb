package merge_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	_ = flag.Set("rapid.checks", "500")
}

var (
	sourceKeys = rapid.SampledFrom([]string{"a", "b", "c.d", "e/f~0", ""})
	leaves     = rapid.SampledFrom([]any{nil, true, int64(1), int64(1<<62 + 1), "x", "y",
		[]any{}, []any{int64(1), int64(1)}})
	modes = rapid.SampledFrom([]record.Mode{record.Keep, record.Correct, record.Follow})
)

func drawContent(t *rapid.T, depth int) map[string]any {
	content := map[string]any{}
	for _, key := range rapid.SliceOfN(sourceKeys, 0, 3).Draw(t, "keys") {
		if depth > 0 && rapid.Bool().Draw(t, "nested") {
			content[key] = drawContent(t, depth-1)
		} else {
			content[key] = leaves.Draw(t, "value")
		}
	}
	return content
}

// A pair is a source and its copy, with what the copy's record would hold.
type pair struct {
	mode           record.Mode
	source, copied map[string]any
	sent           record.Sent
}

func (p *pair) sync(t *rapid.T) {
	content, sent := merged(t, p.mode, p.copied, p.source, p.sent)
	again, sentAgain := merged(t, p.mode, content, p.source, sent)
	if diff := cmp.Diff([]any{content, sent}, []any{again, sentAgain}); diff != "" {
		t.Fatalf("a second pass changes more:\n%s", diff)
	}
	p.copied, p.sent = content, sent
}

func merged(
	t rapid.TB, mode record.Mode, current, desired map[string]any, sent record.Sent,
) (map[string]any, record.Sent) {
	content, before := runtime.DeepCopyJSON(current), runtime.DeepCopyJSON(desired)
	sent, err := merge.Merger{Mode: mode}.Apply(content, desired, sent)
	if err != nil || !cmp.Equal(before, desired) {
		t.Fatalf("Apply failed or changed what is desired: %v", err)
	}
	return content, sent
}

func TestUndisturbedCopyEqualsItsSource(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &pair{mode: modes.Draw(t, "mode"), copied: map[string]any{}}
		for range 5 {
			p.source = drawContent(t, 3)
			p.sync(t)
			if !cmp.Equal(p.source, p.copied) {
				t.Fatalf("the copy differs:\n%s", cmp.Diff(p.source, p.copied))
			}
		}
	})
}

func TestAnyEditsConvergeAndKeepForeignFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &pair{mode: modes.Draw(t, "mode"), source: map[string]any{}, copied: map[string]any{}}
		t.Repeat(map[string]func(*rapid.T){
			"edit the source": func(t *rapid.T) { p.source = drawContent(t, 2) },
			"edit the copy": func(t *rapid.T) {
				parent := object.Path(rapid.SliceOfN(sourceKeys, 0, 2).Draw(t, "parent")).MakeMap(p.copied)
				parent[rapid.OneOf(rapid.Just("foreign"), sourceKeys).Draw(t, "key")] = leaves.Draw(t, "value")
			},
			"sync": func(t *rapid.T) {
				before, sentBefore := p.copied, p.sent.Fields
				p.sync(t)
				checkSentFields(t, p, before, sentBefore)
				checkForeignFields(t, p, before, sentBefore)
			},
		})
	})
}

func checkSentFields(t *rapid.T, p *pair, before map[string]any, sentBefore record.Fields) {
	for pointer, digest := range p.sent.Fields {
		path := object.ParsePointer(pointer)
		want, wanted := path.Get(p.source)
		if p.mode == record.Keep && sentBefore[pointer] == digest {
			want, wanted = path.Get(before)
		}
		got, found := path.Get(p.copied)
		if _, isMap := want.(map[string]any); wanted && !isMap && (!found || !cmp.Equal(got, want)) {
			t.Fatalf("%s is %v, want %v", pointer, got, want)
		}
	}
}

// A foreign field may go only with a value, above it, that we sent in place of a map.
func checkForeignFields(t *rapid.T, p *pair, before map[string]any, sentBefore record.Fields) {
	all, _ := record.Describe(before, record.Keep)
	emptyMap := object.Digest(map[string]any{})
	for pointer := range all {
		covered := !strings.HasSuffix(pointer, "/foreign")
		for _, fields := range []record.Fields{sentBefore, p.sent.Fields} {
			for ours, digest := range fields {
				covered = covered || strings.HasPrefix(pointer, ours+"/") && digest != emptyMap
			}
		}
		want, _ := object.ParsePointer(pointer).Get(before)
		got, found := object.ParsePointer(pointer).Get(p.copied)
		if !covered && (!found || !cmp.Equal(got, want)) {
			t.Fatalf("the foreign field %s is lost", pointer)
		}
	}
}

func TestWhatTheServerStoredIsNotDrift(t *testing.T) {
	desired := map[string]any{"list": []any{"sent"}, "pruned": "x"}
	stored := map[string]any{"list": []any{"defaulted"}}
	fields, _ := record.Describe(desired, record.Correct)
	sent := merge.Accept(stored, desired, record.Sent{Fields: fields})

	content, next := merged(t, record.Correct, stored, desired, sent)
	if !cmp.Equal(content, stored) || !cmp.Equal(next, sent) {
		t.Errorf("a settled copy is corrected to %v, %v", content, next)
	}
	content, _ = merged(t, record.Correct, map[string]any{"list": []any{"edited"}}, desired, sent)
	if !cmp.Equal(content["list"], desired["list"]) {
		t.Errorf("an edit is left as %v", content)
	}
}

func TestLongKeyWithManyChildrenIsRefusedEarly(t *testing.T) {
	children := map[string]any{}
	for i := range 100_000 {
		children[fmt.Sprint(i)] = true
	}
	fields, err := record.Describe(map[string]any{strings.Repeat("k", 100_000): children}, record.Keep)
	if !errors.Is(err, record.ErrTooLarge) || len(fields) > 11 { // That many fill the 1 MiB that a record may unpack to.
		t.Errorf("got %v after %d fields", err, len(fields))
	}
}
