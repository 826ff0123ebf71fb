package fate_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

var (
	keeper = record.NewKeeper("system", "agent", "export", schema.GroupResource{Resource: "widgets"})
	source = keeper.Source(object.Key{Tenant: "a", Namespace: "default", Name: "db"})
)

const (
	orphan      = v1alpha1.CleanupOrphan
	onDeletion  = v1alpha1.CleanupOnPrimaryDeletion
	matchOrigin = v1alpha1.CleanupMatchOrigin
	// supplied stands in for the policy of what tenants supply, which has none.
	supplied = v1alpha1.CleanupPolicy("")
)

type uses = []record.Use

// planWith has an entry for Secrets under each identifier. One that is called "selects" goes by label.
func planWith(policy v1alpha1.CleanupPolicy, identifiers ...string) *plan.Plan {
	var (
		def v1alpha1.PublishedResource
		crd object.CRD
	)
	var entries []string
	for _, id := range identifiers {
		locator := "template: {template: x}"
		if id == "selects" {
			locator = "selector: {rewrite: {regex: {}}}"
		}
		entries = append(entries, fmt.Sprintf("{identifier: %s, origin: %s, kind: Secret, cleanupPolicy: %q, object: {%s}}",
			id, newUse(policy, id, "").Origin, policy, locator))
	}
	utilruntime.Must(errors.Join(
		yaml.Unmarshal([]byte("spec: {resource: {apiGroup: a.b, kind: W}, related: ["+strings.Join(entries, ",")+"]}"), &def),
		yaml.Unmarshal([]byte("spec: {scope: Namespaced, versions: [{served: true, schema: {openAPIV3Schema: {}}}]}"), &crd),
	))
	compiled, faults := plan.Compile(&def, &crd, nil)
	utilruntime.Must(faults.ToAggregate())
	return compiled
}

func newUse(policy v1alpha1.CleanupPolicy, entry, original string) record.Use {
	use := record.Use{Entry: entry, Origin: object.ServiceSide, Cleanup: policy}
	use.Original, use.Copy = record.NewRef(object.Secrets, "n", original), record.NewRef(object.Secrets, "n", "copy")
	if policy == supplied {
		use.Origin = object.TenantSide
	}
	return use
}

func in(state record.UseState, use record.Use) record.Use {
	use.State = state
	return use
}

// describe lists uses as entry/original:state.
func describe(list uses) string {
	var texts []string
	for _, use := range list {
		texts = append(texts, fmt.Sprintf("%s/%s:%s", use.Entry, use.Original.Name, cmp.Or(use.State, "Active")))
	}
	return strings.Join(texts, " ")
}

func withMetadata(metadata map[string]any) *object.Object {
	obj, err := object.Parse(string(object.Encode(map[string]any{"metadata": metadata})))
	utilruntime.Must(err)
	return obj
}

var (
	present = withMetadata(map[string]any{"name": "copy"})
	going   = withMetadata(map[string]any{"deletionTimestamp": "2030-01-01T00:00:00Z"})

	both       = fate.Sighting{Original: present, Copy: present, Joined: true}
	onlyCopy   = fate.Sighting{Copy: present, Joined: true}
	passedOver = fate.Sighting{Copy: present, Joined: true, PassedOver: true}
	withdrawn  = fate.Sighting{Original: going, Copy: present, Joined: true}
)

// A survey of a primary that has recorded the use e/old, unless it is new.
type survey struct {
	policy v1alpha1.CleanupPolicy
	// entry is the definition's only one, and locates an original. recorded is the entry of the recorded use.
	entry, locates, recorded    string
	state                       record.UseState
	seen                        fate.Sighting
	isNew, failed, lags, retain bool
}

