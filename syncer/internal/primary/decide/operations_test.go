package decide_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func suspended(f *facts) { f.Suspension = decide.Suspension(" unpaid. ") }

func TestSuspension(t *testing.T) {
	const told = "the provider has suspended this tenant, and takes no orders, edits or deletions: unpaid"
	retained := func(f *facts) { f.Copy = edited(f.Copy, annotated(record.RetainedAnnotation, "then")) }
	namesake := func(f *facts) { f.Source = edited(f.Source, identified("another")) }
	passes{
		"settled":            {settled(suspended), nil, "locate, carry status, sync related, " + told},
		"new":                {settled(suspended, fresh), nil, "locate, " + told},
		"offboarded":         {settled(suspended, noCopy), nil, "locate, " + told},
		"retained":           {settled(suspended, retained), nil, "locate, " + told},
		"a namesake's copy":  {settled(suspended, namesake), nil, "locate, " + told},
		"deleted":            {settled(suspended, deleted), nil, "locate, " + told},
		"deleted before":     {settled(suspended, deleted, copyGoing), nil, "locate, confirm, release related, carry status"},
		"deleted, no copy":   {settled(suspended, deleted, noCopy), nil, "locate, search, release"},
		"kept, then resumed": {settled(deleted, retained), nil, "locate, confirm, release related, retain, release"},
		"filtered":           {settled(suspended, filtered, fresh), nil, "locate"},
	}.check(t)

	f := settled(suspended, fresh)
	f.Source = edited(f.Source, set("metadata.creationTimestamp", "2030-01-01T00:00:00Z"))
	got := decide.Conclude(f, []error{f.Suspension}, 0, 0)
	if got.State != decide.Suspended || !got.Unfinished.Since.IsZero() || f.Verdict().Reason != feedback.Suspended {
		t.Errorf("got %+v and %v", got, f.Verdict())
	}
}

func TestOnlyChangedRulesWaitForATurn(t *testing.T) {
	was := record.Basis{Rules: "old", Content: "c", Metadata: "m"}
	patch := func(path string) merge.Write {
		return merge.Write{Change: object.Change{Operations: []object.Operation{{Op: "add", Path: path}}}}
	}
	write, repair := patch("/spec/a"), patch("/spec/a")
	repair.Repair = true
	basis := func(rules, content, metadata string) record.Basis {
		return record.Basis{Rules: rules, Content: content, Metadata: metadata}
	}
	defaulted := record.Basis{Rules: "new", Content: "defaulted", Metadata: "m", Edition: "e"}
	next, correcting := basis("new", "c", "m"), record.Basis{Rules: "new", Corrects: true, Content: "c", Metadata: "m"}
	sameEdition := func(f *facts) {
		f.Record.Edition, f.Record.Basis.Edition = "of the last write", "e"
	}
	older := func(f *facts) { f.Record.Edition, f.Record.Basis = "e", record.Basis{} }
	nothing := func(*facts) {}
	for name, test := range map[string]struct {
		situation func(*facts)
		write     merge.Write
		now       record.Basis
		want      bool
	}{
		"new rules":            {nothing, write, next, true},
		"a label by the rules": {nothing, patch("/metadata/labels/a"), next, true},
		"only the record":      {nothing, patch("/metadata/annotations/syncagent.kcp.io~1record"), next, false},
		"the same rules":       {nothing, write, was, false},
		"an edit":              {nothing, write, basis("new", "edited", "m"), false},
		"a new label":          {sameEdition, write, basis("new", "c", "edited"), false},
		"a new schema":         {sameEdition, write, defaulted, true},
		"an older record":      {older, write, defaulted, true},
		"a repair":             {nothing, repair, next, false},
		"the first repair":     {nothing, repair, correcting, true},
		"a namesake":           {func(f *facts) { f.Record.Owner.UID = "other" }, write, next, false},
	} {
		f := settled(func(f *facts) { f.Record.Basis = was }, test.situation)
		if got := f.FollowsRules(test.write, test.now); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}

	f := settled(func(f *facts) { f.Record.Basis = was })
	if behind, level := f.NextBasis(correcting, true), f.NextBasis(correcting, false); behind != was || !level.Corrects {
		t.Errorf("got %v and %v", behind, level)
	}
}
