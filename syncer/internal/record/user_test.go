package record_test

import (
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

var sent = record.Use{
	Entry: "e", Origin: object.TenantSide,
	Original: record.NewRef(object.Secrets, "default", "key"), Copy: record.NewRef(object.Secrets, "", "copy"),
}

func relatedBy(k record.Keeper, user record.User) *object.Object {
	rec := record.Record{Owner: k.Owner, Origin: sent.OriginDigest("a"), Users: []record.User{user}}
	return named("copy", recording("copy", rec))
}

func TestOlderReleaseDoesNotTakeASetForAnObject(t *testing.T) {
	rec := record.Record{Uses: []record.Use{sent, {Entry: "e", Set: "s"}}}
	encoded, _ := rec.Encode(home, record.SizeLimit)
	again, err := record.Decode(encoded, home)
	if gjson.Get(encoded, "uses.#").Int() != 1 || err != nil || !slices.Equal(again.Uses, rec.Uses) {
		t.Errorf("%s opens as %v, %v", encoded, again.Uses, err)
	}
}

func TestPrimaryVouchesForOneUID(t *testing.T) {
	rec := record.Record{Made: map[string]string{sent.Pair(): object.Digest("u")}}
	ours, namesake := &object.Object{UID: "u"}, &object.Object{UID: "v"}
	if !rec.Vouches(sent, ours) || rec.Vouches(sent, namesake) || rec.Vouches(sent.Reverse(), ours) {
		t.Error("it vouches for the wrong object")
	}
}

func TestRelatedCopyIsFoundByItsOriginalAndItsUsers(t *testing.T) {
	from, listed := keeper.Source(sourceKey), record.Listed{}
	listed.Add(relatedBy(keeper, record.User{Resource: keeper.Resource, Tenant: "a", Set: "s"}))
	held := named("key", record.Annotate(record.HoldersAnnotation, "other,"+keeper.Resource).Apply)
	held.Tenant = "a"
	listed.Add(held)
	for _, term := range []string{from.OriginTerm(sent), from.UserTerm(), from.MemberTerm("s"), from.HeldTerm()} {
		if len(listed.Find(term)) != 1 {
			t.Errorf("%q finds %v", term, listed.Find(term))
		}
	}
}

func TestTenantCannotNameAnotherAsWitness(t *testing.T) {
	forged := record.User{Tenant: "victim", Name: "db"}
	if got := forged.Witness(source); got.Tenant != source.Tenant {
		t.Errorf("got %s", got)
	}
}

func TestWhereAnObjectComesFrom(t *testing.T) {
	for name, test := range map[string]struct {
		obj                      *object.Object
		fromTenant, ours, mirror bool
	}{
		"the provider's":        {obj: named("x")},
		"a primary's copy":      {obj: copyBy(keeper, "x", byAgent), fromTenant: true, ours: true},
		"its record passed on":  {obj: copyBy(keeper, "x"), ours: true},
		"one of api-syncagent":  {obj: copyBy(keeper, "x", stripped, byAgent), fromTenant: true, ours: true},
		"labels passed on":      {obj: copyBy(keeper, "x", stripped)},
		"another agent's":       {obj: copyBy(stranger, "x", byAgent), fromTenant: true},
		"a related copy":        {relatedBy(keeper, record.User{Tenant: "a"}), true, true, true},
		"delivered by an agent": {obj: relatedBy(stranger, record.User{Cleanup: "Orphan"}), mirror: true},
	} {
		got := [...]bool{
			record.CameFromTenant(test.obj), keeper.CopiesFor(test.obj, "a"), sent.Reverse().Mirrors(test.obj, "a"),
		}
		if got != [...]bool{test.fromTenant, test.ours, test.mirror} || keeper.CopiesFor(test.obj, "b") {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEssenceIgnoresWhatTheAgentWrites(t *testing.T) {
	set := func(key string) edit { return func(content map[string]any) { content[key] = 1 } }
	plain := record.Essence(named("x"))
	if record.Essence(named("x", set("status"), marks.Apply, metadata("finalizers", []string{"f"}))) != plain {
		t.Error("our own write counts as an edit")
	}
	for i, change := range []edit{set("spec"), metadata("uid", "u"), record.Annotate("note", "x").Apply} {
		if record.Essence(named("x", change)) == plain {
			t.Errorf("edit %d goes unnoticed", i)
		}
	}
}
