package fate_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// primaries is the index over the copies of some primaries, each given by its uses.
type primaries []uses

func (all primaries) Find(term string) (found []*object.Object) {
	for i, list := range all {
		encoded, _ := record.Record{Owner: keeper.Owner, Source: &source, Uses: list}.Encode(object.Key{}, record.SizeLimit)
		annotations := map[string]any{record.Annotation: encoded}
		copied := withMetadata(map[string]any{"uid": fmt.Sprint(i), "annotations": annotations})
		if slices.Contains(record.Terms(copied), term) {
			found = append(found, copied)
		}
	}
	return found
}

func always(*object.Object) bool { return true }
func noMembers(record.Ref) uses  { return nil }

// first returns the facts of the first of some primaries.
func first(policy v1alpha1.CleanupPolicy, all ...uses) fate.Primary {
	return fate.Primary{
		Plan: planWith(policy, "e"), Source: source, Copy: &object.Object{UID: "0"}, Uses: all[0], Copies: primaries(all),
		HasSource: always, Members: noMembers,
	}
}

// occupant is a related copy of an original, with users given as resource/entry.
func occupant(standing record.Standing, of record.Use, users ...string) fate.Occupant {
	at := fate.Occupant{Object: present, Link: record.Link{Standing: standing}}
	at.Record.Origin, at.Record.Owner.UID = of.OriginDigest("a"), "former"
	for _, user := range users {
		resource, entry, _ := strings.Cut(user, "/")
		at.Record.Users = append(at.Record.Users, record.User{Resource: resource, Entry: entry})
	}
	return at
}

func usersOf(rec record.Record) (users []string) {
	for _, user := range rec.Users {
		users = append(users, user.Resource+"/"+user.Entry)
	}
	return users
}

