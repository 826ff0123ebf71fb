package decide_test

import (
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func holding(f *facts) { f.HoldMissing = true }
func partial(f *facts) { f.MayBePartial = true }

func sourceHas(key, value string) func(*facts) {
	return func(f *facts) { f.Source = edited(f.Source, annotated(key, value)) }
}

var (
	placed = sourceHas(record.PlacedAnnotation, object.Digest("source"))
	never  = sourceHas(record.PlacedAnnotation, "never")
	asked  = sourceHas(record.RecreateAnnotation, "true")
)

func TestPassOverASourceWhoseCopyHasVanished(t *testing.T) {
	const made = "hold, locate, place, search, create"
	passes{
		"held": {settled(holding, noCopy, placed), nil, "hold, locate, place"},
		"seen to go": {settled(holding, noCopy, func(f *facts) { f.CopyLost = true }), nil,
			"hold, locate, place, mark"},
		"it had a status": {settled(holding, noCopy, func(f *facts) { f.HasStatus = true }), nil,
			"hold, locate, place, mark"},
		"finalizer stripped": {settled(holding, noCopy, placed, func(f *facts) { f.HeldBefore = false }), nil,
			"hold, locate, place"},
		"asked for":    {settled(holding, noCopy, placed, asked), nil, made + ", mark" + carried},
		"it never was": {settled(holding, noCopy), nil, made + ", mark" + carried},
		"another's mark": {settled(holding, noCopy, sourceHas(record.PlacedAnnotation, "x")), nil,
			made + ", mark" + carried},
		"not held":         {settled(noCopy, placed), nil, made + carried},
		"it comes at last": {settled(noCopy, never), nil, made + ", mark" + carried},
		"settled":          {settled(holding, placed), nil, "hold, locate, update" + carried},
		"marking fails":    {settled(holding), failures{decide.Mark: errRefused}, "hold, locate, update, mark" + carried},
	}.check(t)

	f := settled(holding, noCopy, placed)
	walk(f, nil)
	if state := decide.Conclude(f, nil, 0, 0).State; state != decide.Missing {
		t.Errorf("a held source counts as %s", state)
	}
}

func TestWhichCreationsAreRecreations(t *testing.T) {
	heldByUs := func(f *facts) { f.HeldAt = now }
	for want, cases := range map[bool][]*facts{
		true:  {settled(noCopy), settled(noCopy, heldByUs, placed)},
		false: {settled(fresh), settled(noCopy, heldByUs), settled(noCopy, never)},
	} {
		for i, f := range cases {
			if f.Recreates() != want {
				t.Errorf("case %d of %t is wrong", i, want)
			}
		}
	}
}

func TestPassWhileTheCacheMayLackFields(t *testing.T) {
	const doubtful = "hold, locate, update?, carry status?, sync related="
	edit := func(f *facts) { f.Source = edited(f.Source, set("metadata.generation", 2)) }
	passes{
		"settled": {settled(partial), nil, doubtful},
		"edited":  {settled(partial, edit), nil, "hold, locate, confirm, update" + carried},
		"read already": {settled(partial, edit, func(f *facts) { f.Memory.Whole = decide.VersionOf(f.Source) }),
			nil, doubtful},
		"read fails": {settled(partial, edit), failures{decide.Confirm: errRefused}, "hold, locate, confirm"},
		"new":        {settled(partial, fresh), nil, "hold, locate, place, create" + carried},
	}.check(t)
}

func TestPassOverASourceThatHasRacedTheFinalizer(t *testing.T) {
	raced := func(f *facts) { f.Raced = true }
	namesakes := func(created time.Time) func(*facts) {
		return func(f *facts) {
			f.Copy = edited(copyBy(keeper, sourceKey, "namesake"), set("metadata.creationTimestamp", created))
			f.Record = keeper.Whose(f.Copy).Record
		}
	}
	const dismantled = "locate, confirm, release related"
	passes{
		"with a copy":       {settled(raced), nil, dismantled + ", delete"},
		"retained":          {settled(raced, retaining), nil, dismantled + ", retain"},
		"copy is going":     {settled(raced, copyGoing), nil, dismantled},
		"without a copy":    {settled(raced, noCopy), nil, "locate, search"},
		"it is still there": {settled(raced), failures{decide.Confirm: failure.ErrStale}, "locate, confirm"},
		"a namesake's copy": {settled(raced, namesakes(now.Add(-time.Hour))), nil, "locate"},

		"deleted, with an earlier namesake's": {settled(deleted, namesakes(now.Add(-time.Hour))), nil,
			dismantled + ", delete"},
		"restored, with a later namesake's": {settled(deleted, namesakes(now)), nil, "locate, release"},
	}.check(t)
	if state := decide.Conclude(settled(raced), nil, 0, 0).State; state != decide.Ignored {
		t.Errorf("it counts as %s", state)
	}
}

func TestWhatProvesARace(t *testing.T) {
	withFinalizer := build(sourceKey, nil, held)
	for name, test := range map[string]struct {
		last   *object.Object
		heldAt time.Time
		want   bool
	}{
		"moments after the finalizer": {withFinalizer, now.Add(-time.Second), true},
		"long after it":               {withFinalizer, now.Add(-time.Minute), false},
		"another child has sent it":   {withFinalizer, time.Time{}, false},
		"it was forced off":           {build(sourceKey, nil), now, false},
		"an ordinary deletion":        {edited(withFinalizer, deletedAt(now)), now, false},
		"nothing was seen":            {nil, now, false},
	} {
		if (decide.Sighting{Last: test.last, At: now}).Raced(test.heldAt) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}
