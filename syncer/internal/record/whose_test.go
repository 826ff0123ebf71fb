package record_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

var (
	widgets   = schema.GroupResource{Group: "example.com", Resource: "widgets"}
	keeper    = record.NewKeeper("system", "agent", "export", widgets)
	stranger  = record.NewKeeper("elsewhere", "agent", "another export", widgets)
	sourceKey = object.Key{Tenant: "a", Namespace: "default", Name: "db"}
	source    = &object.Object{Key: sourceKey, UID: "source"}
	marks     = record.MarksFor(sourceKey, "agent", "")
)

type edit = func(content map[string]any)

func named(name string, edits ...edit) *object.Object {
	content := map[string]any{"metadata": map[string]any{"name": name}}
	for _, apply := range edits {
		apply(content)
	}
	obj, err := object.Parse(string(object.Encode(content)))
	utilruntime.Must(err)
	return obj
}

func metadata(field string, value any) edit {
	return func(content map[string]any) { object.Path{"metadata", field}.Set(content, value) }
}

// recording stores a record that was written for the object with a name.
func recording(name string, rec record.Record) edit {
	encoded, err := rec.Encode(object.Key{Name: name}, record.SizeLimit)
	utilruntime.Must(err)
	return record.Annotate(record.Annotation, encoded).Apply
}

func copyBy(k record.Keeper, name string, edits ...edit) *object.Object {
	rec := record.Record{Owner: k.Owner, Source: new(k.Source(sourceKey))}
	rec.Fields = record.Fields{"/spec": "x"}
	return named(name, append([]edit{marks.Apply, recording(name, rec)}, edits...)...)
}

var (
	stripped   = record.Annotate(record.Annotation, "").Apply
	future     = record.Annotate(record.Annotation, `{"v":3}`).Apply
	going      = metadata("deletionTimestamp", "2030-01-01T00:00:00Z")
	controlled = metadata("ownerReferences", []any{map[string]any{"controller": true}})
	byAgent    = metadata("managedFields", json.RawMessage(
		`[{"manager":"api-syncagent","fieldsV1":{"f:metadata":{"f:labels":{}}}}]`))
)

type index []*object.Object

func (i index) Find(term string) []*object.Object {
	lacksTerm := func(o *object.Object) bool { return !slices.Contains(record.Terms(o), term) }
	return slices.DeleteFunc(slices.Clone(i), lacksTerm)
}

// Status counts the candidates that are orphaned, and the commands list the objects that are. The two must agree.
func TestWhose(t *testing.T) {
	gadgets := record.NewKeeper("system", "agent", "export", schema.GroupResource{Resource: "gadgets"})
	for name, test := range map[string]struct {
		obj      *object.Object
		standing record.Standing
		orphaned bool
	}{
		"ours":               {copyBy(keeper, "c"), record.Recorded, true},
		"without its marks":  {copyBy(keeper, "c", metadata("labels", nil)), record.Recorded, true},
		"being deleted":      {copyBy(keeper, "c", going), record.Recorded, false},
		"after a restore":    {copyBy(record.NewKeeper("system", "agent", "new", widgets), "c"), record.Recorded, true},
		"after a move":       {copyBy(record.NewKeeper("old", "old", "export", widgets), "c"), record.Recorded, true},
		"another's":          {copyBy(stranger, "c"), record.OtherInstallation, false},
		"another resource's": {copyBy(gadgets, "c"), record.Foreign, false},
		"a related copy":     {named("c", recording("c", record.Record{Owner: keeper.Owner})), record.Foreign, false},
		"borrowed record":    {copyBy(keeper, "c", metadata("name", "child"), byAgent), record.Foreign, false},
		"a later release's":  {copyBy(keeper, "c", future, byAgent), record.Future, false},
		"before a takeover":  {copyBy(keeper, "c", stripped, byAgent), record.Marked, true},
		"borrowed labels":    {copyBy(keeper, "c", stripped), record.Marked, false},
		"another agent's":    {named("c", record.MarksFor(sourceKey, "other", "").Apply, byAgent), record.Foreign, false},
		"the provider's":     {named("c"), record.Unlinked, false},
	} {
		if got := keeper.Whose(test.obj).Standing; got != test.standing {
			t.Errorf("%s: it is %s, want %s", name, got, test.standing)
		}
		_, orphaned := keeper.Orphaned(test.obj, func(object.Key) bool { return false })
		if orphaned != test.orphaned || orphaned && len(keeper.Candidates(index{test.obj})) != 1 {
			t.Errorf("%s: orphaned is %t, or it is no candidate", name, orphaned)
		}
		if _, orphaned := keeper.Orphaned(test.obj, func(key object.Key) bool { return key == sourceKey }); orphaned {
			t.Errorf("%s: it is an orphan although its source exists", name)
		}
	}
}

