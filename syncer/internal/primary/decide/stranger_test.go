package decide_test

import (
	"errors"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func TestCopyUnderAnotherAgentsNameHoldsItsSourceBack(t *testing.T) {
	for name, test := range map[string]struct {
		adjust   func(*facts)
		heldBack bool
	}{
		"living":           {func(*facts) {}, true},
		"deleted":          {func(f *facts) { f.Source = edited(f.Source, deletedAt(now.Add(-time.Hour))) }, true},
		"first held by us": {func(f *facts) { f.HeldAt = now }, false},
		"refused before a restart": {func(f *facts) {
			f.Source = edited(f.Source, annotated(record.PlacedAnnotation, record.NeverPlaced))
		}, false},
		"whose copy was ours": {func(f *facts) { f.CopyLost = true }, false},
	} {
		f := &facts{
			Policy: decide.Policy{Keeper: keeper, Namespaced: true}, Now: now, Source: build(sourceKey, nil, held),
			Selected: true, HeldBefore: true, Stranger: build(copyKey, nil),
			Taken: map[decide.Action]error{decide.Hold: nil, decide.Locate: nil, decide.Search: nil},
		}
		test.adjust(f)
		if step := decide.Next(f); errors.As(step.Err, new(*failure.OtherAgent)) != test.heldBack {
			t.Errorf("%s: the step is %+v", name, step)
		}
	}
}
