package decide_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

var (
	now       = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	widgets   = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	keeper    = record.NewKeeper("system", "agent", "export", widgets.GroupResource())
	sourceKey = object.Key{Tenant: "a", Namespace: "default", Name: "db"}
	copyKey   = object.Key{Namespace: "a", Name: "db"}

	errRefused = errors.New("refused")
)

type (
	facts = decide.Facts
	edit  = func(*unstructured.Unstructured)
)

// build returns an object made from some content, which may be nil.
func build(key object.Key, content map[string]any, edits ...edit) *object.Object {
	u := &unstructured.Unstructured{Object: map[string]any{}}
	maps.Copy(u.Object, content)
	u.SetNamespace(key.Namespace)
	u.SetName(key.Name)
	for _, apply := range edits {
		apply(u)
	}
	obj, err := object.Parse(string(object.Encode(u.Object)))
	utilruntime.Must(err)
	obj.Tenant = key.Tenant
	return obj
}

func edited(obj *object.Object, edits ...edit) *object.Object {
	return build(obj.Key, obj.Content(), edits...)
}

func identified(uid string) edit {
	return func(u *unstructured.Unstructured) { u.SetUID(types.UID(uid)) }
}

func set(path string, value any) edit {
	return func(u *unstructured.Unstructured) { object.ParseDotted(path).Set(u.Object, value) }
}

func annotated(key, value string) edit {
	return func(u *unstructured.Unstructured) { record.Annotate(key, value).Apply(u.Object) }
}

func deletedAt(at time.Time) edit {
	return func(u *unstructured.Unstructured) { u.SetDeletionTimestamp(&metav1.Time{Time: at}) }
}

func held(u *unstructured.Unstructured) { u.SetFinalizers([]string{record.Finalizer}) }

// copyBy returns the copy that a keeper would make of a source.
func copyBy(k record.Keeper, key object.Key, uid string) *object.Object {
	f := facts{Policy: decide.Policy{Keeper: k}, Source: build(key, nil, identified(uid))}
	write, err := f.Goal(decide.Create, "").Compose(map[string]any{}, schema.GroupVersionKind{}, copyKey)
	utilruntime.Must(err)
	return build(copyKey, write.Content, identified("copy"))
}

// The situations that the table combines.

func fresh(f *facts)      { f.Source, f.HeldBefore, f.Copy = build(sourceKey, nil), false, nil }
func noCopy(f *facts)     { f.Copy, f.Record = nil, record.Record{} }
func unrecorded(f *facts) { f.Record = record.Record{} }
func deleted(f *facts)    { f.Source = edited(f.Source, deletedAt(now.Add(-time.Second))) }
func paused(f *facts)     { f.Copy = edited(f.Copy, annotated(record.PausedAnnotation, "true")) }
func copyGoing(f *facts)  { f.Copy = edited(f.Copy, deletedAt(now)) }
func filtered(f *facts)   { f.Selected = false }
func retaining(f *facts)  { f.Retain = true }
func adopting(f *facts)   { f.AdoptUnlinked = true }
func newChild(f *facts)   { f.Known, f.Began = false, now.Add(-3*time.Second) }
func lagging(f *facts)    { f.SourcesCurrent, f.CopiesCurrent = false, false }

func occupiedBy(obj *object.Object) func(*facts) { return func(f *facts) { f.Occupant = obj } }

func removed(which func(*facts) *object.Object, ago time.Duration) func(*facts) {
	return func(f *facts) {
		f.Memory = decide.Memory{Removed: decide.VersionOf(which(f)), RemovedAt: now.Add(-ago)}
	}
}

func theCopy(f *facts) *object.Object   { return f.Copy }
func theSource(f *facts) *object.Object { return f.Source }

// settled returns the facts of a source that is in step with its copy, changed by some situations.
func settled(situations ...func(*facts)) *facts {
	f := &facts{
		Policy: decide.Policy{Keeper: keeper, Namespaced: true}, Now: now, Taken: map[decide.Action]error{},
		Source: build(sourceKey, nil, held, identified("source")), Copy: copyBy(keeper, sourceKey, "source"),
		Selected: true, HeldBefore: true, SourcesCurrent: true, CopiesCurrent: true, Known: true, Place: copyKey,
	}
	f.Record = keeper.Whose(f.Copy).Record
	for _, situation := range situations {
		situation(f)
	}
	return f
}

