package e2e_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var (
	exampleCRD        = testbed.Path("examples/database/crd.yaml")
	exampleDefinition = testbed.Path("examples/database/publishedresource.yaml")
)

// withFlags adds those for the shop, with some credentials for the service cluster and the agent's for kcp.
func (s *shop) withFlags(service *rest.Config, arguments ...string) []string {
	s.t.Helper()
	arguments = append(arguments, "--kubeconfig", kubeconfig(s.t, service), "--context", "default", "-n", s.Name, "-l", "world="+s.Name)
	switch {
	case arguments[0] == "status":
		return arguments
	case s.Provider == nil:
		return append(arguments, "--tenant-clusters")
	default:
		return append(arguments, "--kcp-kubeconfig", kubeconfig(s.t, s.AgentConfig()), "--apiexportendpointslice-ref", testbed.ExportName, "--agent-name", s.Name)
	}
}

// try runs a subcommand against the shop, as an administrator of the service cluster.
func (s *shop) try(stdin string, arguments ...string) (output string, code int) {
	s.t.Helper()
	return syncvisor(s.t, stdin, s.withFlags(s.Service.Config, arguments...)...)
}

func (s *shop) cli(stdin string, arguments ...string) string {
	s.t.Helper()
	output, code := s.try(stdin, arguments...)
	testbed.Must(s.t, testbed.Unless(code == 0, "%v exited with %d:\n%s", arguments, code, output))
	return output
}

func expectMatch(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Errorf("the output does not match %s:\n%s", pattern, output)
		}
	}
}

func TestValidateReportsEveryFault(t *testing.T) {
	t.Parallel()
	output, code := syncvisor(t, `# A comment
apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata: {name: faulty}
spec:
  resource: {apiGroup: db.example.com, kind: Database}
  namming: {}
  enableWorkspacePaths: "yes"
  mutation:
    spec:
      - delete: {path: spec.a}
      - regex:
          path: spec.b
          pattern: "("
  related:
    - identifier: r
      origin: there
      object: {template: {template: "{{ now }}"}}
---
apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata: {name: risky}
spec:
  resource: {apiGroup: db.example.com, kind: Database}
  naming: {namespace: shared}
---
{"apiVersion": "syncagent.kcp.io/v1alpha1", "kind": "PublishedResource", "metadata": {"name": "lost"}, "spec": {"resource": {"apiGroup": "", "kind": "Nope"}}}
`, "validate", "-", exampleDefinition, "--crd", exampleCRD)
	expectEqual(t, "the exit code", code, 1)
	expectMatch(t, output,
		`standard input:7: error: spec.namming: there is no such field`, `:8: error: spec.enableWorkspacePaths: it must be of type boolean`,
		`:14: error: spec.mutation.spec\[1\].regex.pattern`, `:16: error: spec.related\[0\]: set either kind`, `:17: error: spec.related\[0\].origin: "there" is not one of`,
		`:18: error: spec.related\[0\].object.template.template: the function now`, `:25: warning: spec.naming: two tenants`,
		`:27: error: spec.resource: there is no CRD`, `publishedresource.yaml:\d+: error: spec.projection: risky also publishes`)
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	plain := testbed.ReadFile(t, "examples/database/publishedresource.yaml")
	asJSON, err := yaml.YAMLToJSON([]byte(plain))
	testbed.Must(t, err)
	windows := "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	want, _ := syncvisor(t, "", "render", exampleDefinition, "--crd", exampleCRD, "--object", testbed.Path("examples/database/order.yaml"))
	for name, text := range map[string]string{
		"CRLF with a mark": windows, "UTF-16": string(wide), "JSON": string(asJSON),
		"JSON's own escapes": strings.Replace(string(asJSON), `"metadata":{`, `"metadata":{"annotations":{"a\/b":"\ud83d\ude00\\/"},`, 1),
		"an alias":           "kind: List\nshared: &a [" + string(asJSON) + "]\nitems: *a",
		"a List":             `{"apiVersion": "v1", "kind": "List",` + "\n\t" + `"items": [` + string(asJSON) + "]}",
		"several documents":  "---\n# nothing\n---\n{apiVersion: v1, kind: Namespace}\n---\n" + plain + "---\n",
	} {
		if got, code := syncvisor(t, text, "render", "-", "--crd", exampleCRD, "--object", testbed.Path("examples/database/order.yaml")); got != want || code != 0 {
			t.Errorf("%s: got\n%s", name, got)
		}
	}

	for text, cause := range map[string]string{
		"# only a comment\n":             "it is empty",
		"a: [1\nb: 2":                    "neither YAML nor JSON: line",
		"just words":                     "not a Kubernetes object",
		plain + "kind: Again\n":          `"kind" already defined`,
		"kind: caf\xe9":                  "not text in UTF-8",
		strings.Repeat("#", 17<<20):      "larger than 16 MiB",
		"{apiVersion: v1, kind: Secret}": "there is no PublishedResource",
	} {
		path := filepath.Join(t.TempDir(), "file.yaml")
		testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
		if output, code := syncvisor(t, "", "validate", path, "--crd", exampleCRD); code != 1 || !strings.Contains(output, cause) || !strings.Contains(output, "file.yaml") {
			t.Errorf("%.30q: exit code %d with %q, want %q", text, code, output, cause)
		}
	}
}

