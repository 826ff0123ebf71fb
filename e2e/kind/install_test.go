//go:build kind

// Package kind_test installs the chart and the image on a kind cluster, with the real helm.
package kind_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

type installation struct {
	t           *testing.T
	environment []string
	service     *testbed.Client
	tenant      *testbed.Tenant
	definition  testbed.Object
	databases   testbed.Object
}

func TestInstallation(t *testing.T) {
	i := newCluster(t)
	i.addKCP()
	i.follow("docs/install.md", "1. Build the image")
	i.followTheGuide("docs/kcp.md")
	testbed.RunDatabaseOperator(t, i.service)
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"a round trip with credentials", func() { i.awaitServed("orders") }},
		{"kubectl syncvisor needs only the namespace", func() {
			i.sh("make build")
			i.expect(`PATH=$PWD/bin:$PATH kubectl syncvisor list -n syncvisor -o csv | tail -n 1 | cut -d, -f3,6`, "default/orders,synced")
		}},
		{"a definition is replaced", i.replace},
		{"a bad edit is reported", i.breakDefinition},
		{"the leader's pod is deleted under load", i.deleteLeader},
		{"an upgrade rewrites no copy", i.upgrade},
		{"a second release does not clash", i.installAnother},
		{"uninstalling deletes no data", i.uninstall},
	} {
		t.Log(step.name)
		step.run()
	}
}

func TestInstallationWithoutKCP(t *testing.T) {
	i, second := newCluster(t), newCluster(t)
	i.tenant = &testbed.Tenant{Client: second.service, Cluster: "cluster-acme"}
	i.environment = append(i.environment, "TENANT_KUBECONFIG="+second.sh("echo $KUBECONFIG"),
		"TENANT_SERVER=https://"+second.service.Object("discovery.k8s.io/v1", "EndpointSlice", "default", "kubernetes").Get("endpoints.0.addresses.0")+":6443")
	i.followTheGuide("docs/install.md")
	testbed.RunDatabaseOperator(t, i.service)
	copied := i.awaitServed("orders")
	i.replace()
	i.service.Object("syncagent.kcp.io/v1alpha1", "TenantCluster", "syncvisor", "acme").Await("status.objects.synced", "1")
	i.expect("kubectl -n syncvisor get tenantclusters --no-headers | awk '{print $1, $2, $3, $4, $5, $6}'", "acme True Ready 1 1 0")

	i.underLoad(func() {
		i.sh("helm upgrade syncvisor charts/syncvisor --namespace syncvisor --reuse-values --set 'extraFlags={--workers=4}' --wait")
	})
	i.splitByLabel()
	i.removeSecondAgent()
	i.source("orders").Delete()
	i.source("orders").AwaitGone()
	copied.AwaitText("metadata.annotations", "retained-at")
	i.uninstall()
}

func (i *installation) try(ctx context.Context, script string) (string, error) {
	command := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	command.Dir, command.Env = testbed.Path(), append(os.Environ(), i.environment...)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (i *installation) sh(script string) string {
	i.t.Helper()
	output, err := i.try(i.t.Context(), script)
	testbed.Must(i.t, err)
	return output
}

var clusters atomic.Int32

func newCluster(t *testing.T) *installation {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	i := &installation{t: t, environment: []string{"KUBECONFIG=" + kubeconfig, fmt.Sprint("KIND_CLUSTER_NAME=syncvisor-", os.Getpid(), "-", clusters.Add(1))}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(i.try(context.Background(), `mkdir -p artifacts; kubectl get publishedresources,pods,events -A -o yaml >artifacts/objects.yaml || true; kind export logs artifacts/kind`))
		}
		t.Log(i.try(context.Background(), "kind delete cluster"))
	})
	i.sh(`kind create cluster ${KIND_NODE_IMAGE:+--image "$KIND_NODE_IMAGE"} --wait 3m`)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testbed.Must(t, err)
	config.QPS = -1
	i.service = testbed.NewClient(t, config)
	i.definition = i.service.Object("syncagent.kcp.io/v1alpha1", "PublishedResource", "", "databases")
	i.databases = i.service.Object("db.example.com/v1", "Database", "", "")
	return i
}

// addKCP starts a kcp with a provider's workspace and a tenant's.
func (i *installation) addKCP() {
	t, dir := i.t, i.t.TempDir()
	// Pods reach the host at the gateway of kind's network.
	gateway := cmp.Or(os.Getenv("KIND_GATEWAY"), i.sh(`docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' "$KIND_CLUSTER_NAME-control-plane"`))
	kcp := testbed.StartKCP(t, gateway)
	t.Cleanup(func() {
		if t.Failed() && os.MkdirAll(testbed.Path("artifacts"), 0o755) == nil {
			_ = os.WriteFile(testbed.Path("artifacts", "kcp.log"), []byte(kcp.Log()), 0o600)
		}
	})
	provider, _ := kcp.NewWorkspace(t, "provider")
	i.tenant = &testbed.Tenant{}
	i.tenant.Client, i.tenant.Cluster = kcp.NewWorkspace(t, "tenant")
	agent := *provider.Config
	agent.BearerToken = kcp.AgentTokens[0]
	i.environment = append(i.environment,
		"PROVIDER_KUBECONFIG="+testbed.WriteKubeconfig(t, filepath.Join(dir, "provider"), provider.Config),
		"AGENT_KUBECONFIG="+testbed.WriteKubeconfig(t, filepath.Join(dir, "agent"), &agent),
		"TENANT_KUBECONFIG="+testbed.WriteKubeconfig(t, filepath.Join(dir, "tenant"), i.tenant.Config))
}

