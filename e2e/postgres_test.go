//go:build crds

package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

var postgresKinds = []string{"clusters", "backups", "scheduledbackups"}

// newestCRD returns the file of a CloudNativePG kind, from the last folder that has it.
func newestCRD(t *testing.T, plural string) string {
	files, _ := filepath.Glob(filepath.Join(*crdDirectory, "*", plural+".postgresql.cnpg.io.yaml"))
	testbed.Must(t, testbed.Unless(len(files) > 0, "no folder in %s has the CRD of CloudNativePG's %s", *crdDirectory, plural))
	return files[len(files)-1]
}

// TestPostgresExample gives the agent only the rights that render prints, and plays the operator.
func TestPostgresExample(t *testing.T) {
	w := newWorld(t).NewRegion() // Other tests install these CRDs too.
	w.ServeClusters()
	var definitions []testbed.Object
	for _, plural := range postgresKinds {
		crd, err := os.ReadFile(newestCRD(t, plural))
		testbed.Must(t, err)
		w.Service.InstallCRD(string(crd))
		file := testbed.Path("examples/postgres", plural+".yaml")
		output, _ := syncvisor(t, "", "render", file, "--crd", newestCRD(t, plural), "--rbac", "-o", "json")
		_, role, _ := strings.Cut(output, `"rules":`)
		w.GrantRules(role[:strings.LastIndex(role, "]")+1])
		definition := w.Service.Create("%s", testbed.ReadFile(t, "examples/postgres/"+plural+".yaml"))
		definition.Patch("metadata: {labels: {world: %s}}", w.Name)
		definitions = append(definitions, definition)
	}
	w.Agent()
	for _, definition := range definitions {
		definition.AwaitReady()
		definition.Await("status.warnings", "")
	}
	for _, tenant := range []*testbed.Tenant{w.NewTenant(), w.Join(bed.Cluster(0)).Tenant} {
		orderPostgres(t, w, tenant)
	}
}

func orderPostgres(t *testing.T, w *testbed.World, tenant *testbed.Tenant) {
	home := cmp.Or(tenant.Home, "default")
	apply := func(file string) (sources []testbed.Object) {
		for _, object := range testbed.Documents(t, testbed.ReadFile(t, "examples/postgres/"+file)) {
			object.SetNamespace(home)
			sources = append(sources, tenant.Create("%s", must(yaml.Marshal(object))))
		}
		return sources
	}
	copyOf := func(source testbed.Object, kind string) testbed.Object {
		source.AwaitCondition("Synced", "CopyUpToDate")
		return testbed.AwaitCopy(w.Service.Object("postgresql.cnpg.io/v1", kind, "", ""), tenant, source)
	}

	restored := apply("restore.yaml")[0]
	restored.AwaitCondition("Synced", "ReferenceNotReady")
	ordered := apply("order.yaml")
	main, mainCopy, backupCopy := ordered[0], copyOf(ordered[0], "Cluster"), copyOf(ordered[1], "Backup")
	mainCopy.Expect("[spec.instances,spec.resources.limits.memory,spec.plan]", `[3,"4Gi"]`)
	backupCopy.Expect("[spec.cluster.name,spec.method]", fmt.Sprintf(`[%q,"volumeSnapshot"]`, mainCopy.Name))
	copyOf(ordered[2], "ScheduledBackup").Expect("spec.cluster.name", mainCopy.Name)
	restoredCopy := copyOf(restored, "Cluster")
	restoredCopy.Expect("[metadata.namespace,spec.bootstrap.recovery.backup.name]", fmt.Sprintf("[%q,%q]", backupCopy.Namespace, backupCopy.Name))
	policies := w.Service.Object("v1", "Namespace", mainCopy.Namespace, "postgres-only")
	policies.Resource.Group, policies.Resource.Resource = "networking.k8s.io", "networkpolicies"
	policies.Expect("spec.ingress.0.ports.0.port", "5432")

	newSecret(w.Service, mainCopy.Namespace, mainCopy.Name+"-app", "of "+tenant.Cluster)
	w.Service.Create("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s}, spec: {type: LoadBalancer, ports: [{port: 5432}]}}",
		mainCopy.Get("spec.managed.services.additional.0.serviceTemplate.metadata.name"), mainCopy.Namespace).SetStatus("{loadBalancer: {ingress: [{ip: 192.0.2.7}]}}")
	mainCopy.SetStatus("{phase: Cluster in healthy state, currentPrimary: %s-1}", mainCopy.Name)
	awaitPassword(tenant.Secret(home, "main-app"), "of "+tenant.Cluster)
	main.Await("[status.host,status.phase,status.currentPrimary]", `["192.0.2.7","Cluster in healthy state"]`)

	expectMatch(t, fmt.Sprint(main.TryPatch("spec: {storage: {size: 5Ti}}")), "spec.storage.size.*should match")
	expectMatch(t, fmt.Sprint(restored.TryPatch("spec: {bootstrap: null}")), "restored only when it is ordered")
	expectMatch(t, fmt.Sprint(ordered[2].TryPatch("spec: {schedule: '* * * * * *'}")), "at most daily")
	main.Patch("spec: {storage: {size: 31Gi}}")
	main.AwaitText(message("Synced"), `the quota "storage" allows 100Gi in all, and has no room for 63Gi more`)

	ordered[1].Delete()
	ordered[1].AwaitGone()
	restored.Patch("spec: {storage: {size: 11Gi}}")
	restoredCopy.Await("spec.storage.size", "11Gi")
	restored.Delete()
	mainCopy.Await("spec.storage.size", "31Gi")
}

// TestPostgresGuide validates the definition as it stands after each step of the guide.
func TestPostgresGuide(t *testing.T) {
	t.Parallel()
	example := testbed.ReadFile(t, "examples/postgres/clusters.yaml")
	definition := "apiVersion: syncagent.kcp.io/v1alpha1\nkind: PublishedResource\nmetadata: {name: clusters}\nspec:\n"
	steps := yamlBlock.FindAllStringSubmatch(testbed.ReadFile(t, "docs/postgres.md"), -1)
	expectEqual(t, "the guide having steps", len(steps) >= 6, true)
	spec := map[string]any{}
	for _, step := range steps {
		for line := range strings.Lines(step[1]) {
			expectEqual(t, "the example having the guide's line "+line, strings.Contains(example, line), true)
		}
		patch := map[string]any{}
		testbed.Must(t, yaml.Unmarshal([]byte(step[1]), &patch))
		mergeInto(spec, patch)
		output, code := syncvisor(t, definition+"  "+string(must(json.Marshal(spec))), "validate", "-", testbed.Path("examples/postgres/backups.yaml"),
			"--crd", newestCRD(t, "clusters"), "--crd", newestCRD(t, "backups"))
		testbed.Must(t, testbed.Unless(code == 0, "after the step\n%s\n%s", step[1], output))
	}
}

// mergeInto adds a step to a spec as its reader would.
func mergeInto(spec, step map[string]any) {
	for key, value := range step {
		switch present := spec[key].(type) {
		case map[string]any:
			mergeInto(present, value.(map[string]any))
		case []any:
			spec[key] = append(present, value.([]any)...)
		default:
			spec[key] = value
		}
	}
}

func must(text []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return text
}
