package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// folder returns a directory with some files, by their paths in it.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		testbed.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestRenderJudgesAnObjectAsTheServersDo(t *testing.T) {
	kind := testbed.Kind{Name: "Widget", Spec: `{type: object, x-kubernetes-validations: [{rule: "self.size <= 9", message: too big}], properties: {
		size: {type: integer, default: 3}, class: {type: string, default: slow}, tier: {type: string, enum: [a, b]},
		users: {type: array, items: {type: object, properties: {name: {type: string}, role: {type: string, default: reader}, quota: {type: integer, maximum: 5}}}}}}`}
	s := newShop(t, setup{kind: kind, spec: []string{"projection: {fields: {exclude: [spec.class]}}",
		`mutation: {spec: [{delete: {path: spec.users.role}}, {cel: {path: spec.users.quota, expression: self.spec.size}}]}`}})
	dir := folder(t, map[string]string{"definition": s.definition.Get("@this"), "crd": s.CRD(kind)})

	for spec, want := range map[string]string{
		"{}": "", "{users: [{name: a, role: admin}, {name: b}]}": "",
		"{size: 10}": "standard input:2: spec: Invalid value.*too big", "{tier: c}": "standard input:2: spec.tier: Unsupported value",
		"{size: '1'}": "spec.size: Invalid value.*integer", "{size: 6, users: [{}]}": `service cluster would refuse the copy: spec.users\[0\].quota`,
	} {
		order := "{apiVersion: " + s.Group + "/v1, kind: Widget, metadata: {generateName: w-, namespace: default},\n spec: " + spec + "}"
		output, code := syncvisor(t, order, "render", dir+"/definition", "--crd", dir+"/crd", "--object", "-", "-o", "json")
		source, refusal := s.tenant.TryCreate(testbed.Documents(t, order)[0])
		expectEqual(t, spec+": whether kcp refuses it", refusal != nil, want != "" && !strings.Contains(want, "service cluster"))
		expectEqual(t, spec+": whether render refuses it", code != 0, want != "")
		expectMatch(t, output, want)
		if want == "" {
			s.CopyOf(s.tenant, source).Expect("spec", gjson.Get(output, "spec|@ugly").Raw)
			expectAbsent(t, "the copy", output, "admin")
		}
	}
}

func TestRenderLeavesOutWhatKCPDoesNotServe(t *testing.T) {
	t.Parallel()
	crd := strings.Replace(testbed.ReadFile(t, "examples/database/crd.yaml"), "      served: true", "      served: true\n      selectableFields: [{jsonPath: .spec.storageClass}]", 1)
	expectMatch(t, crd, "selectableFields")
	output, code := syncvisor(t, crd, "render", exampleDefinition, "--crd", "-")
	expectEqual(t, "the exit code with "+output, code, 0)
	expectAbsent(t, "the rendered CRD", output, "selectableFields", "storageClass")
}

func TestCRDsAreFoundInAFolder(t *testing.T) {
	t.Parallel()
	crd := testbed.ReadFile(t, "examples/database/crd.yaml")
	for want, files := range map[string]map[string]string{
		`(?s)Skipping .*values.yaml.*valid: 1`: {"bases/db.YML": crd, "again.yaml": crd, "values.yaml": "replicas: 1", "README.md": "# CRDs", ".git/x.yaml": "["},
		"holds no CustomResourceDefinition":    {"README.md": crd},
		"both define Database.*differ":         {"1.0/db.yaml": crd, "2.0/db.yaml": strings.ReplaceAll(crd, "sizeGB", "size")},
	} {
		output, _ := syncvisor(t, "", "validate", exampleDefinition, "--crd", folder(t, files))
		expectMatch(t, output, want)
	}
}

func TestValidateGivesTheLineOfAMisspeltPath(t *testing.T) {
	t.Parallel()
	output, code := syncvisor(t, `apiVersion: syncagent.kcp.io/v1alpha1
kind: PublishedResource
metadata: {name: x}
spec:
  resource: {apiGroup: db.example.com, kind: Database}
  mutation:
    spec:
      - regex: {path: spec.storageKlass, replacement: standard}
      - template: {path: spec.sizeGB, template: "3"}
    status:
      - delete: {path: status.nod}
  related:
    - {identifier: a, origin: kcp, kind: Secret, object: {reference: {path: spec.secret}}}
`, "validate", "-", "--crd", exampleCRD)
	expectEqual(t, "the exit code", code, 0)
	expectMatch(t, output, ":8: warning: .*no field spec.storageKlass", ":9: warning: .*takes no string", ":11: warning: .*no field status.nod", ":13: warning: .*no field spec.secret")
}
