//go:build kind

package kind_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// promtool runs in a directory where rules.json has some rules.
func promtool(t *testing.T, rules string, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", arguments...)
	command.Dir = t.TempDir()
	for name, content := range map[string]string{"rules.json": rules, "alerts.yaml": testbed.ReadFile(t, "e2e/kind/testdata/alerts.yaml")} {
		testbed.Must(t, os.WriteFile(filepath.Join(command.Dir, name), []byte(content), 0o600))
	}
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestChartAlertsFireAndKeepTheirLabels(t *testing.T) {
	objects, _ := render(t, "metrics: {alerts: {enabled: true}}")
	promtool(t, objects["PrometheusRule"].Get("spec").Raw, "test", "rules", "alerts.yaml")
	for _, alert := range objects["PrometheusRule"].Get("spec.groups.0.rules.#.alert").Array() {
		if !strings.Contains(testbed.ReadFile(t, "e2e/kind/testdata/alerts.yaml"), "alertname: "+alert.Str+"\n") {
			t.Errorf("%s has no test", alert)
		}
		if !strings.Contains(testbed.ReadFile(t, "docs/monitoring.md"), "`"+alert.Str+"`") {
			t.Errorf("docs/monitoring.md lacks %s", alert)
		}
	}
}

func TestChartWritesEachLabelOnce(t *testing.T) {
	const own = "{enabled: true, labels: {release: own}}"
	objects, refusal := render(t, "{extraLabels: {release: all}, metrics: {alerts: "+own+", serviceMonitor: "+own+", dashboard: "+own+"}}")
	for kind, want := range map[string]string{"PrometheusRule": "own", "ServiceMonitor": "own", "ConfigMap": "own", "Service": "all"} {
		if got := objects[kind].Get("metadata.labels.release").Str; got != want {
			t.Errorf("the %s has release=%s, want %s. %s", kind, got, want, refusal)
		}
	}
}

func TestChartHasADashboardOfValidQueries(t *testing.T) {
	objects, _ := render(t, "metrics: {dashboard: {enabled: true}}")
	dashboard := objects["ConfigMap"].Get(`data.syncvisor\.json`).Str
	if !gjson.Valid(dashboard) || objects["ConfigMap"].Get("metadata.labels.grafana_dashboard").Str != "1" {
		t.Fatalf("the ConfigMap is %s", objects["ConfigMap"])
	}
	var rules []map[string]string
	for _, query := range gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array() {
		rules = append(rules, map[string]string{"record": fmt.Sprint("query", len(rules)), "expr": strings.ReplaceAll(query.Str, "$__rate_interval", "1m")})
	}
	encoded, err := json.Marshal(rules)
	testbed.Must(t, err)
	promtool(t, `{"groups": [{"name": "dashboard", "rules": `+string(encoded)+`}]}`, "check", "rules", "rules.json")
}