func TestRenderAgreesWithTheAgent(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays, "projection: {shortNames: [w]}", "mutation: {spec: [{regex: {path: spec.class, replacement: fast}}]}"}})
	source, copied := s.order("db", "{size: 1}")
	render := func(arguments ...string) gjson.Result {
		t.Helper()
		output, code := syncvisor(t, s.definition.Get("@this"), append([]string{"render", "-", "-o", "json", "--agent-name", s.Name}, arguments...)...)
		testbed.Must(t, testbed.Unless(code == 0, "%s", output))
		return gjson.Parse(output).Get("@ugly")
	}
	cluster, file := "--kubeconfig="+kubeconfig(t, s.Service.Config), "--crd="+save(t, s.CRD(testbed.Kind{Name: "Widget"}))

	for _, from := range []string{cluster, file} {
		s.definition.Expect("status.resourceSchemaName", render(from, "--ars").Get("metadata.name").Str)
	}
	expectEqual(t, "the CRD", render(file).Get("[kind,spec.names.shortNames]").Raw, `["CustomResourceDefinition",["w"]]`)
	expectEqual(t, "the unprojected CRD", render(cluster, "--no-projection").Get("spec.names.shortNames").Raw, "")
	const essentials = "[metadata.name,metadata.namespace,metadata.labels,spec]"
	copied.Expect(essentials, render(file, "--object", save(t, source.Get("@this"))).Get(essentials).Raw)
	expectEqual(t, "the rights", render(file, "--rbac").Get("rules.#.[resources.0,verbs.#]").Raw, `[["widgets",6],["secrets",6]]`)

	output, code := syncvisor(t, s.definition.Get("@this"), "validate", "-", cluster)
	expectEqual(t, "validating against the cluster: "+output, code, 0)
	output, _ = syncvisor(t, s.definition.Get("@this"), "validate", "-")
	expectMatch(t, output, "set --crd")
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	output, _ := syncvisor(t, "", "version")
	expectMatch(t, output, `^syncvisor version \S+\n$`)
	output, _ = syncvisor(t, "", "__complete", "status", "-o", "")
	expectMatch(t, output, "json\nyaml")
}

func TestStatusCommand(t *testing.T) {
	s := newShop(t, setup{spec: []string{`naming: {name: "w-{{ .Object.spec.id }}"}`}, flags: []string{"--enable-leader-election"}})
	s.order("fine", "{id: a}")
	s.Order(s.tenant, "Widget", "broken", "spec: {}")
	s.definition.Await("status.objects.[synced,failing]", "[1,1]")
	expectMatch(t, s.cli("", "status"), s.definition.Name+` +Widget +True +True +True +True +Ready +1 +1 +1 +1 +0`, s.Name+"/"+s.Name+` +\w`)
	expectMatch(t, s.cli("", "status", s.definition.Name), s.tenant.Cluster+`\|default/broken +\d+s +spec.naming.name: it prints a key`)
	expectMatch(t, s.cli("", "status", "-o", "yaml"), "failing: 1")
	output, code := s.try("", "status", "missing")
	expectEqual(t, "the exit code with "+output, code, 1)
}