type failures = map[decide.Action]error

// walk describes a whole pass. A step marked ? needs confirming, and one marked = finds the copy in sync.
func walk(f *facts, failing failures) string {
	var steps []string
	for range 20 {
		step := decide.Next(f)
		switch {
		case step.Err != nil:
			steps = append(steps, step.Err.Error())
		case step.Wait > 0:
			steps = append(steps, "wait "+step.Wait.String())
		case step.Confirm:
			steps = append(steps, string(step.Action)+"?")
		case step.InSync:
			steps = append(steps, string(step.Action)+"=")
		case step.Action != decide.Done:
			steps = append(steps, string(step.Action))
		}
		if step.Action == decide.Done {
			break
		}
		f.Taken[step.Action] = failing[step.Action]
		writes := step.Action == decide.Create || step.Action == decide.Adopt || step.Action == decide.Update
		if writes && failing[step.Action] == nil {
			f.Copy, f.Record = cmp.Or(f.Copy, settled().Copy), settled().Record
		}
	}
	return strings.Join(steps, ", ")
}

type passes map[string]struct {
	facts   *facts
	failing failures
	want    string
}

func (p passes) check(t *testing.T) {
	for name, test := range p {
		if got := walk(test.facts, test.failing); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

const carried = ", carry status=, sync related="

func TestPassOverALivingSource(t *testing.T) {
	passes{
		"settled":           {settled(), nil, "hold, locate, update" + carried},
		"new":               {settled(fresh), nil, "hold, locate, place, create" + carried},
		"copy was deleted":  {settled(noCopy), nil, "hold, locate, place, search, create" + carried},
		"before a takeover": {settled(unrecorded), nil, "hold, locate, inherit, update" + carried},
		"caches lag":        {settled(lagging), nil, "hold, locate, update?" + carried},
		"new, caches lag":   {settled(fresh, lagging), nil, "hold, locate, place, search, create" + carried},
		"paused":            {settled(paused), nil, "hold, locate, carry status, sync related"},
		"copy is going":     {settled(copyGoing), nil, "hold, locate, update, carry status, sync related"},
		"filtered":          {settled(filtered), nil, "locate, prune related"},
		"filtered and new":  {settled(filtered, fresh), nil, "locate"},
		"absent":            {settled(func(f *facts) { f.Source = nil }), nil, ""},
		"of another scope":  {settled(func(f *facts) { f.Namespaced = false }), nil, ""},

		"no finalizer, no copy": {settled(fresh), failures{decide.Hold: errRefused}, "hold"},
		"search fails":          {settled(noCopy), failures{decide.Search: errRefused}, "hold, locate, place, search, mark"},
		"creation is refused":   {settled(fresh), failures{decide.Create: errRefused}, "hold, locate, place, create, mark"},
		"update is stale":       {settled(), failures{decide.Update: failure.ErrStale}, "hold, locate, update"},
		"update is refused": {settled(), failures{decide.Update: errRefused},
			"hold, locate, update, carry status, sync related"},
		"repairs are slowed": {settled(), failures{decide.Update: &failure.Fight{}}, "hold, locate, update" + carried},
		"status is refused": {settled(), failures{decide.CarryStatus: errRefused},
			"hold, locate, update, carry status=, sync related"},
		"inheritance fails": {settled(unrecorded), failures{decide.Inherit: errRefused},
			"hold, locate, inherit, carry status"},
	}.check(t)
}

func TestPassThatFindsTheNameTaken(t *testing.T) {
	const taken = "hold, locate, place, mark, the name a/db is taken by an object that "
	unlinked := build(copyKey, nil)
	elsewhere := record.NewKeeper("other", "agent", "other", widgets.GroupResource())
	neighbour := copyBy(keeper, object.Key{Tenant: "b", Namespace: "default", Name: "db"}, "theirs")
	passes{
		"unlinked": {settled(fresh, occupiedBy(unlinked)), nil,
			taken + "is not linked to any source; run with --adopt-unlinked to take it over"},
		"adopted": {settled(fresh, adopting, occupiedBy(unlinked)), nil, "hold, locate, place, adopt" + carried},
		"going":   {settled(fresh, adopting, occupiedBy(edited(unlinked, deletedAt(now)))), nil, taken + "is being deleted"},
		"another tenant's": {settled(fresh, adopting, occupiedBy(neighbour)), nil,
			taken + "is the copy of the widgets.example.com b|default/db"},
		"another tenant's, without a record": {
			settled(fresh, adopting, occupiedBy(edited(neighbour, annotated(record.Annotation, "")))), nil,
			taken + "is linked to another source, or was made by another agent"},
		"another installation's": {settled(fresh, adopting, occupiedBy(copyBy(elsewhere, sourceKey, "theirs"))), nil,
			taken + "is the copy of a namesake that another installation serves"},
	}.check(t)
}

func TestPassOverADeletedSource(t *testing.T) {
	const dismantled = "locate, confirm, release related, "
	forced := func(f *facts) { f.Source = build(sourceKey, nil, deletedAt(now)) }
	unanswered := func(f *facts) { f.Memory.Unanswered = now.Add(-4 * time.Second) }
	lostUses := func(f *facts) { f.Record.Uses = make([]record.Use, 1) }
	wrongClock := func(f *facts) { f.Source = edited(f.Source, deletedAt(now.Add(time.Hour))) }
	passes{
		"with a copy":        {settled(deleted), nil, dismantled + "delete"},
		"outside the filter": {settled(deleted, filtered), nil, dismantled + "delete"},
		"retained":           {settled(deleted, retaining), nil, dismantled + "retain, release"},
		"copy is going":      {settled(deleted, copyGoing), nil, dismantled + "carry status"},
		"too late to retain": {settled(deleted, retaining, copyGoing), nil, dismantled + "carry status"},
		"copy has gone":      {settled(deleted, noCopy), nil, "locate, search, release"},
		"uses outlive the copy": {settled(deleted, noCopy, lostUses), nil,
			"locate, search, confirm, release related, release"},
		"paused":              {settled(deleted, paused), nil, "locate"},
		"finalizer taken off": {settled(forced), nil, ""},
		"during a takeover": {settled(deleted, func(f *facts) { f.TakingOver = true }), nil,
			"locate, " + decide.ErrTakingOver.Error()},

		"deletion not yet in the cache": {settled(deleted, removed(theCopy, time.Second)), nil, "locate, wait 9s"},
		"release not yet in the cache":  {settled(deleted, noCopy, removed(theSource, time.Second)), nil, "locate, wait 9s"},
		"deletion never showed":         {settled(deleted, removed(theCopy, time.Minute)), nil, dismantled + "delete"},
		"creation may yet arrive":       {settled(deleted, noCopy, unanswered), nil, "locate, search, wait 6s"},
		"predecessor's may yet arrive":  {settled(deleted, noCopy, newChild), nil, "locate, search, wait 7s"},
		"another agent may have it":     {settled(deleted, noCopy, newChild, filtered), nil, "locate, search, wait 9s"},
		"deleted in the future":         {settled(wrongClock, noCopy, newChild, filtered), nil, "locate, search, wait 7s"},

		"source has a namesake": {settled(deleted), failures{decide.Confirm: failure.ErrStale}, "locate, confirm"},
		"search fails":          {settled(deleted, noCopy), failures{decide.Search: errRefused}, "locate, search"},
		"marking fails":         {settled(deleted, retaining), failures{decide.Retain: errRefused}, dismantled + "retain"},
		"related objects stay": {settled(deleted), failures{decide.ReleaseRelated: errRefused},
			"locate, confirm, release related"},
	}.check(t)
}

func TestOnlyALivingCopyIsRetained(t *testing.T) {
	for want, cases := range map[bool][]*facts{
		true:  {settled(retaining)},
		false: {settled(), settled(retaining, noCopy), settled(retaining, copyGoing)},
	} {
		for i, f := range cases {
			if f.Retains() != want {
				t.Errorf("case %d of %t is wrong", i, want)
			}
		}
	}
}

func TestPropagation(t *testing.T) {
	for text, want := range map[string]metav1.DeletionPropagation{
		"": "Background", "nonsense": "Background", "ORPHAN": "Orphan", "foreground": "Foreground",
	} {
		f := facts{Source: build(sourceKey, nil, annotated(record.PropagationAnnotation, text))}
		if got, overruled := f.Propagation(); got != want || overruled {
			t.Errorf("%q means %s, want %s", text, got, want)
		}
		f.ForbidOrphaning = true
		if got, overruled := f.Propagation(); got == "Orphan" || overruled != (got != want) {
			t.Errorf("%q means %s where orphaning is forbidden", text, got)
		}
	}
}

func TestConclude(t *testing.T) {
	fight := &failure.Fight{RetryIn: time.Minute}
	type outcome = decide.Outcome
	for name, test := range map[string]struct {
		facts   *facts
		err     error
		retries int
		want    outcome
	}{
		"settled":       {settled(), nil, 0, outcome{State: decide.Synced, Visited: true}},
		"being deleted": {settled(deleted), nil, 0, outcome{State: decide.Synced, Visited: true}},
		"released":      {settled(deleted, noCopy), nil, 0, outcome{State: decide.Ignored, Visited: true}},
		"filtered":      {settled(filtered, paused), nil, 0, outcome{State: decide.Ignored, Visited: true}},
		"absent":        {&facts{}, nil, 0, outcome{State: decide.Ignored, Visited: true}},
		"paused":        {settled(paused), record.ErrPaused, 0, outcome{State: decide.Paused, Visited: true}},
		"cache filling": {settled(), failure.ErrFilling, 0, outcome{State: decide.Undecided}},
		"stale":         {settled(), failure.ErrStale, 9, outcome{State: decide.Undecided, Retry: true}},
		"taking over":   {settled(), decide.ErrTakingOver, 0, outcome{State: decide.Undecided, Retry: true, Visited: true}},
		"always stale":  {settled(), failure.ErrStale, 10, outcome{State: decide.Failing, Retry: true, Visited: true}},
		"refused":       {settled(), errRefused, 0, outcome{State: decide.Failing, Retry: true, Visited: true}},
		"fighting":      {settled(), fight, 0, outcome{State: decide.Failing, Wait: time.Minute, Visited: true}},
	} {
		walk(test.facts, nil)
		var errs []error
		if test.err != nil {
			errs = append(errs, test.err)
		}
		if test.want.State == decide.Failing {
			test.want.Failures = errs
		}
		test.want.Stale = failure.IsStale(test.err)
		got := decide.Conclude(test.facts, errs, 0, test.retries)
		got.Delay, got.Unfinished = decide.Delay{}, decide.Unfinished{} // These have a test of their own.
		if !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestWhatASourceWaitsFor(t *testing.T) {
	released := func(f *facts) { f.Memory.Removed = decide.VersionOf(f.Source) }
	ordered := func(f *facts) {
		f.Source = edited(f.Source, func(u *unstructured.Unstructured) { u.SetCreationTimestamp(metav1.NewTime(now)) })
	}
	terminating := func(f *facts) { f.Copy = edited(f.Copy, deletedAt(now)) }
	for name, test := range map[string]struct {
		facts   *facts
		failing failures
		want    string
	}{
		"settled":          {settled(), nil, "false false "},
		"refused":          {settled(noCopy, ordered), failures{decide.Create: errRefused}, "true false "},
		"copy terminating": {settled(terminating), nil, "false false its copy takes no edits, since the copy a/db is being"},
		"being deleted": {
			settled(deleted, terminating), nil, "true true its deletion waits, since the copy a/db is being",
		},
		"paused":   {settled(deleted, paused), nil, "true true its deletion waits, since the copy a/db is paused"},
		"released": {settled(deleted, noCopy, released), nil, "false false "},
	} {
		walk(test.facts, test.failing)
		outcome := decide.Conclude(test.facts, nil, 0, 0)
		got := fmt.Sprintf("%t %t %s", !outcome.Unfinished.Since.IsZero(), outcome.Unfinished.Deleting, outcome.Delay.For)
		if !strings.HasPrefix(got, test.want) || strings.HasSuffix(test.want, " ") && got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
