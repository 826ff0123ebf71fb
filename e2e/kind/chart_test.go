//go:build kind

package kind_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// render returns the chart's objects by kind, for the example's values with more on top.
func render(t *testing.T, values string) (map[string]gjson.Result, string) {
	t.Helper()
	return renderAs(t, values, "r", "charts/syncvisor", "--values", "examples/database/values.yaml")
}

func renderAs(t *testing.T, values string, arguments ...string) (map[string]gjson.Result, string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "helm", slices.Concat([]string{"template", "--namespace", "ns"}, arguments, []string{"--values", "-"})...)
	command.Dir, command.Stdin = testbed.Path(), strings.NewReader(values)
	output, err := command.CombinedOutput()
	if err != nil {
		return nil, err.Error() + ": " + string(output)
	}
	for document := range strings.SplitSeq(string(output), "\n---\n") {
		_, err := yaml.YAMLToJSONStrict([]byte(document)) // Helm lets a key pass that is there twice. Flux does not.
		testbed.Must(t, err)
	}
	objects := map[string]gjson.Result{}
	for _, object := range testbed.Documents(t, string(output)) {
		encoded, err := json.Marshal(object)
		testbed.Must(t, err)
		objects[object.GetKind()] = gjson.ParseBytes(encoded)
	}
	return objects, ""
}

func TestChartRefusesWrongValues(t *testing.T) {
	for values, want := range map[string]string{
		`kcpKubeconfig: ""`: "kcpKubeconfig",
		`{kcpKubeconfig: "", apiExportEndpointSliceName: ""}`:      "Set tenantClusters to true",
		`{tenantClusters: true, disabledControllers: [apiexport]}`: "takes only sync",
		`replica: 3`:       "replica",
		`image: {tags: x}`: "tags",
		`rbac: {published: [{group: g, kind: Thing}]}`: "resource",
		`enableLeaderElection: false`:                  "enableLeaderElection must be true",
	} {
		if _, refusal := render(t, values); !strings.Contains(refusal, want) {
			t.Errorf("%s: got %q, want an error about %s", values, refusal, want)
		}
	}
}