func TestReleaseCommand(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	s.Install(testbed.Kind{Name: "Gadget"})
	s.Define("Gadget", tenantSecret).AwaitReady()
	own, shared := newSecret(s.tenant.Client, "default", "own", "x"), newSecret(s.tenant.Client, "default", "shared", "x")
	source, copied := s.order("a", "{secret: own}")
	s.order("b", "{secret: shared}")
	gadget := s.Order(s.tenant, "Gadget", "g", "spec: {secret: shared}")
	s.agent.AwaitSynced(3)

	for _, name := range []string{s.definition.Name, "widgets." + s.Group} {
		output, _ := s.try("", "release", name)
		expectMatch(t, output, "still syncs")
	}
	s.definition.Delete()
	s.agent.KCP.AwaitWatches(0, "widgets")
	expectMatch(t, s.cli("", "release", s.definition.Name, "--dry-run"), `4 released \(dry run\)`)
	source.Expect("metadata.finalizers.0", finalizer)

	expectMatch(t, s.cli("", "release", s.definition.Name), `4 released\.`)
	source.Expect("metadata.finalizers", "")
	own.Expect("metadata.finalizers", "")
	shared.Expect(testbed.Annotation("syncagent.kcp.io/held-by"), "gadgets."+s.Group)
	gadget.Expect("metadata.finalizers.0", finalizer)
	copied.Expect("metadata.deletionTimestamp", "")
	expectEqual(t, "a second run", s.cli("", "release", "widgets."+s.Group), "0 released.\n")
}

func TestOrphansCommand(t *testing.T) {
	s := newShop(t, setup{})
	_, living := s.order("living", "{}")
	source, orphan := s.order("orphan", "{}")
	leaving := s.NewTenant()
	unbound := s.Order(leaving, "Widget", "unbound")
	unboundCopy := s.CopyOf(leaving, unbound)
	s.agent.Stop()
	for _, forced := range []testbed.Object{source, unbound} {
		forced.Patch("metadata: {finalizers: null}")
		forced.Delete()
	}
	leaving.Binding.Delete()
	leaving.Binding.AwaitGone()

	expectEqual(t, "the number of orphans", gjson.Get(s.cli("", "orphans", "-o", "json"), "#").Int(), 2)
	expectMatch(t, s.cli("", "orphans", s.definition.Name), `default/orphan +bound`, `default/unbound +out of sight`)
	output, _ := s.try("no\n", "orphans", "--delete")
	expectMatch(t, output, "nothing was deleted")
	s.cli("", "orphans", "--delete", "--dry-run")
	orphan.UID()

	expectMatch(t, s.cli("yes\n", "orphans", "--delete"), "Keeping "+unboundCopy.Namespace, `1 deleted\.`)
	testbed.Must(t, orphan.Gone())

	// While the kind is not served, no list proves anything.
	schemas := s.Export().Get("spec.latestResourceSchemas")
	s.Export().Patch("spec: {latestResourceSchemas: null}")
	testbed.Eventually(t, func() error {
		output, _ := s.try("", "orphans", s.definition.Name)
		return testbed.Unless(strings.Contains(output, "cannot tell which sources exist"), "%s", output)
	})
	expectMatch(t, s.cli("", "orphans", "--delete", "--yes", "--include-unbound"), "Skipping", `0 deleted\.`)
	s.Export().Patch("spec: {latestResourceSchemas: %s}", schemas)
	testbed.Eventually(t, func() error {
		s.try("", "orphans", "--delete", "--yes", "--include-unbound")
		return unboundCopy.Gone()
	})
	living.Expect("metadata.deletionTimestamp", "")
}