func (i *installation) followTheGuide(page string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(testbed.ReadFile(i.t, page), -1) {
		i.t.Log(block[1], i.sh(block[1]))
	}
	i.service.Object("apps/v1", "Deployment", "syncvisor", "syncvisor").Await("status.readyReplicas", "2")
	version := i.sh("kubectl -n syncvisor exec deployment/syncvisor -- /syncvisor --version")
	testbed.Must(i.t, testbed.Unless(strings.HasSuffix(version, i.sh("sed -n 's/^appVersion: //p' charts/syncvisor/Chart.yaml")), "the version is %q", version))
}

func (i *installation) source(name string) testbed.Object {
	return i.tenant.Object("db.example.com/v1", "Database", "default", name)
}

func (i *installation) order(name string) {
	i.tenant.Create("{apiVersion: db.example.com/v1, kind: Database, metadata: {name: %s, namespace: default}, spec: {sizeGB: 1}}", name)
}

// awaitServed waits until a database has exactly one copy, and that copy's status and password.
func (i *installation) awaitServed(name string) testbed.Object {
	i.source(name).Await("status.phase", "Ready")
	copied := testbed.AwaitCopy(i.databases, i.tenant, i.source(name))
	i.tenant.Secret("default", name+"-credentials").Await("data.password", i.service.Secret(copied.Namespace, copied.Name+"-credentials").Get("data.password"))
	return copied
}

func (i *installation) replace() {
	i.definition.Patch("spec: {mutation: {spec: [{regex: {path: spec.storageClass, replacement: fast}}]}}")
	i.definition.AwaitReady()
	i.awaitServed("orders").Await("[spec.storageClass,status.observedGeneration]", `["fast",2]`)
}

func (i *installation) breakDefinition() {
	i.definition.Patch(`spec: {naming: {name: "{{ nope }}"}}`)
	i.definition.AwaitCondition("Ready", "InvalidSpec")
	table := i.sh("kubectl get publishedresources")
	testbed.Must(i.t, testbed.Unless(regexp.MustCompile(`databases +Database +False +InvalidSpec +\d+ +0`).MatchString(table), "kubectl shows\n%s", table))
}

func (i *installation) deleteLeader() {
	const load = 60
	lease := i.service.Object("coordination.k8s.io/v1", "Lease", "syncvisor", "syncagent.services-syncagent")
	leader, _, _ := strings.Cut(lease.Get("spec.holderIdentity"), "_")
	for n := range load {
		if i.order(fmt.Sprint("load", n)); n == load/3 {
			i.service.Object("v1", "Pod", "syncvisor", leader).Delete()
		}
	}
	for n := range load {
		i.awaitServed(fmt.Sprint("load", n))
	}
	i.definition.Await("status.objects", fmt.Sprintf(`{"failing":0,"orphans":0,"synced":%d}`, load+1))
	testbed.Must(i.t, testbed.Unless(!strings.HasPrefix(lease.Get("spec.holderIdentity"), leader), "%s still leads", leader))
}

// versions lists the resource version of every copy, on both sides.
func (i *installation) versions() string {
	var versions []string
	for _, collection := range []testbed.Object{i.databases, i.source(""), i.tenant.Secret("default", "")} {
		for _, object := range collection.List("") {
			versions = append(versions, object.Get("metadata.[name,resourceVersion]").Raw)
		}
	}
	return strings.Join(versions, "\n")
}

func (i *installation) upgrade() {
	before := i.versions()
	crd := i.service.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "publishedresources.syncagent.kcp.io")
	i.sh(`chart=$(mktemp -d); trap 'rm -rf "$chart"' EXIT; cp -r charts/syncvisor/. "$chart"; sed -i.old 's/name: Synced/name: Upgraded/' "$chart"/files/*.yaml
		helm upgrade syncvisor "$chart" --namespace syncvisor --reuse-values --set 'extraFlags={--workers=4}' --wait`)
	crd.AwaitText("spec.versions.0.additionalPrinterColumns", "Upgraded")
	testbed.Eventually(i.t, func() error {
		pods := i.service.Object("v1", "Pod", "syncvisor", "").List("")
		return testbed.Unless(len(pods) == 2, "there are %d pods", len(pods))
	})

	// Only a pod of the new release can notice this edit, and it counts only after checking every object.
	i.order("marker")
	marker := i.awaitServed("marker")
	i.definition.Await("status.objects.synced", "62")
	i.source("marker").Delete()
	i.source("marker").AwaitGone()
	marker.Delete() // It was retained.
	testbed.Must(i.t, testbed.Unless(i.versions() == before, "objects were rewritten:\n%s\nwere\n%s", i.versions(), before))
}

func (i *installation) installAnother() {
	i.sh(`kubectl create namespace second
		kubectl --namespace second create secret generic kcp-kubeconfig --from-file=kubeconfig="$AGENT_KUBECONFIG"
		helm install syncvisor charts/syncvisor --namespace second --values examples/database/values.yaml --wait \
			--set replicas=1,agentName=second,publishedResourceSelector=agent=second
		helm uninstall syncvisor --namespace second --wait`)
	i.order("after-second")
	i.awaitServed("after-second")
	i.source("after-second").AwaitText("metadata.annotations", "related-resources")
}

func (i *installation) uninstall() {
	before := i.versions()
	i.sh("helm uninstall syncvisor --namespace syncvisor --wait")
	testbed.Eventually(i.t, func() error {
		return testbed.Unless(len(i.service.Object("v1", "Pod", "syncvisor", "").List("")) == 0, "pods remain")
	})
	i.definition.Expect("metadata.deletionTimestamp", "")
	testbed.Must(i.t, testbed.Unless(i.versions() == before, "objects were changed:\n%s\nwere\n%s", i.versions(), before))
}
