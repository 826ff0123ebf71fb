package plan_test

import (
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestRolloutFaults(t *testing.T) {
	for spec, want := range map[string]string{
		"{interval: 30s, firstTenants: [acme], halt: AfterFirst}": "",
		"{interval: '30'}":              `"30" is not a duration`,
		"{interval: -1s}":               "spec.rollout.interval",
		"{firstTenants: ['root:acme']}": "spec.rollout.firstTenants[0]",
		"{halt: AfterFirst}":            "needs firstTenants",
	} {
		_, faults := compile(t, oneVersion, "rollout: "+spec)
		if !strings.Contains(faults, want) || want == "" && faults != "" {
			t.Errorf("%s: got %q, want %q", spec, faults, want)
		}
	}
}

func TestOnlyWhatShapesCopiesIsInTheBasis(t *testing.T) {
	source, _ := object.Parse(`{"metadata":{}}`)
	plain, _ := compile(t, oneVersion, "")
	for spec, same := range map[string]bool{
		"rollout: {halt: Now}, naming: {name: x}":               true,
		"mutation: {spec: [{delete: {path: metadata.labels}}]}": false,
		"propagation: {labels: {deny: [a]}}":                    false,
	} {
		if p, _ := compile(t, oneVersion, spec); (p.Basis(source) == plain.Basis(source)) != same {
			t.Errorf("%s: got %v", spec, p.Basis(source))
		}
	}
}
