package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

func TestTokensComeOnlyFromTheProvider(t *testing.T) {
	secret := plan.Target{Type: object.Type{GroupVersionResource: object.Secrets}}
	for _, origin := range []string{"kcp", "service"} {
		p := mustCompile(t, "related: [{identifier: e, kind: Secret, object: {template: {template: x}}, origin: "+origin+"}]")
		for _, typ := range []string{"Opaque", "kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"} {
			_, _, err := p.Related[0].Rules.Payload(t.Context(), fromYAML("{metadata: {}, type: "+typ+"}"), secret)
			if refused := origin == "kcp" && typ != "Opaque"; (err != nil) != refused {
				t.Errorf("%s from %s: got %v", typ, origin, err)
			}
		}
	}
}

func TestPrimariesShareASetUnlessItsNamesDependOnThem(t *testing.T) {
	for rewrite, want := range map[string]struct{ shared, needsBody bool }{
		"{{.Value}}":                              {shared: true},
		"{{.RelatedObject.metadata.name}}":        {shared: true},
		"{{.RelatedObject.type}}":                 {shared: true, needsBody: true},
		"{{.LocalObject.metadata.uid}}{{.Value}}": {},
	} {
		entry := mustCompile(t, related("object: {selector: {rewrite: {template: {template: '"+rewrite+"'}}}}")).Related[0]
		var selections []*plan.Selection
		for _, name := range []string{"a", "b"} {
			primary := fromYAML(fmt.Sprintf("metadata: {name: %s, uid: %[1]s}", name))
			selection, err := entry.Names.Select(t.Context(), plan.Primaries{Source: primary, Copy: primary})
			if err != nil {
				t.Fatal(err)
			}
			selections = append(selections, selection)
		}
		a, b := selections[0], selections[1]
		shared := a.Identity(plan.Pair{}) == b.Identity(plan.Pair{})
		if shared != want.shared || (a.Inputs == b.Inputs) != shared || a.NeedsBody != want.needsBody {
			t.Errorf("%s: got %+v and %+v", rewrite, a, b)
		}
	}
}

func TestOneBadNameHidesNoOther(t *testing.T) {
	primary := fromYAML("{metadata: {}, spec: {names: [a/b, store]}}")
	entry := mustCompile(t, related("object: {reference: {path: spec.names}}")).Related[0]
	named := fmt.Sprint(entry.Names.Named(t.Context(), plan.Primaries{Source: primary, Copy: primary}))
	if !strings.Contains(named, "{store store}") {
		t.Errorf("got %s", named)
	}
}

func TestWhichEntriesGateTheirPrimary(t *testing.T) {
	const reference = "object: {reference: {path: spec.a}}"
	for fields, want := range map[string]bool{
		"origin: kcp, " + reference:                                     true,
		"origin: kcp, allowForeign: true, required: true, " + reference: true,
		"origin: kcp, allowForeign: true, " + reference:                 false,
		"origin: service, " + reference:                                 false,
		"origin: kcp, object: {selector: {rewrite: {regex: {}}}}":       false,
	} {
		const twice = "related: [{identifier: e, kind: Secret, %s}, {identifier: f, kind: Secret, %[1]s}]"
		p, supplied := mustCompile(t, fmt.Sprintf(twice, fields)), strings.Contains(fields, "kcp")
		if p.Related[0].Gates() != want || len(p.Destinations()) != 1 || (len(p.Supplies()) == 1) != supplied {
			t.Errorf("%s: want %t, with %v and %v", fields, want, p.Destinations(), p.Supplies())
		}
	}
}