func TestCopyOf(t *testing.T) {
	unrecorded := func(name string, edits ...edit) *object.Object {
		return copyBy(keeper, name, append(edits, stripped)...)
	}
	for name, test := range map[string]struct {
		among index
		want  string
	}{
		"none":                   {index{named("placed")}, "<nil>"},
		"wherever it was placed": {index{copyBy(keeper, "old")}, "old with map[/spec:x]"},
		"a record beats labels":  {index{unrecorded("placed", byAgent), copyBy(keeper, "old")}, "old with"},
		"another's":              {index{copyBy(stranger, "placed")}, "<nil>"},
		"known by the UID":       {index{copyBy(stranger.For(source), "old")}, "old with"},
		"two records":            {index{copyBy(keeper, "y"), copyBy(keeper, "x")}, "both x and y claim"},
		"labelled by an agent":   {index{unrecorded("child"), unrecorded("old", byAgent)}, "old with map[]"},
		"under the right name":   {index{unrecorded("child"), unrecorded("placed", controlled)}, "placed with"},
		"restored":               {index{unrecorded("child", controlled), unrecorded("old")}, "old with"},
		"an operator's child":    {index{unrecorded("child", controlled)}, "<nil>"},
		"two without proof":      {index{unrecorded("x"), unrecorded("y")}, "both x and y claim"},
		"another agent's":        {index{named("placed", record.MarksFor(sourceKey, "other", "").Apply)}, "<nil>"},
		"a later release's":      {index{copyBy(keeper, "placed", future)}, record.ErrFutureFormat.Error()},
	} {
		place := func() (object.Key, error) { return object.Key{Name: "placed"}, nil }
		copied, rec, err := keeper.CopyOf(source, test.among, place)
		got := fmt.Sprint(err)
		if copied != nil {
			got = fmt.Sprint(copied.Name, " with ", rec.Fields)
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

var supplied = record.Use{
	Entry: "login", Origin: object.TenantSide,
	Original: record.NewRef(object.Secrets, "default", "original"), Copy: record.NewRef(object.Secrets, "a", "copy"),
}

func TestWhoseRelated(t *testing.T) {
	related := func(k record.Keeper, tenant string) *object.Object {
		return named("c", recording("c", record.Record{Owner: k.Owner, Origin: supplied.OriginDigest(tenant)}))
	}
	for want, objects := range map[record.Standing][]*object.Object{
		record.Recorded:          {related(keeper, "a")},
		record.OtherInstallation: {related(stranger, "a")},
		record.Sibling:           {related(keeper, "b")},
		record.Foreign:           {related(stranger, "b"), copyBy(keeper, "c"), copyBy(keeper, "c", stripped)},
		record.Future:            {named("c", future)},
		record.Unlinked:          {named("c")},
	} {
		for i, obj := range objects {
			link := keeper.WhoseRelated(obj, "a", supplied)
			if link.Standing != want || link.IsCopy() != (want == record.Recorded || want == record.OtherInstallation) {
				t.Errorf("%s %d is %s", want, i, link.Standing)
			}
		}
	}
}

func TestUsesAreIndexedByTheirState(t *testing.T) {
	ours, neighbour := keeper.Source(sourceKey), keeper.Source(object.Key{Tenant: "b"})
	for state, want := range map[record.UseState]string{
		record.Active: "1 1 1 0", record.Dormant: "1 0 0 0", record.Leaving: "0 0 0 0",
	} {
		use := supplied
		use.State = state
		copies := index{named("c", recording("c", record.Record{Source: &ours, Uses: []record.Use{use}}))}
		got := fmt.Sprint(len(copies.Find(ours.UseTerm(use))), len(copies.Find(ours.FollowTerm(use))),
			len(copies.Find(ours.HoldTerm(use.On(object.TenantSide)))), len(copies.Find(neighbour.UseTerm(use))))
		if got != want {
			t.Errorf("%q is found %s times, want %s", state, got, want)
		}
	}
}

func TestCopyUnderAnotherAgentsName(t *testing.T) {
	other := record.MarksFor(sourceKey, "other", "").Apply
	for name, test := range map[string]struct {
		obj   *object.Object
		found bool
	}{
		"without a record":     {named("a", other), true},
		"adopted by an owner":  {named("a", other, controlled, byAgent), true},
		"made by an operator":  {named("a", other, controlled), false},
		"with a record":        {copyBy(keeper, "a", other), false},
		"with our name":        {named("a", marks.Apply), false},
		"with no agent's name": {named("a", record.MarksFor(sourceKey, "", "").Apply), false},
	} {
		copies := record.Listed{}
		copies.Add(test.obj)
		if found := keeper.UnderOtherName(sourceKey, copies) != nil; found != test.found {
			t.Errorf("%s: got %t", name, found)
		}
	}
}

func TestCopyOfAPlainClusterDependsOnNoKCP(t *testing.T) {
	renamed := record.NewKeeper("system", "renamed", "another export", widgets)
	for name, test := range map[string]struct {
		writer, reader record.Keeper
		want           bool
	}{
		"a cluster's, under a new name and kcp":   {keeper.In("cluster-acme"), renamed, true},
		"a workspace's, under a new name and kcp": {keeper.In("workspace"), renamed, false},
		"a cluster's, in another namespace":       {keeper.In("cluster-acme"), stranger, false},
	} {
		if got := test.reader.Whose(copyBy(test.writer, "c")).Standing == record.Recorded; got != test.want {
			t.Errorf("%s: recorded is %t", name, got)
		}
	}
}
