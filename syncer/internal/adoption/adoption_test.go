package adoption_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft/drafttest"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

var (
	crd  = drafttest.CRD(drafttest.Fields)
	heir = object.Key{Tenant: "b", Namespace: "home", Name: "main"}
)

func adopt(rules draft.Rules, obj *object.Object) adoption.Adoption {
	return adoption.Adoption{Rules: rules, Object: obj, To: heir, Tenant: plan.TenantNames{ClusterName: heir.Tenant}}
}

func legacy(fields string) *object.Object { return drafttest.Object(drafttest.CopyKey, fields) }

func must[V any](value V, err error) V {
	utilruntime.Must(err)
	return value
}

func marked(obj *object.Object, key, value string) *object.Object {
	return obj.With(obj.EditMetadata(record.Annotate(key, value).Apply))
}

func TestCheck(t *testing.T) {
	rules, source := drafttest.Rules("", crd), drafttest.Object(drafttest.SourceKey, "")
	stranger := rules
	stranger.Keeper = record.NewKeeper("elsewhere", "other", "another export", rules.Plan.Tenant.GroupResource())
	neighbour := rules
	neighbour.Keeper.Agent = "gold"
	related := must(record.Record{Origin: "x"}.Encode(drafttest.CopyKey, record.SizeLimit))
	for want, obj := range map[string]*object.Object{
		"<nil>":         drafttest.CopyOf(rules, source, drafttest.CopyKey),
		"being deleted": legacy("metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}"),
		"another agent": drafttest.CopyOf(stranger, source, drafttest.CopyKey),
		"or definition": drafttest.CopyOf(neighbour, source, drafttest.CopyKey),
		"newer release": marked(legacy(""), record.Annotation, `{"v":99}`),
		"related":       marked(legacy(""), record.Annotation, related),
	} {
		if got := fmt.Sprint(adopt(rules, obj).Check()); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPropose(t *testing.T) {
	tiers := func(schema, expression string) string {
		return fmt.Sprintf(`projection: {fields: {exclude: [spec.size]}, schema: {%s}},
			mutation: {spec: [{cel: {path: spec.size, expression: %q}}]}`, schema, expression)
	}
	const (
		tier     = "spec.tier: {type: string, enum: [s, l]}"
		required = tier + ", spec: {required: [tier]}"
		bySize   = "has(self.spec.tier) && self.spec.tier == 'l' ? 8 : 1"
	)
	for _, test := range []struct{ rules, patch, want string }{
		{"", "", `[{"class":"a","size":8}]`},
		{"", `{"spec":{"class":null,"size":2}}`, `[{"size":2}]`},
		{"", `{"spec":{"sise":2}}`, "the patch sets spec.sise"},
		{"", `[]`, "must be a map"},
		{"projection: {fields: {exclude: [spec.class]}}", "", `[{"size":8}]`},
		{"projection: {schema: {spec.size: {maximum: 2}}}", "", "give a patch"},
		{"filter: {resource: {matchLabels: {region: eu, own: x}}}", "", `[{"own":"x","region":"eu"},{`},
		{tiers(tier, bySize), "", `"tier":"l"}] [spec.tier]`},
		{tiers(required, bySize), "", `"tier":"l"}] [spec.tier]`},
		{tiers(required, bySize), `{"spec":{"tier":"s"}}`, `"tier":"s"}] []`},
		{tiers(tier, "8"), "", `[{"class":"a"}] []`},
		{tiers(required, "8"), "", "spec.tier: Required"},
		{tiers("spec.ha: {type: boolean, default: false}", "self.spec.ha ? 8 : 1"), "", `"ha":true}] [spec.ha]`},
	} {
		var patch []byte
		if test.patch != "" {
			patch = []byte(test.patch)
		}
		obj := legacy("metadata: {labels: {own: x, internal: z}}, spec: {size: 8, class: a}")
		p, err := adopt(drafttest.Rules(test.rules, crd), obj).Propose(t.Context(), patch)
		got := fmt.Sprint(gjson.GetBytes(object.Encode(p.Content), "[metadata.labels,spec]").Raw, " ", p.Guessed, err)
		if !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}

func TestFormerCopyGivesOnlyWhatWasSent(t *testing.T) {
	rules := drafttest.Rules("mutation: {spec: [{cel: {path: metadata.labels.plan, expression: \"'internal'\"}}]}", crd)
	source := drafttest.Object(drafttest.SourceKey, "metadata: {labels: {team: a}}, spec: {size: 1}")
	copied := drafttest.CopyOf(rules, source, drafttest.CopyKey)
	copied = copied.With(object.Change{Operations: []object.Operation{{Op: "add", Path: "/spec/class", Value: "x"}}})
	p := must(adopt(rules, copied).Propose(t.Context(), nil))
	if got := p.Expected.Field("[metadata.labels,spec]").Raw; got != `[{"team":"a"},{"size":1}]` {
		t.Errorf("got %s", got)
	}
}

func TestReferencesAreTurnedBack(t *testing.T) {
	const refers = "references: [{path: spec.peer, definition: widgets}]"
	peer := adopt(drafttest.Rules("", crd), drafttest.Object(object.Key{Namespace: "pool", Name: "pg-2"}, ""))
	peer.To.Name = "second"
	for want, named := range map[string]*object.Object{
		"second <nil>": must(peer.AsLinked()), "pg-2 the name pool/pg-2 is taken": peer.Object,
	} {
		a := adopt(drafttest.Rules(refers, crd, named), legacy("spec: {peer: pg-2}"))
		source := must(a.Propose(t.Context(), nil)).Expected
		_, err := a.Begin(t.Context(), source)
		if got := fmt.Sprint(source.Field("spec.peer"), " ", err); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestStepsChangeNoContent(t *testing.T) {
	rules := drafttest.Rules(`synchronization: {enabled: true, drift: Correct}, quotas: [{name: q, max: 1}],
		mutation: {spec: [{cel: {path: spec.class, expression: self.metadata.uid}}]}`, crd)
	for name, test := range map[string]struct{ paused, stored, want string }{
		"plain":                  {"", "spec: {size: 1, class: a}", "false []"},
		"paused by the provider": {"true", "spec: {size: 1, class: a}", "true []"},
		"a webhook has its say":  {"", "spec: {size: 2, class: a}", "false []"},
		"labelled meanwhile":     {"", "metadata: {labels: {a: b}}, spec: {size: 1, class: a}", "{add /metadata/labels/a b}"},
		"edited meanwhile":       {"", "metadata: {generation: 2}, spec: {size: 2, class: a}", "{add /spec/size 2}"},
	} {
		a := adopt(rules, marked(legacy("spec: {size: 1, class: a}"), record.PausedAnnotation, test.paused))
		expected := must(a.Propose(t.Context(), nil)).Expected
		for range 2 { // The second time is after a crash.
			link := must(a.Begin(t.Context(), expected))
			told := fmt.Sprint(a.Differences(link), a.Notes(t.Context(), expected, link, nil))
			if a.Object = a.Object.With(link.Change); !a.Begun() || !record.Paused(a.Object) ||
				!regexp.MustCompile(`spec.class: "a" -> "0.*is deleted.*undone.*quota`).MatchString(told) {
				t.Errorf("%s: got %s, and %s", name, a.Object.JSON, told)
			}
		}
		stored := drafttest.Object(heir, test.stored)
		a.Object = a.Object.With(must(a.Finish(t.Context(), stored, false)))
		next, _, err := rules.For(stored, a.Object, a.Tenant).Revise(t.Context(), decide.Update)
		got := fmt.Sprint(record.Paused(a.Object), next.Visible(), err)
		if !strings.Contains(got, test.want) || a.Begun() || a.Object.Field("spec").Raw != `{"class":"a","size":1}` {
			t.Errorf("%s: got %s for %s", name, got, a.Object.JSON)
		}
	}
}

func TestSecretThatTheRulesWouldAlterIsRefused(t *testing.T) {
	rules := drafttest.Rules("mutation: {spec: [{regex: {path: spec.class, replacement: other}}]}", crd)
	rules.Plan.Rules.Mode = record.Follow
	a := adopt(rules, legacy("spec: {class: a}"))
	_, err := a.Begin(t.Context(), must(a.Propose(t.Context(), nil)).Expected)
	if !strings.Contains(fmt.Sprint(err), "would change spec.class") {
		t.Errorf("got %v", err)
	}
}

func TestSuppliedCopiesAreHandedOver(t *testing.T) {
	for name, test := range map[string]struct{ locator, set, want string }{
		"by reference":  {"reference: {path: spec.key}", "", "the tenant's home/k"},
		"by a selector": {"selector: {matchLabels: {a: b}, rewrite: {regex: {pattern: a}}}", "s", "s home/*"},
		"in a namespace": {
			"reference: {path: spec.key}, namespace: {template: {template: pool}}", "", "the tenant's pool/k",
		},
		"by the tenant's name": {"template: {template: '{{ .ClusterName }}'}", "", "no longer synced"},
	} {
		rules := drafttest.Rules(`related: [{identifier: key, origin: tenant, kind: Secret, object: {`+test.locator+`}},
			{identifier: login, origin: service, kind: Secret, object: {reference: {path: spec.peer}}}]`, crd)
		within, names := plan.Pair{Original: "shop", Copy: "pool"}, plan.Pair{Original: "k", Copy: "k"}
		member := rules.Plan.Related[0].Use(within, names)
		use := member
		if use.Set = test.set; test.set != "" {
			use.Original.Name, use.Copy.Name = "", ""
		}
		copied := drafttest.CopyOf(rules, drafttest.Object(drafttest.SourceKey, "spec: {key: k}"), drafttest.CopyKey)
		rec := must(record.Read(copied))
		rec.Uses = []record.Use{rules.Plan.Related[1].Use(within, names), use}
		a := adopt(rules, copied.With(must(merge.Amend(copied, record.Marks{}, rec))))
		secret := drafttest.Object(object.Key{Namespace: "pool", Name: "k"}, "")
		secret = secret.With(must(merge.Amend(secret, record.Marks{}, record.Record{
			Owner: rules.Keeper.Owner, Origin: member.OriginDigest("a"),
			Users: []record.User{{Resource: rules.Keeper.Resource, Entry: "key", Set: test.set, Tenant: "a", Original: "k"}},
		})))

		source := must(a.Propose(t.Context(), nil)).Expected
		link := must(a.Begin(t.Context(), source))
		if notes := fmt.Sprint(a.Notes(t.Context(), source, link, nil)); !strings.Contains(notes, test.want) ||
			!strings.Contains(notes, "they can read any of the secrets in the namespace pool") {
			t.Errorf("%s: got %s", name, notes)
		}
		h := link.Handovers[0]
		sharer, stranger := rules.Keeper.Whose(a.Object), record.Link{Source: heir, Record: rec}
		if elsewhere := (adoption.Adoption{Rules: rules, Object: a.Object, To: drafttest.SourceKey}); !a.Shares(h, sharer) ||
			a.Shares(h, stranger) || !a.Parallels(a) || a.Parallels(elsewhere) {
			t.Errorf("%s: it misjudges who shares the copy", name)
		}
		secret = secret.With(must(a.HandOver(h, secret)))
		if again := must(a.HandOver(h, secret)); !again.Empty() {
			t.Errorf("%s: a second run writes %v", name, again)
		}
		if _, recorded := record.Related(secret); h.To == nil {
			if recorded || len(link.Record.Uses) > 0 {
				t.Errorf("%s: %s is still ours to delete", name, secret.JSON)
			}
			continue
		}
		member = *h.To
		member.Original.Name = "k"
		got := rules.Keeper.WhoseRelated(secret, heir.Tenant, member)
		if got.Standing != record.Recorded || got.Record.Users[0].Set != h.To.Set || !record.Paused(secret) ||
			!slices.Equal(link.Record.Uses, []record.Use{*h.To}) {
			t.Errorf("%s: got %+v with the uses %v", name, got, link.Record.Uses)
		}
	}
}
