package conditions_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
)

// failing adds an object that has failed for some seconds.
func failing(f *facts, seconds int, cause string) {
	sync, since := &f.Child.Sync, f.Now.Add(-time.Duration(seconds)*time.Second)
	sync.Failures = append(sync.Failures, conditions.Failure{Gist: cause, ObjectFailure: v1alpha1.ObjectFailure{
		Name: fmt.Sprint("o", len(sync.Failures)), Since: metav1.NewTime(since), Message: cause,
	}})
}

func TestObjectsSynced(t *testing.T) {
	overdue := conditions.Derive(status{}, running(func(f *facts) { failing(f, 61, "a") }))
	for _, test := range []struct {
		before status
		edit   func(*facts)
		want   string
	}{
		{overdue, func(f *facts) { failing(f, 60, "a") }, "True ObjectsSynced"},
		{overdue, func(f *facts) { f.Child.Sync.Counted = false }, "False ObjectsFailing 1 object has"},
		{status{}, func(f *facts) { f.Child.Sync.Counted = false }, "Unknown Starting"},
		{overdue, func(f *facts) { f.Child.Sync.Err = because("Lost") }, "Unknown Lost"},
		{overdue, func(f *facts) { f.Child.Syncs = false }, "Unknown Disabled"},
		{overdue, func(f *facts) { f.Child, f.ValidateErr = nil, io.EOF }, "Unknown NotRunning"},
		{status{}, func(f *facts) {
			for i, cause := range []string{"a", "b", "b", "a", "a"} {
				failing(f, 63-i, cause)
			}
		}, "False ObjectsFailing 3 objects have been failing for more than a minute. " +
			"The commonest cause, for 2 such as o1: b"},
	} {
		c := meta.FindStatusCondition(conditions.Derive(test.before, running(test.edit)).Conditions, "ObjectsSynced")
		if got := fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message); !strings.HasPrefix(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestListingHasEveryObjectOnceAndThenExpires(t *testing.T) {
	f := running(func(f *facts) {
		f.Now = time.Now()
		for range 700 {
			failing(f, 1, "a")
		}
		f.Child.Sync.Waiting = []v1alpha1.WaitingObject{{Name: "o1", Resource: "secrets"}}
	})
	var (
		answered status
		listed   int
	)
	for next, more := "", true; more; more = next != "" {
		asked := status{Listing: &v1alpha1.Listing{Request: "r", After: next}}
		answered = conditions.Derive(asked, f)
		listed, next = listed+len(answered.Listing.Failures)+len(answered.Listing.Waiting), answered.Listing.Next
	}
	if listed != 701 || len(answered.Failures) != 10 || conditions.Derive(answered, f).Listing == nil {
		t.Errorf("%d were listed, and %d shown", listed, len(answered.Failures))
	}
	if f.Now = f.Now.Add(2 * time.Minute); conditions.Derive(answered, f).Listing != nil {
		t.Error("the listing stays")
	}
}

func TestListingWaitsUntilTheObjectsAreCounted(t *testing.T) {
	f := running(func(f *facts) { f.Child.Sync.Counted = false })
	asked := status{Listing: &v1alpha1.Listing{Request: "r"}, Failures: []v1alpha1.ObjectFailure{{Name: "db"}}}
	if page := conditions.Derive(asked, f).Listing; page.AnsweredAt != nil {
		t.Errorf("a child that is starting answers %+v", page)
	}
	f.Child = nil
	f.ChildGeneration = 0
	if page := conditions.Derive(asked, f).Listing; len(page.Failures) != 1 {
		t.Errorf("without a child, the answer is %+v", page)
	}
}

func TestCopiesUnderAnotherNameAreNotReady(t *testing.T) {
	f := running(func(f *facts) {
		f.Child.Sync.Failures = []conditions.Failure{{OtherAgent: "a"}, {}, {OtherAgent: "b"}, {OtherAgent: "b"}}
	})
	ready := meta.FindStatusCondition(conditions.Derive(status{}, f).Conditions, v1alpha1.ConditionReady)
	if ready.Reason != v1alpha1.ReasonOtherAgent || !strings.Contains(ready.Message, "--agent-name=b") {
		t.Errorf("Ready is %+v", ready)
	}
}

func TestPileKnowsItsOldest(t *testing.T) {
	var pile conditions.Pile
	for _, second := range []int64{2, 1, 3} {
		pile.Add(time.Unix(second, 0))
	}
	if pile.Count != 3 || pile.Since.Unix() != 1 {
		t.Errorf("got %+v", pile)
	}
}
