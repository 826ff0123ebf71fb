package plan_test

import (
	"fmt"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// contender reads "name age plural kind verdict published", where - stands for nothing.
func contender(text string) plan.Contender {
	var (
		def                              v1alpha1.PublishedResource
		age                              int64
		plural, kind, verdict, published string
	)
	_, _ = fmt.Sscan(text, &def.Name, &age, &plural, &kind, &verdict, &published)
	def.CreationTimestamp, def.Spec.Resource.APIGroup = metav1.Unix(1000-age, 0), "g"
	if verdict != "-" {
		def.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionValid, Status: metav1.ConditionStatus(verdict)}}
	}
	if published != "-" {
		def.Status.ResourceSchemaName = "v1." + published + ".g"
	}
	if kind == "-" {
		return plan.Contend(&def, nil)
	}
	return plan.Contend(&def, &apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind})
}

func TestRival(t *testing.T) {
	const fresh, established = "m 5 cats Cat - -", "m 5 cats Cat True cats"
	for name, test := range map[string]struct {
		ours, theirs    string
		clashes, yields bool
	}{
		"unrelated":                   {fresh, "z 9 dogs Dog True dogs", false, false},
		"of an unknown kind":          {fresh, "z 9 - - False -", false, false},
		"older":                       {established, "z 9 cats Cat True -", true, true},
		"younger":                     {fresh, "a 1 cats Cat True cats", true, false},
		"the same kind":               {fresh, "z 9 dogs Cat True dogs", true, true},
		"older but invalid":           {fresh, "z 9 cats Cat False -", true, false},
		"invalid, but has published":  {fresh, "z 9 dogs Dog False cats", true, true},
		"not yet judged is awaited":   {fresh, "z 9 cats Cat - -", true, true},
		"but displaces nobody":        {established, "z 9 cats Cat - -", true, false},
		"as old, and has published":   {fresh, "z 5 cats Cat True cats", true, true},
		"as old, and first by name":   {fresh, "a 5 cats Cat True -", true, true},
		"as old, but we've published": {established, "a 5 cats Cat True -", true, false},
	} {
		ours, theirs := contender(test.ours), contender(test.theirs)
		rival, _ := ours.Rival([]plan.Contender{ours, theirs})
		if ours.Clashes(theirs) != test.clashes || (rival == theirs.Name) != test.yields || rival == ours.Name {
			t.Errorf("%s: the rival is %q, and clashes is %t", name, rival, ours.Clashes(theirs))
		}
	}
}