func TestJoin(t *testing.T) {
	const us, refused = "widgets/e", "is the copy of another original"
	use, former := newUse(supplied, "e", "new"), newUse(supplied, "e", "old")
	alone, repointed := []uses{{use}}, []uses{{use, in(record.Leaving, former)}}
	paused := occupant(record.Recorded, use, us)
	paused.Object = withMetadata(map[string]any{"annotations": map[string]any{record.PausedAnnotation: "true"}})
	for name, test := range map[string]struct {
		at   fate.Occupant
		all  []uses
		want string
	}{
		"the name is free":     {fate.Occupant{}, alone, "[widgets/e] new"},
		"taken over":           {fate.Occupant{Object: present, Inherited: true}, alone, "[widgets/e] new"},
		"already ours":         {occupant(record.Recorded, use, us), alone, "[widgets/e] new"},
		"another definition's": {occupant(record.Recorded, use, "gadgets/e"), alone, "[gadgets/e widgets/e] former"},
		"an idle entry's":      {occupant(record.Recorded, use, "widgets/f"), alone, "[widgets/e widgets/f] new"},
		"a busy entry's": {occupant(record.Recorded, use, "widgets/f"), []uses{{use}, {newUse(supplied, "f", "new")}},
			"[widgets/f widgets/e] former"},
		"repointed": {occupant(record.Sibling, former, us), repointed, "[widgets/e] new"},

		"the provider's":         {fate.Occupant{Object: present}, alone, "is not a related copy"},
		"another installation's": {occupant(record.OtherInstallation, use, us), alone, refused},
		"another original's":     {occupant(record.Sibling, former, us), alone, refused},
		"still followed":         {occupant(record.Sibling, former, us), append(repointed, uses{former}), refused},
		"repointed, but shared":  {occupant(record.Sibling, former, us, "gadgets/e"), repointed, refused},
		"paused":                 {paused, alone, "is paused"},
	} {
		rec, err := first(supplied, test.all...).Join(use, record.Owner{UID: "new"}, test.at)
		got := fmt.Sprint(usersOf(rec), " ", rec.Owner.UID)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, test.want) || err == nil && rec.Origin != use.OriginDigest("a") {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func outcome(step fate.Step) string {
	switch {
	case step.Delete:
		return "delete"
	case step.Record != nil:
		return fmt.Sprint("keep for ", usersOf(*step.Record))
	}
	return "ignore"
}

func TestLastUserLeavesByThePolicy(t *testing.T) {
	for policy, want := range map[v1alpha1.CleanupPolicy][2]string{ // while the primary lives, and once it is deleted
		supplied: {"delete", "delete"}, matchOrigin: {"delete", "delete"},
		onDeletion: {"keep for []", "delete"}, orphan: {"keep for []", "keep for []"},
	} {
		use := newUse(policy, "e", "o")
		primary, at := first(policy, nil), occupant(record.Recorded, use, "widgets/e")
		if got := [2]string{outcome(primary.Leave(use, at, false)), outcome(primary.Leave(use, at, true))}; got != want {
			t.Errorf("%q: got %q, want %q", policy, got, want)
		}
	}
}

func TestLeavingDeletesOnlyWhatIsOursAlone(t *testing.T) {
	use := newUse(supplied, "e", "o")
	terminating := occupant(record.Recorded, use, "widgets/e")
	terminating.Object = going
	for want, occupants := range map[string][]fate.Occupant{
		"delete":               {{Object: present, Inherited: true}},
		"keep for [gadgets/e]": {occupant(record.Recorded, use, "widgets/e", "gadgets/e")},
		"ignore": {
			{}, {Object: present}, terminating, occupant(record.Recorded, use, "gadgets/e"),
			occupant(record.OtherInstallation, use, "widgets/e"), occupant(record.Sibling, use, "widgets/e"),
		},
	} {
		for i, at := range occupants {
			if got := outcome(first(supplied, nil).Leave(use, at, true)); got != want {
				t.Errorf("case %d: got %s, want %s", i, got, want)
			}
		}
	}
}

func TestRelease(t *testing.T) {
	use := newUse(supplied, "e", "o")
	leaving, dormant := in(record.Leaving, use), in(record.Dormant, use)
	given := in(record.Leaving, newUse(orphan, "e", "o"))
	for name, test := range map[string]struct {
		all           []uses // The first use of the first primary is released.
		access        fate.Access
		leave, unhold bool
	}{
		"the last user":    {[]uses{{leaving}}, fate.Granted, true, true},
		"retained":         {[]uses{{dormant}}, fate.Granted, false, true},
		"another primary":  {[]uses{{leaving}, {use}}, fate.Granted, false, false},
		"a retained one":   {[]uses{{leaving}, {dormant}}, fate.Granted, false, true},
		"one that leaves":  {[]uses{{leaving}, {leaving}}, fate.Granted, true, true},
		"our other entry":  {[]uses{{leaving, newUse(supplied, "f", "o")}}, fate.Granted, true, false},
		"another original": {[]uses{{leaving}, {newUse(supplied, "e", "p")}}, fate.Granted, true, true},
		"supplied, denied": {[]uses{{leaving}}, fate.Denied, true, false},
		"in doubt":         {[]uses{{leaving}}, fate.Undetermined, false, false},
		"given":            {[]uses{{given}}, fate.Granted, true, false},
		"given, denied":    {[]uses{{given}}, fate.Denied, false, false},
	} {
		leave, unhold := first(supplied, test.all...).Release(test.all[0][0], test.access)
		if leave != test.leave || unhold != test.unhold {
			t.Errorf("%s: leave is %t, and unhold %t", name, leave, unhold)
		}
	}
}

func TestOnlyACopyThatGoesWithItsOriginalNeedsProof(t *testing.T) {
	for use, want := range map[record.Use]bool{
		newUse(matchOrigin, "e", "o"): true, newUse(matchOrigin, "gone", "o"): false, newUse(orphan, "e", "o"): false,
	} {
		if first(matchOrigin, nil).NeedsProof(use) != want {
			t.Errorf("%v: want %t", use, want)
		}
	}
}

func TestOrphanKeepsACopyButHoldsNoOriginal(t *testing.T) {
	use := newUse(supplied, "e", "o")
	leaving := in(record.Leaving, use)
	primary := first(supplied, uses{leaving}, uses{use})
	if primary.OnlyOrphansHave(use) {
		t.Error("a primary with a source counts as an orphan")
	}
	primary.HasSource = func(*object.Object) bool { return false }
	if leave, unhold := primary.Release(leaving, fate.Granted); leave || !unhold || !primary.OnlyOrphansHave(use) {
		t.Errorf("leave is %t, and unhold %t", leave, unhold)
	}
}

func TestSetIsReleasedByItsLastFollower(t *testing.T) {
	listed := newUse(supplied, "e", "o")
	set, member := header(listed, "s"), listed
	member.Set = "s"
	leaving := in(record.Leaving, set)
	for want, all := range map[bool][]uses{true: {{leaving}, {header(listed, "t")}}, false: {{leaving}, {set}}} {
		primary := first(supplied, all...)
		primary.Members = func(record.Ref) uses { return uses{member} }
		leave, unhold := primary.ReleaseSet(leaving, fate.Granted)
		if held := primary.StillHeld(listed.Original); leave != want || unhold != want || held == want {
			t.Errorf("%v: leave is %t, unhold %t and held %t", all, leave, unhold, held)
		}
	}
}

func TestSharedCopyFollowsTheMostCarefulPolicy(t *testing.T) {
	careful, eager := newUse(orphan, "careful", "o"), newUse(matchOrigin, "eager", "o")
	for _, order := range []uses{{careful, eager}, {eager, careful}} {
		at := occupant(record.Recorded, careful, "widgets/careful", "widgets/eager")
		for _, use := range order {
			step := first(orphan, nil).Leave(use, at, true)
			if step.Delete {
				t.Fatalf("%s: the copy is deleted", describe(order))
			}
			at.Record = *step.Record
		}
	}
}

func TestUseStaysWhileItsSuccessorFails(t *testing.T) {
	use := newUse(supplied, "e", "o")
	leaving := in(record.Leaving, use)
	if fate.Releases(use, nil) || fate.Releases(leaving, uses{newUse(supplied, "renamed", "o")}) {
		t.Error("a use is released too early")
	}
	if !fate.Releases(leaving, uses{newUse(supplied, "e", "unrelated")}) {
		t.Error("an unrelated failure holds a use up")
	}
}

func TestImmutableCopyIsReplacedOnlyForANewOriginal(t *testing.T) {
	at := occupant(record.Recorded, newUse(supplied, "e", "o"))
	immutable := apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Forbidden(nil, "field is immutable")})
	anew := record.Record{Owner: record.Owner{UID: "new"}}
	if !at.MustReplace(immutable, anew) || at.MustReplace(immutable, at.Record) || at.MustReplace(io.EOF, anew) {
		t.Error("the wrong copy is replaced")
	}
}

func TestMemberTakesOverTheCopyOfAFormerMember(t *testing.T) {
	use, former := newUse(matchOrigin, "e", "new"), newUse(matchOrigin, "e", "old")
	use.Set = "s"
	at := occupant(record.Sibling, former, "widgets/e")
	at.Record.Users[0].Set = "s"
	for _, unclaimed := range []bool{true, false} {
		at.Unclaimed = unclaimed
		if _, err := first(matchOrigin, nil).Join(use, record.Owner{}, at); (err == nil) != unclaimed {
			t.Errorf("unclaimed is %t: got %v", unclaimed, err)
		}
	}
}
