package fate_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

func TestWhichOfAPairIsTheOriginal(t *testing.T) {
	down, up := newUse(supplied, "e", "o"), newUse(orphan, "e", "o")
	agents, theirs := &object.Object{MadeByAgent: true}, &object.Object{}
	disputed := fate.Claims{Forward: true, Backward: true}
	for name, test := range map[string]struct {
		claims             fate.Claims
		use                record.Use
		original, occupant *object.Object
		reversed           bool
	}{
		"an ordinary copy":           {fate.Claims{Forward: true}, down, theirs, agents, false},
		"credentials come back":      {fate.Claims{Backward: true}, down, agents, theirs, true},
		"the operator's, going down": {disputed, down, agents, theirs, true},
		"the operator's, going up":   {disputed, up, theirs, agents, false},
		"the tenant's, going down":   {disputed, down, theirs, agents, false},
		"the tenant's, going up":     {disputed, up, agents, theirs, true},
	} {
		if test.claims.Reversed(test.use, test.original, test.occupant) != test.reversed {
			t.Errorf("%s: want %t", name, test.reversed)
		}
	}
}

func TestWhatATenantSentIsNoCredential(t *testing.T) {
	down, up := newUse(supplied, "e", "o"), newUse(orphan, "e", "copy")
	sent := relatedCopy(down, nil)
	if fate.IsOriginal(up, sent, "a") || fate.IsOriginal(down.Reverse(), sent, "another tenant") {
		t.Error("a copy passes for an original")
	}
	if !fate.IsOriginal(up, present, "a") || !fate.IsOriginal(down.Reverse(), sent, "a") {
		t.Error("an original, or a copy that goes back to its own, is passed over")
	}
}

func TestWhatATenantMayName(t *testing.T) {
	use := newUse(supplied, "e", "o")
	providers := withMetadata(map[string]any{"uid": "u"})
	deliveredFrom := func(original *object.Object) []*object.Object {
		return []*object.Object{recorded(object.Key{}, record.Record{Origin: "x", Owner: keeper.For(original).Owner})}
	}
	owned := withMetadata(map[string]any{"ownerReferences": []any{map[string]any{"uid": "primary"}}})
	for name, test := range map[string]struct {
		tenant    string
		found     *object.Object
		delivered []*object.Object
		want      bool
	}{
		"what they sent":         {"a", relatedCopy(use, nil), nil, true},
		"what they were given":   {"a", providers, deliveredFrom(providers), true},
		"what the primary owns":  {"a", owned, nil, true},
		"what another sent":      {"b", relatedCopy(use, nil), nil, false},
		"the provider's":         {"a", providers, nil, false},
		"with a forged delivery": {"a", providers, deliveredFrom(present), false},
	} {
		ownership := fate.Ownership{
			Keeper: keeper, Tenant: test.tenant, Primary: &object.Object{UID: "primary"}, Delivered: test.delivered,
		}
		if ownership.Covers(fate.Occupant{Object: test.found}) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}
