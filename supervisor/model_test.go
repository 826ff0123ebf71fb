package supervisor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// The harness fails as soon as a key has two children. This test adds that,
// whatever happens, each key ends on its last valid definition.
func TestModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkModel) })
}

func checkModel(t *rapid.T) {
	var (
		names      = rapid.SampledFrom([]string{"a", "b", "c"})
		behaviours = rapid.SampledFrom([]string{
			"", "", "invalid", "withdrawn", "panicky", "unprepared", "sluggish", "slow", "deaf", "stuck",
		})
		pauses = rapid.SampledFrom([]time.Duration{0, time.Millisecond, time.Second, 7 * time.Second, time.Minute})
		w      = newWorld(t).lead()
		// candidates lists the valid specs that may be in force. An edit can be
		// collapsed into a later one, until the supervisor has had time for it.
		candidates = map[string][]string{}
	)
	defer func() { w.stop() }()

	settle := func(t *rapid.T) {
		time.Sleep(10 * time.Minute)
		synctest.Wait()
		w.mu.Lock()
		defer w.mu.Unlock()
		for name := range w.running {
			if w.definitions[name] == nil {
				t.Fatalf("%s runs without a definition", name)
			}
		}
		for name, definition := range w.definitions {
			got := ""
			if c := w.running[name]; c != nil {
				got = c.definition.Data["spec"]
			}
			allowed := candidates[name]
			if spec := definition.Data["spec"]; isValid(spec) {
				allowed = []string{spec}
			}
			if !slices.Contains(allowed, got) {
				t.Fatalf("%s runs %q, want one of %q", name, got, allowed)
			}
			candidates[name] = []string{got}
		}
		if got := len(w.supervisor.Statuses()); got != len(w.definitions) {
			t.Fatalf("%d keys are tracked for %d definitions", got, len(w.definitions))
		}
	}

	t.Repeat(map[string]func(*rapid.T){
		"edit": func(t *rapid.T) {
			name := names.Draw(t, "name")
			spec := fmt.Sprintf("v%d %s", rapid.IntRange(1, 3).Draw(t, "version"), behaviours.Draw(t, "behaviour"))
			if candidates[name] == nil {
				candidates[name] = []string{""}
			}
			if isValid(spec) {
				candidates[name] = append(candidates[name], spec)
			}
			w.set(name, spec)
		},
		"delete": func(t *rapid.T) {
			name := names.Draw(t, "name")
			delete(candidates, name)
			w.remove(name)
		},
		"crash": func(t *rapid.T) { w.crash(names.Draw(t, "name"), rapid.Bool().Draw(t, "panics")) },
		"wait": func(t *rapid.T) {
			time.Sleep(pauses.Draw(t, "pause"))
			synctest.Wait()
		},
		"restart": func(*rapid.T) {
			w.stop()
			w.lead()
		},
		"settle": settle,
	})
	settle(t)
}

func isValid(spec string) bool {
	faults := []string{"invalid", "withdrawn", "panicky", "unprepared"}
	return !slices.ContainsFunc(faults, func(word string) bool { return strings.Contains(spec, word) })
}
