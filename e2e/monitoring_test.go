package e2e_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var (
	seriesSelector = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	labelMatcher   = regexp.MustCompile(`(\w+)(?:=|!=|=~)"([^"]*)"`)
	groupings      = regexp.MustCompile(`by \(([^)]*)\)`)
	// targetLabels are added by Prometheus.
	targetLabels = []string{"namespace", "service", "instance"}
)

func TestDashboardAndAlertsQueryRealMetrics(t *testing.T) {
	w := newWorld(t)
	w.ServeClusters()
	s := openShop(t, w, setup{flags: elected, spec: []string{sized}})
	s.order("good", "{size: 1}")
	s.Order(s.tenant, "Widget", "bad", "spec: {}")
	s.definition.Await("status.[objects.synced,objects.failing,bindings.total]", "[1,1,1]")
	scraped := slices.Collect(maps.Keys(s.agent.Series()))

	var queries []string
	for _, target := range gjson.Get(testbed.ReadFile(t, "charts/syncvisor/dashboards/syncvisor.json"), "panels.#.targets|@flatten").Array() {
		legend := regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.Get("legendFormat").Str, -1)
		query := target.Get("expr").Str
		for _, label := range legend {
			query += " by (" + label[1] + ")"
		}
		queries = append(queries, query)
	}
	alerts := strings.NewReplacer("{{ $each }}", "max by (definition)", " {{- $ours -}} ", "", " {{- $ours -}}", "").
		Replace(testbed.ReadFile(t, "charts/syncvisor/templates/alerts.yaml"))
	for line := range strings.Lines(alerts) {
		if seriesSelector.MatchString(line) {
			queries = append(queries, line)
		}
	}
	for _, query := range queries {
		if name, parts := needs(query); !slices.ContainsFunc(scraped, func(series string) bool {
			return strings.HasPrefix(series+"{", name+"{") && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(series, part) })
		}) {
			t.Errorf("the agent has no series of %s with %v, which this asks for: %s", name, parts, query)
		}
	}
	expectEqual(t, "whether the queries were found", len(queries) > 30, true)
}

// needs returns the metric that a query reads, and the labels and values that it names.
func needs(query string) (name string, parts []string) {
	selector := seriesSelector.FindStringSubmatch(query)
	need := func(label, value string) {
		if !slices.Contains(targetLabels, label) {
			parts = append(parts, label+`="`+value)
		}
	}
	for _, matcher := range labelMatcher.FindAllStringSubmatch(selector[2], -1) {
		if strings.HasPrefix(matcher[2], "$") {
			need(matcher[1], "")
		} else {
			need(matcher[1], matcher[2]+`"`)
		}
	}
	for _, grouping := range groupings.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(grouping[1], ", ") {
			need(label, "")
		}
	}
	return selector[1], parts
}
