package primary

import (
	"fmt"
	"io"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

func TestLedgerTellsOfEachFailureOnce(t *testing.T) {
	var ledger Ledger
	key := object.Key{Tenant: "a", Name: "db"}
	ledger.Open([]*object.Object{{Key: key}}, nil)
	for i, step := range []struct {
		state decide.State
		err   error
		// want is whether the cause is new, whether the counts are complete, and the counts.
		want string
	}{
		{decide.Undecided, nil, "false false 0 0 0"},
		{decide.Failing, io.EOF, "true true 0 1 0"},
		{decide.Failing, io.EOF, "false true 0 1 0"},
		{decide.Failing, io.ErrClosedPipe, "true true 0 1 0"},
		{decide.Undecided, nil, "false true 0 1 0"},
		{decide.Paused, nil, "false true 0 0 1"},
		{decide.Synced, nil, "false true 1 0 0"},
		{decide.Failing, io.EOF, "true true 0 1 0"},
		{decide.Ignored, nil, "false true 0 0 0"},
	} {
		outcome := decide.Outcome{State: step.state, Visited: step.state != decide.Undecided}
		if step.err != nil {
			outcome.Failures = []error{step.err}
		}
		cause := ledger.Note(key, outcome)
		var health conditions.Sync
		complete := ledger.AddTo(&health)
		counts := health.Counts
		got := fmt.Sprint(cause != "", complete, counts.Synced, counts.Failing, counts.Paused)
		if got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}

func TestLedgerIsCompleteForOneTenantWhileAnotherHangs(t *testing.T) {
	var ledger Ledger
	quick, hanging := object.Key{Tenant: "a", Name: "db"}, object.Key{Tenant: "b", Name: "db"}
	ledger.Open([]*object.Object{{Key: quick}, {Key: hanging}}, nil)
	ledger.Note(quick, decide.Outcome{State: decide.Synced, Visited: true})
	if !ledger.CompleteFor("a") || ledger.CompleteFor("b") || ledger.CompleteFor("") {
		t.Errorf("it is complete for the wrong tenants; unvisited are %v", ledger.unvisited)
	}
}
