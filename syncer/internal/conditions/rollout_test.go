package conditions_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/rollout"
)

func TestRolledOut(t *testing.T) {
	with := func(pending, first int32, halt v1alpha1.RolloutHalt, unwell string, edits ...func(*facts)) facts {
		return running(func(f *facts) {
			progress := rollout.Progress{Pending: pending, First: first}
			f.Staged, f.Child.Sync.Rollout = true, &conditions.Rollout{Progress: progress, Halt: halt, Unwell: unwell}
			for _, edit := range edits {
				edit(f)
			}
		})
	}
	done := conditions.Derive(status{}, with(0, 0, "", ""))
	for name, test := range map[string]struct {
		facts facts
		want  string
	}{
		"done":            {with(0, 0, v1alpha1.HaltNow, ""), "Ready RolledOut &{0 3}"},
		"under way":       {with(2, 0, "", ""), "Ready !RollingOut &{2 1}"},
		"halted":          {with(2, 1, v1alpha1.HaltNow, ""), "!Halted"},
		"first under way": {with(2, 1, v1alpha1.HaltAfterFirst, ""), "!RollingOut"},
		"first done":      {with(2, 0, v1alpha1.HaltAfterFirst, ""), "!Halted"},
		"first unwell":    {with(2, 0, "", "a fails"), "!WaitingForFirstTenants"},
		"not counted":     {with(0, 0, "", "", func(f *facts) { f.Child.Sync.Counted = false }), "?Starting"},
		"the old child":   {with(0, 0, "", "", func(f *facts) { f.Generation++ }), "?Starting"},
		"taken out":       {running(func(*facts) {}), "Ready <nil>"},
	} {
		after := conditions.Derive(done, test.facts)
		if got := fmt.Sprint(summary(after), " ", after.Rollout); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
