package e2e_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestFlagsAreFoundOnTheLease(t *testing.T) {
	forEachTenancy(t, setup{flags: []string{"--enable-leader-election"}}, func(t *testing.T, s *shop) {
		s.order("db", "{}")
		s.Service.Object("coordination.k8s.io/v1", "Lease", s.Name, "syncagent."+s.Name).AwaitText("metadata.annotations", "--agent-name")
		for command, want := range map[string]string{"list": "/db .* synced", "orphans": "No orphans"} {
			output, _ := syncvisor(t, "", command, "--kubeconfig", kubeconfig(t, s.Service.Config), "--namespace", s.Name)
			expectMatch(t, output, want)
		}
	})
}

func TestFlagsAreFoundInTheDeployment(t *testing.T) {
	s := newShop(t, setup{spec: []string{"enableWorkspacePaths: true"}})
	s.order("db", "{}")
	list := func(flags ...string) string {
		output, _ := syncvisor(t, "", append([]string{"list", "--kubeconfig", kubeconfig(t, s.Service.Config), "-n", s.Name}, flags...)...)
		return output
	}
	expectMatch(t, list(), "set --kcp-kubeconfig .* no Deployment or lease in the namespace")

	deploy := func(name string) {
		s.Service.Create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {
			volumes: [{name: kcp, secret: {secretName: kcp, items: [{key: admin.conf, path: kubeconfig}]}}], containers: [{name: sidecar, image: x, args: [--help]}, {name: agent, image: x,
			env: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}], volumeMounts: [{name: kcp, mountPath: /etc/kcp/}],
			args: [--log-debug, --namespace=$(POD_NAMESPACE), --workers, "4", --kcp-kubeconfig, /etc/kcp/kubeconfig, --apiexportendpointslice-ref=services, --agent-name=%[1]s, --published-resource-selector=world=%[2]s]}]}}}}`, name, s.Name)
	}
	deploy(s.Name)
	text := testbed.KubeconfigText(t, s.agent.KCP.Config)
	secret := s.Service.Create("{apiVersion: v1, kind: Secret, metadata: {name: kcp, namespace: %s}, stringData: {admin.conf: %q}}", s.Name, text)
	expectMatch(t, list("--tenant", "root:"+s.tenant.Name), s.tenant.Cluster+" +root:"+s.tenant.Name+" +default/db .* synced")

	// Whoever can write the Secret must not get to run a program on the user's machine.
	secret.Patch("stringData: {admin.conf: %q}", strings.Replace(text, "    token:", "    exec: {apiVersion: client.authentication.k8s.io/v1, command: /bin/false}\n    token:", 1))
	expectMatch(t, list(), "set --kcp-kubeconfig, since the one of the Deployment .* may not have exec")
	own := "--kcp-kubeconfig=" + kubeconfig(t, s.AgentConfig())
	expectMatch(t, list(own), "default/db")
	deploy("second")
	expectMatch(t, list(own), "set --agent-name")
	expectMatch(t, list(own, "--agent-name", s.Name), "default/db")
}

func TestKubectlPlugin(t *testing.T) {
	t.Parallel()
	run := func(name string, arguments ...string) string {
		link := filepath.Join(t.TempDir(), name)
		testbed.Must(t, os.Symlink(bed.Binary, link))
		output, err := exec.CommandContext(t.Context(), link, arguments...).Output()
		testbed.Must(t, err)
		return string(output)
	}
	help := run("kubectl-syncvisor")
	expectMatch(t, help, `kubectl syncvisor \[command\]`, "adopt")
	expectAbsent(t, "the help", help, "--metrics-address")
	expectMatch(t, run("kubectl-syncvisor", "validate", exampleDefinition, "--crd", exampleCRD), "valid: 1")
	expectMatch(t, run("kubectl_complete-syncvisor", "list", "-o", ""), "csv")
}

func TestLongRunsShowProgress(t *testing.T) {
	s := newShop(t, setup{})
	first, _ := s.order("a", "{}")
	second, _ := s.order("b", "{}")
	s.abandon(first, second)

	for _, stall := range []struct{ verb, shown string }{{"GET", "Listing: .* so far"}, {"DELETE", "Writing: 0 of 2"}} {
		proxy := testbed.NewProxy(t, s.Service.Config)
		gate := proxy.Hold(stall.verb, "/widgets", map[string]string{"GET": "limit"}[stall.verb])
		arguments := s.withFlags(proxy.Config, "orphans", "--delete", "--yes", "-o", "json", fmt.Sprint("--dry-run=", stall.verb == "GET"))
		var result bytes.Buffer
		command := exec.CommandContext(t.Context(), bed.Binary, arguments...)
		stderr, err := command.StderrPipe()
		command.Stdout = &result
		testbed.Must(t, cmp.Or(err, command.Start()))
		patience := time.AfterFunc(testbed.Patience, gate.Open)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if regexp.MustCompile(stall.shown).MatchString(lines.Text()) && patience.Stop() {
				gate.Open()
				stall.shown = "^$"
			}
		}
		testbed.Must(t, command.Wait())
		expectEqual(t, "the progress that was not shown", stall.shown, "^$")
		expectEqual(t, "the objects on standard output", gjson.Get(result.String(), "objects.#").Int(), 2)
	}
}

func TestEndpointsAreRemapped(t *testing.T) {
	w := newWorld(t)
	s := &shop{World: w, t: t, crd: w.Install(testbed.Kind{Name: "Widget"}), definition: w.Define("Widget")}
	inside := testbed.NewProxy(t, w.AgentConfig())
	const outside = "https://127.0.0.1:1" // Nothing listens there.
	remaps := []string{"--remap-endpoint", outside + "=https://127.0.0.1:2", "--remap-endpoint", outside + "/services/=" + inside.URL + "/services"}
	s.agent = w.Launch(testbed.AgentSetup{Before: func(agent *testbed.Agent) {
		agent.KCP.EditLines(func(_ testbed.Request, line string) string { return strings.ReplaceAll(line, agent.KCP.URL, outside) })
	}}, remaps...)
	s.definition.AwaitReady()
	s.tenant = w.NewTenant()
	s.order("db", "{}")
	inside.AwaitRequests(1, "PATCH", "widgets/db")
	expectNone(t, "requests past the remap", s.agent.KCP.Requests("", "widgets"))

	arguments := append(s.withFlags(s.Service.Config, "list"), "--kcp-kubeconfig", s.agent.KCPKubeconfig)
	output, _ := syncvisor(t, "", arguments...)
	expectMatch(t, output, "127.0.0.1:1.*refused")
	output, _ = syncvisor(t, "", append(arguments, remaps...)...)
	expectMatch(t, output, "default/db .* synced")
	output, _ = syncvisor(t, "", "--remap-endpoint", "shard=inside")
	expectMatch(t, output, "it takes FROM=TO")
}
