package expr_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// withoutClock runs a test in which no time passes while a rule works. Only a
// price can then stop the rule, however slow the machine is.
var withoutClock = synctest.Test

func celStep(expression string) v1alpha1.MutationStep {
	return v1alpha1.MutationStep{CEL: &v1alpha1.CELMutation{Path: "list", Expression: expression}}
}

// sized has a list of some length, and a text and a pattern that are longer still.
func sized(length int) string {
	return fmt.Sprintf(`{"list":[%s"z"],"text":%q,"pattern":%q}`,
		strings.Repeat(`"a",`, length), strings.Repeat("ab", 5*length), strings.Repeat("(a|b)*", length))
}

func TestTenantsValueCannotExhaustAnExpression(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		for _, expression := range []string{
			`value.filter(x, !("b" in self.list))`,
			`value.filter(x, [self.list] == [value])`,
			`value.map(x, size(self.list + value))`,
			`value.map(x, size(self.text + x))`,
			`value.filter(x, self.text.contains("z"))`,
			`value.filter(x, self.text.matches("z$"))`,
			`self.text.matches(self.pattern)`,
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

func TestOneLoopOverALongListIsWithinTheLimits(t *testing.T) {
	withoutClock(t, func(t *testing.T) {
		if got, err := mutate(celStep(`value.filter(x, x != "a")`), sized(30_000)); !strings.HasPrefix(got, `{"list":["z"]`) {
			t.Errorf("got %.50s, %v", got, err)
		}
	})
}

func TestRulesCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, step := range []v1alpha1.MutationStep{
		celStep("value.map(x, x)"),
		{Template: &v1alpha1.TemplateMutation{Path: "text", Template: "{{ range 1000 }}{{ end }}"}},
	} {
		mutation := expr.CompileMutation([]v1alpha1.MutationStep{step}, field.NewPath("steps"), &expr.Faults{})
		if _, err := mutation.Apply(ctx, sized(100), expr.Scope{}); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}