func TestSurvey(t *testing.T) {
	const active, dormant, leaving = "e/old:Active", "e/old:Dormant", "e/old:Leaving"
	for name, test := range map[string]struct {
		survey
		want string
	}{
		"a new use":            {survey{isNew: true, locates: "old", seen: fate.Sighting{Original: present}}, active},
		"nothing to copy yet":  {survey{isNew: true, locates: "old"}, ""},
		"a use comes back":     {survey{state: record.Leaving, locates: "old", seen: both}, active},
		"no longer named":      {survey{seen: both}, leaving},
		"kept for the primary": {survey{policy: onDeletion, seen: both}, dormant},
		"already leaving":      {survey{state: record.Leaving}, leaving},
		"nothing is left":      {survey{locates: "old"}, ""},

		"being withdrawn": {survey{locates: "old", seen: withdrawn}, active},
		"withdrawn, and shared with another definition": {survey{locates: "old", seen: fate.Sighting{Copy: present}}, ""},
		"the copy remembers a lost use":                 {survey{isNew: true, locates: "old", seen: onlyCopy}, active},
		"withdrawn under Retain":                        {survey{locates: "old", seen: withdrawn, retain: true}, active},
		"withdrawn before takeover":                     {survey{isNew: true, locates: "old", seen: withdrawn}, leaving},
		"original has gone":                             {survey{policy: orphan, locates: "old", seen: onlyCopy}, active},

		"its original passes for a copy": {survey{policy: matchOrigin, locates: "old", seen: passedOver}, active},
		"copy goes with it":              {survey{policy: matchOrigin, locates: "old", seen: onlyCopy}, leaving},
		"supplied, out of sight":         {survey{locates: "old", seen: onlyCopy}, active},
		"another original":               {survey{locates: "new", seen: both}, "e/new:Active " + leaving},
		"the copy is handed over":        {survey{policy: orphan, locates: "new", seen: both}, "e/new:Active " + dormant},

		"the entry fails":         {survey{failed: true, seen: both}, active},
		"the primary lags":        {survey{lags: true, seen: both}, active},
		"a cache is not ready":    {survey{seen: fate.Sighting{CopyErr: failure.ErrFilling}}, active},
		"a selector sees nothing": {survey{entry: "selects", recorded: "selects", seen: onlyCopy}, "selects/old:Active"},
		"it stops matching":       {survey{entry: "selects", recorded: "selects", seen: both}, "selects/old:Leaving"},

		"the entry is removed": {survey{entry: "f"}, leaving},
		"the entry is renamed": {survey{policy: onDeletion, entry: "f", locates: "old", seen: both},
			"f/old:Active " + leaving},
		"it may have been renamed": {survey{entry: "f", failed: true}, active},
	} {
		entry, old := cmp.Or(test.entry, "e"), newUse(test.policy, cmp.Or(test.recorded, "e"), "old")
		primary := fate.Primary{Plan: planWith(test.policy, entry), InSync: !test.lags}
		primary.Plan.Retain = test.retain
		if !test.isNew {
			primary.Uses = uses{in(test.state, old)}
		}
		found := fate.Findings{Failed: map[string]bool{entry: test.failed}}
		found.Seen = map[record.Use]fate.Sighting{old: test.seen}
		if test.locates != "" {
			found.Located = uses{newUse(test.policy, entry, test.locates)}
			found.Seen[found.Located[0]] = test.seen
		}
		wanted, recorded := primary.Survey(found)
		if describe(recorded) != test.want || !strings.HasPrefix(test.want, describe(wanted)) {
			t.Errorf("%s: it wants %q and records %q, not %q", name, describe(wanted), describe(recorded), test.want)
		}
	}
}

func TestUsesOfAPrimaryThatIsNotSynced(t *testing.T) {
	kept, removed := newUse(orphan, "e", "a"), newUse(onDeletion, "gone", "b")
	primary := fate.Primary{Plan: planWith(matchOrigin, "e"), Uses: uses{kept, removed, in(record.Leaving, kept)}}
	if got := describe(primary.Prune()); got != "e/a:Active gone/b:Dormant e/a:Leaving" {
		t.Errorf("pruning leaves %s", got)
	}
	if got := primary.Followed(primary.Plan.Related[0]); !slices.Equal(got, uses{newUse(matchOrigin, "e", "a")}) {
		t.Errorf("it follows %v", got)
	}
}

