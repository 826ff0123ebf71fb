package e2e_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestRoundTrip(t *testing.T) {
	s := newShop(t, setup{})
	s.Export().Expect("spec.latestResourceSchemas.0", s.definition.Get("status.resourceSchemaName"))
	s.Export().Expect("spec.permissionClaims.#.[resource,all]", `[["events",true]]`)

	other := s.NewTenant()
	source, copied := s.order("my-db", "{size: 1}")
	namesake := s.Order(other, "Widget", "my-db", "spec: {size: 7}")
	otherCopy := s.CopyOf(other, namesake)
	expectEqual(t, "the copy", copied.Namespace+"/"+copied.Name, s.tenant.Cluster+"/2747cabbb481a433679f-0676a3c03efeff13bcdb")
	source.Expect("metadata.finalizers", `["`+finalizer+`"]`)

	source.Patch("spec: {size: 2}")
	copied.Await("spec.size", "2")
	copied.SetStatus("{phase: Ready}")
	source.Await("status.phase", "Ready")
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":2}`)
	expectEqual(t, "the tenant's events", source.Events(), "")

	source.Delete()
	source.AwaitGone()
	testbed.Must(t, copied.Gone())
	otherCopy.Expect("spec.size", "7")
	namesake.Expect("status", "")

	for _, name := range []string{"rest_client_requests_total", "go_goroutines", "sync_agent_published_resource", "syncvisor_writes_total", "syncvisor_sync_latency_seconds_count"} {
		if s.agent.Metric(name) == 0 {
			t.Errorf("the metric %s is missing", name)
		}
	}
	_, err := s.agent.Probe("/healthz")
	testbed.Must(t, err)
	s.agent.Stop()
	expectAbsent(t, "the log", s.agent.Log(), `"level":"error"`)
}

func TestTenEditsOfTheNamingLeaveOneChild(t *testing.T) {
	s := newShop(t, setup{spec: []string{plainNames}})
	early, earlyCopy := s.order("early", "{}")
	for i := 1; i <= 10; i++ {
		s.edit(`{naming: {name: "rule%d-$remoteName"}}`, i)
	}
	for i := range 5 {
		_, copied := s.order(fmt.Sprint("late", i), "{}")
		expectEqual(t, "the name", copied.Name, fmt.Sprint("rule10-late", i))
	}
	s.barrier()
	expectEqual(t, "the early copy", s.CopyOf(s.tenant, early).Name, earlyCopy.Name)
	expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 6)
	expectEqual(t, "the number of replacements", s.agent.Metric("syncvisor_replacements_total", "replaced"), 10)
	expectEqual(t, "the watches on sources", s.agent.KCP.Watches("widgets"), 1)
	expectEqual(t, "the creations", len(s.agent.Service.Requests(http.MethodPost, "widgets")), 8) // The first lacked its namespace.

	s.definition.Patch("metadata: {annotations: {note: hello}}")
	s.barrier()
	expectEqual(t, "the number of starts", s.agent.Metric("syncvisor_replacements_total"), 11)
}

func TestStoppingADefinitionDeletesNothing(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1}")
	uid, schema := copied.UID(), s.definition.Get("status.resourceSchemaName")

	for size, way := range []struct{ stop, resume func() }{
		{func() { s.edit("{synchronization: {enabled: false}}") }, func() { s.edit("{synchronization: {enabled: true}}") }},
		{func() { s.definition.Patch("metadata: {labels: {world: other}}") }, func() { s.definition.Patch("metadata: {labels: {world: %s}}", s.Name) }},
		{s.definition.Delete, func() { s.Define("Widget") }},
	} {
		way.stop()
		s.agent.KCP.AwaitWatches(0, "widgets")
		s.agent.Service.AwaitWatches(0, "widgets")
		source.Patch("spec: {size: %d}", size+2)
		copied.Expect("spec.size", fmt.Sprint(size+1))
		s.Export().Expect("spec.latestResourceSchemas.0", schema)

		way.resume()
		copied.Await("spec.size", fmt.Sprint(size+2))
	}
	expectEqual(t, "the copy's UID", copied.UID(), uid)
	expectNone(t, "deletions", s.requests(http.MethodDelete))
}

func TestAbsentKCPIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Widget"})
	definition := w.Define("Widget")
	agent := w.Launch(testbed.AgentSetup{Before: func(a *testbed.Agent) { a.KCP.Refuse(http.StatusBadGateway, "") }})

	definition.AwaitCondition("Ready", "KCPUnavailable")
	answer, err := agent.Probe("/readyz")
	if err == nil || !strings.Contains(answer, "[-]kcp") || !strings.Contains(answer, "[+]service-cluster") {
		t.Errorf("/readyz answers %q, %v", answer, err)
	}
	agent.KCP.Intercept(nil)
	agent.AwaitReady()
	definition.AwaitReady()
}

// syncvisor runs the binary outside the checkout, and returns all that it printed.
func syncvisor(t *testing.T, stdin string, arguments ...string) (output string, code int) {
	t.Helper()
	command := exec.CommandContext(t.Context(), bed.Binary, arguments...)
	command.Dir, command.Env, command.Stdin = t.TempDir(), []string{"HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, strings.NewReader(stdin)
	printed, _ := command.CombinedOutput()
	return string(printed), command.ProcessState.ExitCode()
}

func kubeconfig(t *testing.T, config *rest.Config) string {
	t.Helper()
	return testbed.WriteKubeconfig(t, filepath.Join(t.TempDir(), "kubeconfig"), config)
}

func TestWrongFlagsGetOneLine(t *testing.T) {
	t.Parallel()
	valid := []string{
		"--kcp-kubeconfig", kubeconfig(t, bed.KCP.Workspace(t, "root").Config), "--kubeconfig", kubeconfig(t, bed.Service.Admin),
		"--apiexportendpointslice-ref", "services", "--namespace", "default", "--metrics-address", "0",
	}
	for flag, cure := range map[string]string{
		"--kcp-kubeconfig=":                                "set --kcp-kubeconfig",
		"--kcp-kubeconfig=missing":                         "no such file",
		"--kcp-kubeconfig=" + kubeconfig(t, bed.KCP.Admin): "make it end in /clusters/",
		"--kubeconfig=":                                    "set --kubeconfig",
		"--kubeconfig-ca-file-override=missing":            "no such file",
		"--kubeconfig-host-override=" + bed.KCP.Admin.Host: "set up against the service cluster at " + bed.KCP.Admin.Host,
		"--namespace=":                                     "set --namespace",
		"--apiexportendpointslice-ref=":                    "set --apiexportendpointslice-ref",
		"--agent-name=9 lives":                             "--agent-name takes",
		"--published-resource-selector=a in":               "must be a label selector",
		"--disabled-controllers=sync,other":                "--disabled-controllers takes",
		"--log-format=xml":                                 "JSON or Console",
		"--leader-election-renew-deadline=10s":             "two replicas could lead at once",
		"--health-address=8080":                            "host:port",
		"--workers=many":                                   "see syncvisor --help",
		"--no-such-flag":                                   "see syncvisor --help",
	} {
		output, code := syncvisor(t, "", append(valid, flag)...)
		if code != 1 || strings.Count(output, "\n") != 1 || !strings.Contains(output, cure) {
			t.Errorf("%s: exit code %d with %q, want one line with %q", flag, code, output, cure)
		}
	}
}

func TestRotatedKubeconfigTakesEffect(t *testing.T) {
	s := newShop(t, setup{})
	rotated := *s.agent.KCP.Config
	rotated.BearerToken = bed.KCP.AgentTokens[1]
	s.agent.KCP.Intercept(func(_ testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("Authorization") != "Bearer "+rotated.BearerToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	})
	s.agent.KCP.CutWatches()
	s.definition.AwaitCondition("Ready", "KCPUnavailable")

	testbed.WriteKubeconfig(t, s.agent.KCPKubeconfig, &rotated)
	s.barrier()
	s.definition.AwaitReady()
}

func TestReferenceListsEveryFlagAndMetric(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	help, _ := syncvisor(t, "", "--help")
	names := regexp.MustCompile(`(?m)^ +(--[a-z-]+)`).FindAllStringSubmatch(help, -1)
	for series := range s.agent.Series() {
		names = append(names, regexp.MustCompile(`^(sync\w+?)(?:_bucket|_sum|_count)?(?:\{|$)`).FindAllStringSubmatch(series, 1)...)
	}
	reference := testbed.ReadFile(t, "docs/reference.md")
	for _, name := range names {
		if !strings.Contains(reference, "`"+name[1]+"`") {
			t.Errorf("docs/reference.md lacks %s", name[1])
		}
	}
	expectEqual(t, "whether flags and metrics were found", len(names) > 40, true)
}
