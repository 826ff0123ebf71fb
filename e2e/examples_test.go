package e2e_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// certificateCRD has cert-manager's names, and those of its fields that matter here.
func certificateCRD(w *testbed.World) string {
	const texts = "{type: array, items: {type: string}}"
	return strings.ReplaceAll(w.CRD(testbed.Kind{
		Name: "Certificate",
		Spec: `{type: object, required: [issuerRef, secretName], properties: {secretName: {type: string}, isCA: {type: boolean}, commonName: {type: string},
			dnsNames: ` + texts + `, uris: ` + texts + `, usages: ` + texts + `, issuerRef: ` + fields("kind: {type: string}, name: {type: string}") + `}}`,
		Status: fields("notAfter: {type: string}, renewalTime: {type: string}, conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}"),
	}), w.Group, "cert-manager.io")
}

func TestCertificateExample(t *testing.T) {
	w := newWorld(t)
	w.Service.InstallCRD(certificateCRD(w))
	w.Grant("cert-manager.io", "certificates")
	w.GrantRules(`[{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]`)
	w.Agent()
	definition := w.Service.Create("%s", testbed.ReadFile(t, "examples/certificate/publishedresource.yaml"))
	definition.Patch("metadata: {labels: {world: %s}}", w.Name)
	definition.AwaitReady()
	definition.Expect("status.warnings", "")

	tenant := w.NewTenant()
	for _, namespace := range []string{"shop", "blog"} {
		tenant.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace)
		source := tenant.Create("{apiVersion: pki.example.com/v1, kind: Certificate, metadata: {name: 1web, namespace: %s}, spec: {secretName: 1tls, hosts: [www]}}", namespace)
		copied := testbed.AwaitCopy(w.Service.Object("cert-manager.io/v1", "Certificate", "", ""), tenant, source)
		copied.Expect("spec.issuerRef.name", "tenants")
		own := `["www.` + tenant.Cluster + `.apps.example.com"]`
		copied.Expect("spec.dnsNames", own)
		source.Await("status.dnsNames", own)
		issued := newSecret(w.Service, copied.Namespace, copied.Get("spec.secretName"), "key-of-"+namespace)
		for _, name := range []string{copied.Namespace, copied.Name, issued.Name} {
			expectEqual(t, name+" starting with a letter", name[0] >= 'a', true)
		}
	}
	for _, namespace := range []string{"shop", "blog"} {
		awaitPassword(tenant.Secret(namespace, "1tls"), "key-of-"+namespace)
	}
	for _, wish := range []string{
		"hosts: [a], isCA: true", "hosts: [a], dnsNames: [bank.example.com]", "hosts: [a], commonName: admin", "hosts: [a], issuerRef: {name: root}",
		"hosts: [a], uris: ['spiffe://x']", "hosts: [a], usages: [client auth]", "hosts: ['*']", "hosts: [www.other]",
	} {
		_, err := tenant.TryCreate(testbed.Documents(t, "{apiVersion: pki.example.com/v1, kind: Certificate, metadata: {name: bad, namespace: shop}, spec: {secretName: s, "+wish+"}}")[0])
		expectEqual(t, "the refusal of "+wish, apierrors.IsBadRequest(err) || apierrors.IsInvalid(err), true)
	}
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

func TestExamplesInTheManualAreValid(t *testing.T) {
	w := newWorld(t)
	inWorld := strings.NewReplacer("db.example.com", w.Group)
	w.Service.InstallCRD(inWorld.Replace(testbed.ReadFile(t, "examples/database/crd.yaml")))
	w.Grant(w.Group, "databases")
	w.Grant("", "resourcequotas")
	w.Agent()

	examples := 0
	for _, page := range []string{"definition.md", "related.md", "guard-rails.md", "product.md", "changes.md"} {
		for _, block := range yamlBlock.FindAllStringSubmatch(testbed.ReadFile(t, filepath.Join("docs", page)), -1) {
			text := block[1]
			if !strings.HasPrefix(text, "apiVersion:") {
				if !strings.HasPrefix(text, "resource:") {
					text += "resource: {apiGroup: db.example.com, kind: Database}\n"
				}
				text = "apiVersion: syncagent.kcp.io/v1alpha1\nkind: PublishedResource\nspec:\n  " + strings.ReplaceAll(text, "\n", "\n  ")
			}
			examples++
			object := testbed.Documents(t, inWorld.Replace(text))[0]
			object.SetName(fmt.Sprint(w.Name, "-", examples))
			object.SetLabels(map[string]string{"world": w.Name})
			definition, err := w.Service.TryCreate(object)
			testbed.Must(t, err)
			definition.AwaitCondition("Published", "Published")
			definition.AwaitCondition("Valid", "Valid")
			definition.Delete()
		}
	}
	if examples < 8 {
		t.Errorf("only %d examples were found", examples)
	}
}