func TestDismiss(t *testing.T) {
	list := uses{newUse(supplied, "e", "a"), in(record.Leaving, newUse(supplied, "e", "b")), newUse(orphan, "f", "c")}
	for end, want := range map[fate.End]string{
		fate.Gone:     "e/a:Leaving e/b:Leaving f/c:Leaving",
		fate.Dying:    "e/a:Active e/b:Leaving f/c:Leaving",
		fate.Retained: "e/a:Dormant e/b:Leaving f/c:Leaving",
	} {
		if got := describe(fate.Dismiss(list, end)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnnounce(t *testing.T) {
	first, second := newUse(orphan, "e", "a"), newUse(orphan, "e", "b")
	shown := func(name string) fate.Sighting {
		return fate.Sighting{Copy: withMetadata(map[string]any{"name": name})}
	}
	before := withMetadata(map[string]any{"annotations": map[string]any{
		record.AnnouncementPrefix + "e.0": `{"name":"earlier"}`, record.AnnouncementPrefix + "gone.0": `{"name":"x"}`,
	}})
	for want, test := range map[string]struct {
		wanted uses
		second fate.Sighting
	}{
		"map[e.0:A e.1:B gone.0:]": {uses{first, second}, shown("B")},
		"map[e.0:B e.1:A gone.0:]": {uses{second}, shown("B")},
		"map[e.0:A gone.0:]":       {uses{first, second}, fate.Sighting{}},
		"map[e.0:earlier gone.0:]": {uses{first, second}, fate.Sighting{CopyErr: failure.ErrFilling}},
	} {
		primary := fate.Primary{Plan: planWith(orphan, "e"), Uses: uses{second, first, in(record.Dormant, first)}}
		seen, got := map[record.Use]fate.Sighting{first: shown("A"), second: test.second}, map[string]string{}
		for key, value := range primary.Announce(before, test.wanted, seen).Annotations {
			got[strings.TrimPrefix(key, record.AnnouncementPrefix)] = gjson.Get(value, "name").Str
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestSurveyOfSets(t *testing.T) {
	listed := newUse(matchOrigin, "selects", "old")
	set := header(listed, "s")
	joined := both
	joined.Users = []record.User{{Resource: "widgets", Entry: "selects", Set: "s"}}
	for name, test := range map[string]struct {
		recorded, located uses
		seen              fate.Sighting
		want              string
	}{
		"a new set":          {nil, uses{set}, fate.Sighting{}, "selects/:Active"},
		"it takes a copy on": {uses{listed}, uses{set}, joined, "selects/old:Leaving selects/:Active"},
		"another selector": {uses{header(listed, "t")}, uses{set}, fate.Sighting{},
			"selects/:Active selects/:Leaving"},
		"its namespace is hidden":  {uses{set}, nil, fate.Sighting{NamespaceHidden: true}, "selects/:Active"},
		"dormant, with no members": {uses{in(record.Dormant, set)}, nil, fate.Sighting{}, ""},
	} {
		primary := fate.Primary{Plan: planWith(matchOrigin, "selects"), Source: source, Uses: test.recorded, InSync: true}
		found := fate.Findings{Located: test.located, Seen: map[record.Use]fate.Sighting{}}
		for _, use := range test.recorded {
			found.Seen[use] = test.seen
		}
		if wanted, got := primary.Survey(found); describe(got) != test.want || len(wanted) > 0 {
			t.Errorf("%s: it wants %q and records %q, not %q", name, describe(wanted), describe(got), test.want)
		}
	}
}

func header(use record.Use, set string) record.Use {
	use.Original.Name, use.Copy.Name, use.Set = "", "", set
	return use
}

func TestSetAnnouncesOnlyItsFirstCopies(t *testing.T) {
	set := header(newUse(orphan, "selects", ""), "s")
	seen := map[record.Use]fate.Sighting{set: {Members: make([]string, 5000)}}
	marks := fate.Primary{Plan: planWith(orphan, "selects"), Uses: uses{set}}.Announce(present, nil, seen)
	if len(marks.Annotations) != plan.LocatedLimit {
		t.Errorf("it announces %d", len(marks.Annotations))
	}
}

func TestCopyIsStaleOnceItsOriginalIsOutOfSight(t *testing.T) {
	use := newUse(supplied, "e", "o")
	if !fate.Stale(use, onlyCopy) || fate.Stale(use, both) || fate.Stale(newUse(orphan, "e", "o"), onlyCopy) {
		t.Error("the wrong copy is stale")
	}
}

func TestUseIsAtRiskOnlyIfAnUnseenCopyWouldBeOursToDelete(t *testing.T) {
	login, onlyOriginal := newUse(onDeletion, "e", "o"), fate.Sighting{Original: present}
	dormantSet := in(record.Dormant, header(login, "s"))
	for name, test := range map[string]struct {
		use  record.Use
		seen fate.Sighting
		want bool
	}{
		"nothing is seen":              {login, fate.Sighting{}, true},
		"nothing of a supplied one":    {newUse(supplied, "e", "o"), fate.Sighting{}, true},
		"a shared copy lacks the user": {newUse(supplied, "e", "o"), fate.Sighting{Copy: present}, true},
		"a dormant one has no copy":    {in(record.Dormant, login), onlyOriginal, true},
		"its copy is to be made":       {login, onlyOriginal, false},
		"its copy is seen":             {login, onlyCopy, false},
		"its copy would stay anyway":   {newUse(orphan, "e", "o"), fate.Sighting{}, false},
		"it is being released":         {in(record.Leaving, login), fate.Sighting{}, false},
		"a cache cannot be read":       {login, fate.Sighting{CopyErr: failure.ErrFilling}, false},
		"a dormant set seems empty":    {dormantSet, fate.Sighting{}, true},
		"a dormant set has members":    {dormantSet, fate.Sighting{Joined: true}, false},
		"a dormant set stays anyway":   {dormantSet, fate.Sighting{NamespaceHidden: true}, false},
		"an active set seems empty":    {header(login, "s"), fate.Sighting{}, false},
	} {
		if got := fate.AtRisk(test.use, test.seen); got != test.want {
			t.Errorf("%s: at risk = %t, want %t", name, got, test.want)
		}
	}
}
