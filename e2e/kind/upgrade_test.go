//go:build kind

package kind_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// lastRelease is the commit whose chart, image and stored state every later one must take over.
const lastRelease = "82ba6ad"

// loadImages gives the cluster this tree's image and the last release's, whose tree it puts into $OLD.
func (i *installation) loadImages() {
	i.environment = append(i.environment, "OLD="+i.t.TempDir())
	i.sh(`git archive ` + lastRelease + ` | tar -x -C "$OLD"
		make -C "$OLD" image
		kind load image-archive "$OLD/bin/syncvisor-$(go env GOARCH).tar"`)
	i.follow("docs/install.md", "1. Build the image")
}

// follow runs the commands in one section of a page, as they stand.
func (i *installation) follow(page, heading string) {
	i.t.Helper()
	_, section, _ := strings.Cut(testbed.ReadFile(i.t, page), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	testbed.Must(i.t, testbed.Unless(len(blocks) > 0, "%s has no commands under %q", page, heading))
	for _, block := range blocks {
		i.t.Log(block[1], i.sh(block[1]))
	}
}

// underLoad keeps ordering while something happens, and then requires every order to be served, and no copy made anew.
func (i *installation) underLoad(act func()) {
	i.t.Helper()
	uids := map[testbed.Object]string{}
	for _, copied := range i.databases.List("") {
		uids[i.databases.Named(copied.Get("metadata.namespace").Str, copied.Get("metadata.name").Str)] = copied.Get("metadata.uid").Str
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		act()
	}()
	var names []string
	testbed.Eventually(i.t, func() error {
		names = append(names, fmt.Sprint("in-flight-", len(uids), "-", len(names)))
		i.order(names[len(names)-1])
		select {
		case <-done:
			return nil
		default:
			return fmt.Errorf("the upgrade has not ended after %d orders", len(names))
		}
	})
	for _, name := range names {
		i.awaitServed(name)
	}
	for copied, uid := range uids {
		copied.Expect("metadata.uid", uid)
	}
	i.definition.AwaitReady()
	i.definition.Await("status.objects.[failing,orphans]", "[0,0]")
}

func (i *installation) expect(script, want string) {
	i.t.Helper()
	got := i.sh(script)
	testbed.Must(i.t, testbed.Unless(got == want, "%s prints %q, want %q", script, got, want))
}

func TestUpgradeFromTheLastRelease(t *testing.T) {
	i := newCluster(t)
	i.addKCP()
	i.loadImages()
	i.follow("docs/kcp.md", "1. Prepare kcp")
	i.sh(`kubectl create namespace syncvisor
		kubectl --namespace syncvisor create secret generic kcp-kubeconfig --from-file=kubeconfig="$AGENT_KUBECONFIG"
		helm install shop "$OLD/charts/syncvisor" --namespace syncvisor --values "$OLD/examples/database/values.yaml" --wait
		kubectl apply -f "$OLD/examples/database/crd.yaml" -f "$OLD/examples/database/publishedresource.yaml"`)
	i.definition.AwaitReady()
	i.follow("docs/kcp.md", "4. Order as a tenant")
	testbed.RunDatabaseOperator(t, i.service)
	i.awaitServed("orders")

	const identity = `kubectl --namespace syncvisor get deployments,serviceaccounts,leases -o custom-columns=:metadata.name,:metadata.uid`
	before := i.sh(identity)
	i.underLoad(func() { i.sh("helm upgrade shop charts/syncvisor --namespace syncvisor --reuse-values --wait") })
	i.expect(identity, before)
	i.definition.AwaitCondition("ObjectsSynced", "ObjectsSynced") // The last release has no such condition.
}

func TestMigrationFromAPISyncagent(t *testing.T) {
	i := newCluster(t)
	i.addKCP()
	i.loadImages()
	values := filepath.Join(t.TempDir(), "values.yaml")
	testbed.Must(t, os.WriteFile(values, []byte(`{apiExportEndpointSliceName: services, kcpKubeconfig: kcp-kubeconfig, annotations: {}, enabled: true,
		global: {imagePullSecrets: [pull]}, crds: {enabled: false}, image: {repository: syncvisor, tag: 0.1.0}}`), 0o600))
	i.environment = append(i.environment, "RELEASE=shop", "NAMESPACE=agents", "AGENT=shop", "SLICE=services", "DEPLOYMENT=shop-api-syncagent",
		"IMAGE_REPOSITORY=syncvisor", "IMAGE_TAG="+i.sh("sed -n 's/^appVersion: //p' charts/syncvisor/Chart.yaml"), "VALUES="+values)
	i.follow("docs/kcp.md", "1. Prepare kcp")

	// The last release plays api-syncagent. Its chart owns the CRD, and does not protect it.
	i.sh(`cp -r e2e/kind/testdata/api-syncagent "$OLD/stand-in"; cp "$OLD"/apis/crds/*.yaml "$OLD/stand-in/templates"
		sed -i 's/{{/{ {/g' "$OLD"/stand-in/templates/syncagent*
		kubectl create namespace agents
		kubectl --namespace agents create secret generic kcp-kubeconfig --from-file=kubeconfig="$AGENT_KUBECONFIG"
		kubectl apply -f examples/database/crd.yaml
		kubectl create clusterrole databases --verb='*' --resource=databases.db.example.com
		kubectl create clusterrolebinding databases --clusterrole=databases --serviceaccount=agents:shop-api-syncagent
		helm install shop "$OLD/stand-in" --namespace agents --values "$VALUES" --wait
		kubectl apply -f "$OLD/examples/database/publishedresource.yaml"`)
	i.definition.AwaitReady()
	i.follow("docs/kcp.md", "4. Order as a tenant")
	testbed.RunDatabaseOperator(t, i.service)
	copied := i.awaitServed("orders")

	// From here on it only holds the lease, and the copy has api-syncagent's state in place of a record.
	i.sh(`helm upgrade shop "$OLD/stand-in" --namespace agents --values "$VALUES" --set replicas=0 --wait; make build`)
	i.sh("kubectl --namespace agents wait --for=delete pods --all --timeout=1m")
	i.sh(`bin/syncvisor migrate --rollback --kcp-kubeconfig "$AGENT_KUBECONFIG" --apiexportendpointslice-ref services --namespace agents --agent-name shop
		echo 'disabledControllers: [sync]' >>"$OLD/stand-in/values.yaml"
		helm upgrade shop "$OLD/stand-in" --namespace agents --values "$VALUES" --wait`)
	const record, states = "syncagent.kcp.io/record", "kubectl --namespace agents get secrets -l syncagent.kcp.io/object-state -o name | wc -l"
	copied.Expect(testbed.Annotation(record), "")
	copied.Patch("spec: {storageClass: tuned}")
	i.source("orders").Patch("spec: {sizeGB: 20}")

	const identity = `kubectl --namespace agents get deployments,serviceaccounts,leases -o custom-columns=:metadata.name,:metadata.uid`
	before := i.sh(identity)
	i.follow("docs/migration.md", "1. Check")
	i.underLoad(func() { i.follow("docs/migration.md", "2. Switch") })
	i.underLoad(func() { // A later upgrade must keep the names and the rights too.
		i.sh("helm upgrade shop charts/syncvisor --namespace agents --reuse-values --set 'extraFlags={--workers=4}' --wait")
	})
	i.expect(identity, before)
	copied.Await("spec.[sizeGB,storageClass]", `[20,"tuned"]`)
	i.follow("docs/migration.md", "3. Tidy up")
	i.expect(states, "0")

	i.environment = append(i.environment, "REVISION=3")
	i.follow("docs/migration.md", "The way back")
	copied.Expect(testbed.Annotation(record), "")
	i.expect(states, fmt.Sprint(len(i.databases.List(""))))
	i.expect(`kubectl --namespace agents get deployment shop-api-syncagent -o jsonpath='{.spec.replicas} {..containers[*].name}'`, "2 stand-in")
	i.definition.Expect("metadata.deletionTimestamp", "")
}
