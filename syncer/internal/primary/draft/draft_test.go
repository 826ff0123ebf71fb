package draft_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft/drafttest"
)

func TestRevise(t *testing.T) {
	crd, plain := drafttest.CRD(drafttest.Fields), object.Key{Tenant: "cluster-a", Namespace: "shop", Name: "db"}
	const (
		fixed  = `projection: {schema: {spec.size: {x-kubernetes-validations: [{rule: self == oldSelf}]}}}`
		refers = "references: [{path: spec.peer, definition: widgets}]"
	)
	for name, test := range map[string]struct {
		key                       object.Key
		made, rules, edited, want string
	}{
		"settled":           {drafttest.SourceKey, "", "", "", "[] []"},
		"an edit":           {drafttest.SourceKey, "", "", "size: 2", "[{add /spec/size 2}]"},
		"an unknown field":  {drafttest.SourceKey, "", "", "other: 2", "[] [spec.other]"},
		"the same, plain":   {plain, "", "", "other: 2", "[] []"},
		"immutable":         {plain, fixed, fixed, "size: 2", "spec.size has been changed"},
		"kcp enforces that": {drafttest.SourceKey, fixed, fixed, "size: 2", "[{add /spec/size 2}]"},
		"an amount":         {drafttest.SourceKey, "", "quotas: [{name: q, max: 9, amount: self.spec.size}]", "", "[] [] 1"},
		"no amount":         {drafttest.SourceKey, "", "quotas: [{name: q, max: 9, amount: self.spec.key}]", "", "amount"},
		"a new reference":   {drafttest.SourceKey, "", refers, "", "[] []"},
		"a missing one":     {drafttest.SourceKey, "", refers, "peer: other", `names the Widget "other"`},
		"a failing rule": {
			drafttest.SourceKey, "", "mutation: {spec: [{cel: {path: spec.class, expression: self.spec.key}}]}", "", "mutation",
		},
	} {
		source := drafttest.Object(test.key, "spec: {size: 1, peer: p}")
		copied := drafttest.CopyOf(drafttest.Rules(test.made, crd), source, drafttest.CopyKey)
		if test.edited != "" {
			source = drafttest.Object(test.key, "metadata: {generation: 2}, spec: {size: 1, peer: p, "+test.edited+"}")
		}
		write, d, err := drafttest.Rules(test.rules, crd).For(source, copied, plan.TenantNames{}).
			Revise(t.Context(), decide.Update)
		got := fmt.Sprint(write.Visible(), d.Pruned, " ", new(append(d.Wants, resource.Quantity{})[0]))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
