package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

func TestFunctionsThatKubernetesUsersKnow(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		for expression, want := range map[string]string{
			`self.?status.?host.orValue("none")`:                   `"none"`,
			`[self.?size, self.?none]`:                             `["2Gi",null]`,
			`{?"a": self.?none, "b": tenant.?path.orValue("-")}`:   `{"b":"-"}`,
			`tenant.name.upperAscii() + related.lb.ip`:             `"ABC1.2.3.4"`,
			`self.name.split("-").reverse().join(".")`:             `"b.a"`,
			`self.name.replace("-", "").substring(1)`:              `"b"`,
			`"%s/%d".format([self.name, self.name.indexOf("b")])`:  `"a-b/2"`,
			`[self.name.find("[b-z]")] + self.name.findAll("\\w")`: `["b","a","b"]`,
			`self.numbers.distinct().sort()`:                       `[1,3]`,
			`self.numbers.sortBy(n, -n).slice(0, 1)`:               `[3]`,
			`[self.numbers.sum(), self.numbers.indexOf(1)]`:        `[7,1]`,
			`[lists.range(2), [5]].flatten()`:                      `[0,1,5]`,
			`isQuantity("node123")`:                                `false`,
			`sets.contains(self.numbers, [1])`:                     `true`,
			`string(base64.decode(base64.encode(b"x")))`:           `"x"`,
			`quantity(self.size).add(quantity("512Mi"))`:           `"2560Mi"`,
			`quantity(self.size).isGreaterThan(quantity("1G"))`:    `true`,
		} {
			got, err := mutate(celStep(expression), `{"name":"a-b","size":"2Gi","numbers":[3,1,3]}`)
			if !strings.HasSuffix(got, `"list":`+want+"}") {
				t.Errorf("%s: got %s, %v", expression, got, err)
			}
		}
		for _, expression := range []string{"tenant.path", "self.name.sort()", `self.numbers.split(",")`} {
			if got, err := mutate(celStep(expression), `{"name":"a","numbers":[1]}`); err == nil {
				t.Errorf("%s: got %s", expression, got)
			}
		}
	})
}

func TestNoLibraryCallIsMadeThatIsPastTheLimit(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		for _, expression := range []string{
			`self.text.replace("a", self.text).size()`,
			`self.list.join(self.text).size()`,
			`self.text.indexOf(self.text.substring(0, size(self.text) / 2) + "z")`,
			`self.text.findAll("a.*z|a").size()`,
			`self.list.distinct()`,
			`sets.intersects(self.list, self.list)`,
			`lists.range(size(self.list) * size(self.list)).size()`,
			`value.map(x, self.list.sort().size())`,
			`value.map(x, [self.list].flatten().size())`,
			`value.map(x, self.text.split("").size())`,
			`value.filter(x, self.?list == self.?list)`,
			`isQuantity("1e" + string(size(self.list)))`,
		} {
			if _, err := mutate(celStep(expression), sized(10)); err != nil {
				t.Errorf("%s fails on a small object: %v", expression, err)
			}
			_, err := mutate(celStep(expression), sized(5000))
			if !failure.IsFinal(err) || !strings.Contains(err.Error(), "cost") {
				t.Errorf("%s: got %v", expression, err)
			}
		}
	})
}

func TestAmounts(t *testing.T) {
	for text, want := range map[string]string{
		"3": "3", "20Gi": "20Gi", "1 + 1": "2", "self.n": "1500m", "self.size": "2Gi",
		"quantity(self.size)": "2Gi", `tenant.name == "a" ? 5 : 1`: "5",
		"-1": "none below zero", "self.minus": "none below zero", "self.far": "none below zero", "true": "must yield",
		"20 Gi": "neither a quantity", "other.n": "cannot read other", "self.none": "no such key",
	} {
		var faults expr.Faults
		amount := expr.CompileAmount(text, field.NewPath("max"), &faults, "self", "tenant")
		quantity, err := amount.Of(t.Context(), `{"n":1.5,"size":"2Gi","minus":"-1","far":"1e999999999"}`,
			expr.Tenant{ClusterName: "a"})
		got := quantity.String()
		if len(faults.List) > 0 || err != nil {
			got = fmt.Sprint(faults.List, err)
		}
		if got != want && (len(want) < 8 || !strings.Contains(got, want)) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func compileYAML(t *testing.T, step string) expr.Mutation {
	t.Helper()
	var steps []v1alpha1.MutationStep
	if err := yaml.UnmarshalStrict([]byte("- "+step), &steps); err != nil {
		t.Fatal(err)
	}
	return expr.CompileMutation(steps, field.NewPath("steps"), &expr.Faults{})
}

func TestStepsThatAlwaysFillTheirField(t *testing.T) {
	for step, want := range map[string]bool{
		`regex: {path: spec.a, replacement: x}`:                                     true,
		`regex: {path: spec.a, pattern: ^$, replacement: x}`:                        true,
		`cel: {path: spec.a, expression: tenant.name}`:                              true,
		`cel: {path: spec.a, expression: 'value == null ? 5 : value'}`:              true,
		`cel: {path: spec.a, expression: '{"s": 1}[self.spec.plan]'}`:               true,
		`template: {path: spec.a, template: '{{ .LocalObject.metadata.name }}'}`:    true,
		`regex: {path: spec.a, pattern: x, replacement: z}`:                         false,
		`cel: {path: spec.a, expression: value + 1}`:                                false,
		`cel: {path: spec.a, expression: self.spec.a + "-x"}`:                       false,
		`cel: {path: spec.a, expression: 'self.spec.?b'}`:                           false,
		`cel: {path: spec.a, expression: 'self.spec.b ? 1 : dyn(null)'}`:            false,
		`template: {path: spec.a, template: 'x-{{ sha3short .Value.String }}'}`:     false,
		`template: {path: spec.a, template: 'x-{{ .Value.String | default "d" }}'}`: true,
		`{when: has(self.b), regex: {path: spec.a, replacement: x}}`:                false,
		`regex: {path: spec.list.#.a, replacement: x}`:                              false,
		`delete: {path: spec.a}`:                                                    false,
	} {
		if got := len(compileYAML(t, step).Filled()) > 0; got != want {
			t.Errorf("%s: got %t", step, got)
		}
	}
}

func TestWhatAStepReadsOfItsScope(t *testing.T) {
	for step, want := range map[string]string{
		`cel: {path: a, expression: 'related.?lb.x.value() + related["my-db"].y + self.related.z'}`:  "[lb my-db] false",
		`template: {path: a, template: '{{ .Related.lb.x }}{{ index .Related "my-db" "y" }}'}`:       "[lb my-db] false",
		`cel: {path: a, expression: 'value.map(related, related.x) + value.map(tenant, tenant.id)'}`: "[] false",
		`template: {path: a, template: '{{ .LocalObject.spec.Related.x }}'}`:                         "[] false",
		`{when: has(related.lb), cel: {path: a, expression: tenant.path}}`:                           "[lb] true",
		`cel: {path: a, expression: 'has(tenant.path) ? tenant.path : "a related.thing"'}`:           "[] false",
		`template: {path: a, template: 'see related.example.com {{ .ClusterPath }}'}`:                "[] true",
	} {
		reading := compileYAML(t, step).Readings()[0]
		if got := fmt.Sprint(reading.Related, reading.TenantPath); got != want || reading.AnyRelated {
			t.Errorf("%s: got %s", step, got)
		}
	}
}
