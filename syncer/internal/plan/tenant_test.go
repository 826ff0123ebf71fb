package plan_test

import (
	"fmt"
	"testing"
)

func TestBothSpellingsOfTheTenantsSideLeaveTheSameTraces(t *testing.T) {
	for origin, want := range map[string]string{
		"kcp":     "{[widgets.example.com secrets] [widgets.example.com secrets]}",
		"tenant":  "{[widgets.example.com secrets] [widgets.example.com secrets]}",
		"service": "{[widgets.example.com] [widgets.example.com]}",
	} {
		p := mustCompile(t, "related: [{identifier: e, kind: Secret, object: {reference: {path: a}}, origin: "+origin+"}]")
		if got := fmt.Sprint(p.Synced()); got != want {
			t.Errorf("origin %s: got %s, want %s", origin, got, want)
		}
	}
}

func TestTenantsAreServedNoConversion(t *testing.T) {
	p, faults := compile(t, openVersion, "", withWebhook)
	if p == nil || p.AsServed().Spec.Conversion != nil || p.AsServed().Name != "widgets.example.com" {
		t.Errorf("got %v %s", p, faults)
	}
}

func TestNamespacesThatJoinATenantsNameWithItsText(t *testing.T) {
	for pattern, want := range map[string]bool{
		"{{ .ClusterName }}-{{ .Object.metadata.namespace }}": true,
		"$remoteClusterName-$remoteNamespace":                 true,
		"tenant-{{ .ClusterName }}":                           false,
	} {
		if got := mustCompile(t, fmt.Sprintf("naming: {namespace: %q}", pattern)).Naming.JoinsTenantText(); got != want {
			t.Errorf("%s: got %t", pattern, got)
		}
	}
}
