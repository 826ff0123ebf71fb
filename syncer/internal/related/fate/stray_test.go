package fate_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// relatedCopy returns the copy that the first primary makes for a use, after an edit of its record.
func relatedCopy(use record.Use, edit func(*record.Record)) *object.Object {
	rec, _ := first(use.Cleanup, nil).Join(use, keeper.For(present).Owner, fate.Occupant{})
	if edit != nil {
		edit(&rec)
	}
	key := use.Copy.Key(use.Origin.Opposite(), source.Tenant)
	copied := recorded(key, rec)
	copied.Tenant = key.Tenant
	return copied
}

func TestCensus(t *testing.T) {
	const ignored = "ignore"
	left := func(reason fate.Reason) string { return "ignore " + string(reason) }
	for name, test := range map[string]struct {
		policy                                v1alpha1.CleanupPolicy
		edit                                  func(*record.Record)
		used, lives, settled, hidden, inDoubt bool
		want                                  string
	}{
		"its primary has gone":         {want: "delete"},
		"credentials of a gone one":    {policy: onDeletion, want: "delete"},
		"a primary uses it":            {used: true, want: ignored},
		"its policy keeps it":          {policy: orphan, want: ignored},
		"kept while the primary lives": {policy: onDeletion, lives: true, settled: true, want: ignored},
		"its primary has let it go":    {lives: true, settled: true, want: "delete"},

		"its primary has had no pass": {lives: true, want: left(fate.Doubt)},
		"another may use it":          {inDoubt: true, want: left(fate.Doubt)},
		"its workspace is hidden":     {hidden: true, want: left(fate.OutOfSight)},
		"an earlier release's":        {edit: func(r *record.Record) { r.Users[0].Name = "" }, want: left(fate.NoWitness)},
		"a former export's":           {edit: func(r *record.Record) { r.Owner.Export = "x" }, want: left(fate.FormerExport)},
		"another installation's":      {edit: func(r *record.Record) { r.Owner = record.Owner{} }, want: ignored},
		"doubt outranks what a flag overrides": {inDoubt: true, edit: func(r *record.Record) { r.Users[0].Name = "" },
			want: left(fate.Doubt)},
		"a former user keeps it": {policy: matchOrigin, edit: func(r *record.Record) { r.Kept = []string{"gadgets/e"} },
			want: "keep for []"},
		"another definition uses it": {
			edit: func(r *record.Record) { r.Users = append(r.Users, record.User{Resource: "gadgets", Entry: "e"}) },
			want: "keep for [gadgets/e]"},
	} {
		use, copies := newUse(test.policy, "e", "o"), primaries{}
		if test.used {
			copies = primaries{{use}}
		}
		census := fate.Census{
			Plan: planWith(test.policy, "e"), Keeper: keeper, Copies: copies,
			Source: func(key object.Key) *object.Object {
				return map[bool]*object.Object{true: present}[test.lives && key == source.Key()]
			},
			Settled: func(object.Key) bool { return test.settled },
			Knows:   func(_, _ string) bool { return !test.hidden },
			Doubts:  func(string) fate.Doubts { return fate.Doubts{Unknown: test.inDoubt} },
		}
		stray := census.Judge(relatedCopy(use, test.edit), census.Plan.Related[0].Into())
		if got := strings.TrimSpace(outcome(stray.Step) + " " + string(stray.Left)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestDoubts(t *testing.T) {
	using, other := primaries{{newUse(supplied, "e", "o")}}, primaries{{newUse(supplied, "f", "o")}}
	for name, test := range map[string]struct {
		finalizer, placed, tenant string
		copies                    primaries
		unsettled, want           bool
	}{
		"its copy has vanished":    {want: true},
		"it is another tenant's":   {tenant: "b"},
		"it has its copy":          {copies: other},
		"it never had one":         {placed: record.NeverPlaced},
		"it is not synced":         {finalizer: "other"},
		"it may have lost its use": {copies: other, unsettled: true, want: true},
		"it fails, and has a use":  {copies: using, unsettled: true},
	} {
		obj := withMetadata(map[string]any{
			"finalizers":  []string{cmp.Or(test.finalizer, record.Finalizer)},
			"annotations": map[string]any{record.PlacedAnnotation: test.placed},
		})
		obj.Key = source.Key()
		tally := fate.Tally{
			Keeper: keeper, Copies: test.copies, Sources: []*object.Object{obj},
			Settled: func(object.Key) bool { return !test.unsettled },
		}
		if tally.Doubts(test.tenant).Cover("e") != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}
