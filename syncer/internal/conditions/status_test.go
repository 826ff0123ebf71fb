package conditions_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
)

type (
	facts  = conditions.Facts
	status = v1alpha1.PublishedResourceStatus
)

func running(edit func(*facts)) facts {
	child := &conditions.Child{Publishes: true, Syncs: true, Schema: "v1.widgets"}
	child.Sync = conditions.Sync{Serving: true, Counted: true, Counts: v1alpha1.ObjectCounts{Synced: 3}}
	f := facts{Generation: 2, ChildGeneration: 2, State: supervisor.Running, Child: child}
	edit(&f)
	return f
}

func because(reason string) error { return conditions.Because(reason, io.EOF) }

// summary lists the conditions' reasons, with ! before one that is false and ? before one that is unknown.
func summary(s status) string {
	var reasons []string
	for _, c := range s.Conditions {
		if c.Type == v1alpha1.ConditionObjectsSynced { // It has a test of its own.
			continue
		}
		reasons = append(reasons, map[metav1.ConditionStatus]string{"False": "!", "Unknown": "?"}[c.Status]+c.Reason)
	}
	return strings.Join(reasons, " ")
}

func TestDerive(t *testing.T) {
	for want, edit := range map[string]func(*facts){
		"Valid Published Syncing Ready":       func(*facts) {},
		"Valid Published NoTenants Ready":     func(f *facts) { f.Child.Sync.Serving = false },
		"Valid Disabled !Disabled Ready":      func(f *facts) { f.Child.Publishes, f.Child.Syncs = false, false },
		"Valid Published !Starting !Starting": func(f *facts) { f.Child.Sync.Starting = true },
		"Valid !Starting !Starting !Starting": func(f *facts) { f.Child = nil },
		"Valid Published Syncing !Replacing":  func(f *facts) { f.Generation++ },

		"Valid Published !Replacing !Replacing":     func(f *facts) { f.State = supervisor.Draining },
		"Valid Published !DrainStuck !DrainStuck":   func(f *facts) { f.State = supervisor.Stuck },
		"Valid Published !ChildFailed !ChildFailed": func(f *facts) { f.State = supervisor.Restarting },
		"Valid Published !WatchFailed !WatchFailed": func(f *facts) { f.PrepareErr = because(v1alpha1.ReasonWatchFailed) },
		"Valid Published !Lost !Lost":               func(f *facts) { f.Child.Sync.Err = because("Lost") },
		"Valid !Refused Syncing !Refused":           func(f *facts) { f.PrepareErr = because("Refused") },
		"Valid !ChildFailed Syncing !ChildFailed":   func(f *facts) { f.Child.PublishErr = io.EOF },

		"?CheckFailed Published Syncing !CheckFailed": func(f *facts) { f.ValidateErr = io.EOF },
		"!NoKind !NotRunning !NotRunning !NoKind":     func(f *facts) { f.ValidateErr, f.Child = because("NoKind"), nil },
		"!InvalidSpec Published Syncing !InvalidSpec InvalidSpec": func(f *facts) {
			f.ValidateErr = because(v1alpha1.ReasonInvalidSpec)
		},
	} {
		first := conditions.Derive(status{}, running(edit))
		if got := summary(first); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if diff := cmp.Diff(first, conditions.Derive(first, running(edit))); diff != "" {
			t.Errorf("%s changes without cause:\n%s", want, diff)
		}
	}
}

func TestExportIdentityIsKeptWhileThereAreCopies(t *testing.T) {
	for _, test := range []struct {
		before, now string
		empty       bool
		want        string
	}{
		{"", "a", false, "a Published"}, {"a", "", false, "a Published"},
		{"a", "b", false, "a ExportIdentityChanged"}, {"a", "b", true, "b Published"},
	} {
		after := conditions.Derive(status{ExportIdentity: test.before},
			running(func(f *facts) { f.Child.Identity, f.Child.Empty = test.now, test.empty }))
		if got := after.ExportIdentity + " " + after.Conditions[1].Reason; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestChildThatCouldNotStartAgainIsWarnedOf(t *testing.T) {
	warnings := conditions.Derive(status{}, running(func(f *facts) { f.FallbackErr = io.EOF })).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "could not be started again") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestWhatIsKeptOfAnEarlierStatus(t *testing.T) {
	before := conditions.Derive(status{}, running(func(*facts) {}))
	for name, test := range map[string]struct {
		edit   func(*facts)
		want   string
		urgent bool
	}{
		"new counts":     {func(f *facts) { f.Child.Sync.Counts.Synced = 4 }, "4 []", false},
		"still counting": {func(f *facts) { f.Child.Sync = conditions.Sync{Serving: true} }, "3 []", false},
		"a port that differs on each attempt": {
			func(f *facts) { f.Child.Warnings = []string{"a:123->b"} }, "3 [a->b]", false},
		"between children": {func(f *facts) { f.Child = nil }, "3 []", true},
		"withdrawn":        {func(f *facts) { *f = facts{State: supervisor.Idle, ValidateErr: io.EOF} }, "0 []", true},
	} {
		after := conditions.Derive(before, running(test.edit))
		got := fmt.Sprint(ptr.Deref(after.Objects, v1alpha1.ObjectCounts{}).Synced, after.Warnings)
		published := meta.IsStatusConditionTrue(after.Conditions, v1alpha1.ConditionPublished)
		if got != test.want || conditions.Urgent(before, after) != test.urgent || !published {
			t.Errorf("%s: got %s, %s", name, got, summary(after))
		}
	}
}

func TestDeselectedDefinitionClaimsNothing(t *testing.T) {
	after := conditions.Deselected(conditions.Derive(status{Agent: "ns/a"}, running(func(*facts) {})), 2)
	if summary(after) != "Valid Published !NotSelected !NotSelected" || after.Objects != nil || after.Agent != "" {
		t.Errorf("got %+v", after)
	}
}