func TestChartTakesEveryValueOfAPISyncagent(t *testing.T) {
	objects, refusal := render(t, `{global: {imagePullSecrets: [{name: pull}]}, nameOverride: nn, fullnameOverride: full, namespaceOverride: other,
		agentName: agent, kubeconfig: remote, kubeconfigHostOverride: "https://h", kubeconfigCAFileOverride: /ca, publishedResourceSelector: "a in (b,c)",
		image: {repository: repo, tag: "1"}, replicas: 1, enableLeaderElection: false, disabledControllers: [sync, apiexport], resources: {limits: {memory: 1Gi}},
		crds: {enabled: false}, serviceAccount: {create: true, automount: false, annotations: {a: b}, name: account}, extraFlags: [--log-debug],
		extraVolumes: [{name: v, emptyDir: {}}], extraVolumeMounts: [{name: v, mountPath: /v}], initContainers: [{name: init}],
		hostAliases: {enabled: true, values: [{ip: 127.0.0.1}]}, nodeSelector: {a: b}, tolerations: [{key: k}], affinity: {nodeAffinity: {}},
		securityContext: {pod: {fsGroup: 1}, agent: {runAsUser: 2}}, extraLabels: {l: m}, extraAnnotations: {a: b},
		metrics: {serviceMonitor: {enabled: true, labels: {team: x}}, alerts: {enabled: true}}}`)
	if refusal != "" {
		t.Fatal(refusal)
	}
	const container = "spec.template.spec.containers.0."
	for path, want := range map[string]string{
		"metadata.[name,namespace,labels.l,annotations.a]": `["full","other","m","b"]`,
		"spec.strategy.type": "Recreate",
		"spec.template.spec.[serviceAccountName,imagePullSecrets.0.name,initContainers.0.name,hostAliases.0.ip,nodeSelector.a,tolerations.0.key,affinity,securityContext.fsGroup,volumes.#]": `["account","pull","init","127.0.0.1","b","k",{"nodeAffinity":{}},1,3]`,
		container + "[image,env.0.value,securityContext.runAsUser,volumeMounts.#]":                                                                                                           `["repo:1","921MiB",2,3]`,
		container + "args.[3,5,7,8,9,11,12]": `["--agent-name=agent","--disabled-controllers=sync,apiexport","--kubeconfig=/etc/syncvisor/service/kubeconfig",` +
			`"--kubeconfig-ca-file-override=/ca","--kubeconfig-host-override=https://h","--published-resource-selector=a in (b,c)","--log-debug"]`,
	} {
		if got := objects["Deployment"].Get(path).String(); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if objects["CustomResourceDefinition"].Exists() || objects["ServiceMonitor"].Get("metadata.labels.team").Str != "x" || !objects["PrometheusRule"].Exists() {
		t.Error("the optional objects are wrong")
	}
}

const identity = `[metadata.name,spec.template.spec.serviceAccountName,spec.selector.matchLabels|@values,spec.template.spec.containers.0.args.#(%"--agent-name*")]`

func TestChartKeepsTheNamesOfEitherChartOrRefuses(t *testing.T) {
	const required = "apiExportEndpointSliceName: s, kcpKubeconfig: k"
	for _, test := range []struct{ release, values, want string }{
		{"r", "", `["r-syncvisor","r-syncvisor",["r","syncvisor"]]`},
		{"r", "defaults: api-syncagent", `["r-api-syncagent","r-api-syncagent",["r","kcp-api-syncagent"],"--agent-name=r"]`},
		{"r", "apiExportName: s, enabled: true, annotations: {}", `["r-api-syncagent","r-api-syncagent",["r","kcp-api-syncagent"],"--agent-name=r"]`},
		{"db-api-syncagent", "defaults: api-syncagent, agentName: a", `["db-api-syncagent","db-api-syncagent",["a","kcp-api-syncagent"],"--agent-name=a"]`},
		{"r", "defaults: api-syncagent, nameOverride: db", `["r-db","r-db",["r","kcp-api-syncagent"],"--agent-name=r"]`},
		{"api-syncagent", "defaults: syncvisor", `["api-syncagent-syncvisor","api-syncagent-syncvisor",["api-syncagent","syncvisor"]]`},
		{"api-syncagent", "", "Set defaults to"},
		{"api-syncagent", "enabled: true, hostAliases: null, global: null", `["api-syncagent","api-syncagent",["api-syncagent","kcp-api-syncagent"],"--agent-name=api-syncagent"]`},
		{"r", "nameOverride: api-syncagent", "Set defaults to"},
		{"r --is-upgrade", "agentName: a, fullnameOverride: b", "Set defaults to"},
	} {
		objects, refusal := renderAs(t, "{"+required+", "+test.values+"}", append(strings.Fields(test.release), "charts/syncvisor")...)
		if got := objects["Deployment"].Get(identity).Raw + refusal; !strings.Contains(got, test.want) {
			t.Errorf("%s with %q: got %s, want %s", test.release, test.values, got, test.want)
		}
	}
}

func TestChartWorksAsASubchart(t *testing.T) {
	parent := t.TempDir()
	testbed.Must(t, os.CopyFS(filepath.Join(parent, "charts", "syncvisor"), os.DirFS(testbed.Path("charts/syncvisor"))))
	testbed.Must(t, os.WriteFile(filepath.Join(parent, "Chart.yaml"), []byte(
		"{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: syncvisor, version: '*', alias: agent, condition: agent.enabled}]}"), 0o600))
	objects, refusal := renderAs(t, `{global: {imagePullSecrets: [plain, {name: whole}], domain: example.com}, agent: {enabled: true, defaults: api-syncagent,
		apiExportEndpointSliceName: s, kcpKubeconfig: k, agentName: null, kubeconfig: null, image: {tag: 2}, annotations: {a: b}}}`, "r", parent)
	got := objects["Deployment"].Get("[metadata.name,spec.template.spec.imagePullSecrets,spec.template.spec.containers.0.image]").Raw
	if got != `["r-agent",[{"name":"plain"},{"name":"whole"}],"syncvisor:2"]` {
		t.Errorf("got %s%s", got, refusal)
	}
}

func TestChartFollowsExtraFlags(t *testing.T) {
	const container = "spec.template.spec.containers.0.[ports.#.containerPort,livenessProbe.httpGet.port]"
	objects, refusal := render(t, "extraFlags: [--agent-name, other, '--health-address=:9000', '--metrics-address=0.0.0.0:9001']")
	if got := objects["Deployment"].Get(container).Raw + objects["Role"].Get("rules.2.resourceNames").Raw; got != `[[9000,9001],"health"]["syncagent.other"]` {
		t.Errorf("got %s%s", got, refusal)
	}
	objects, _ = render(t, "extraFlags: [--health-address=0]")
	if got := objects["Deployment"].Get(container).Raw; got != "[[8081,8085]]" {
		t.Errorf("without a health address, got %s", got)
	}
}

func TestChartRemapsEndpoints(t *testing.T) {
	objects, refusal := render(t, "{apiExportEndpointSliceName: s, kcpKubeconfig: k, endpointRemaps: [{from: 'https://a', to: 'https://b:1'}]}")
	if got := objects["Deployment"].Get(`spec.template.spec.containers.0.args.#(%"--remap*")`).Str; got != "--remap-endpoint=https://a=https://b:1" {
		t.Errorf("got %s%s", got, refusal)
	}
}

func TestNoToolPrunesTheCRD(t *testing.T) {
	objects, _ := render(t, "{}")
	for key, want := range map[string]string{
		"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "kustomize.toolkit.fluxcd.io/prune": "disabled",
	} {
		if got := objects["CustomResourceDefinition"].Get(testbed.Annotation(key)).Str; got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}

func TestChartGrantsExactlyWhatIsListed(t *testing.T) {
	granted := func(values string) (rules []string) {
		objects, _ := render(t, values)
		for _, rule := range objects["ClusterRole"].Get("rules").Array() {
			rules = append(rules, strings.NewReplacer(`"`, "", "[", "", "]", "").Replace(rule.Get("resources").Raw+": "+rule.Get("verbs").Raw))
		}
		return rules
	}
	got := granted(`rbac: {related: [{group: "", resource: secrets, origin: service}, {group: g, resource: notes, origin: kcp, syncStatus: true}]}`)
	if want := []string{
		"publishedresources: get,list,watch", "publishedresources/status: patch", "customresourcedefinitions: get,list,watch", "events,namespaces: create",
		"namespaces: get,list,watch,patch", "databases: get,list,watch,create,patch,delete", "secrets: get,list,watch", "notes: get,list,watch,create,patch,delete", "notes/status: patch",
	}; !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}

	got = granted(`rbac: {labelNamespaces: false, published: [], related: [], seeds: [{group: "", resource: limitranges}], removeNamespaces: true, relayEvents: true}`)[4:]
	if want := []string{"namespaces: get,list,watch,patch", "limitranges: create", "namespaces: delete", "*: list", "events: list,watch"}; !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestChartHasTheGeneratedCRD(t *testing.T) {
	objects, _ := render(t, "{}")
	generated, err := json.Marshal(testbed.Documents(t, testbed.ReadFile(t, "apis/crds/syncagent.kcp.io_publishedresources.yaml"))[0].Object["spec"])
	testbed.Must(t, err)
	if diff := cmp.Diff(string(generated), objects["CustomResourceDefinition"].Get("spec").Raw); diff != "" {
		t.Error(diff)
	}
}
