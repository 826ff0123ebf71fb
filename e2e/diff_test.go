package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// diff runs the command on the definition with another spec, through a proxy that must see no write.
func (s *shop) diff(spec string, flags ...string) string {
	s.t.Helper()
	proxy := testbed.NewProxy(s.t, s.Service.Config)
	arguments, file := append([]string{"diff"}, flags...), ""
	if spec != "" {
		arguments = append(arguments, "-")
		file = fmt.Sprintf("{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s}, spec: {resource: {apiGroup: %s, kind: Widget}, %s}}", s.definition.Name, s.Group, spec)
	}
	output, code := syncvisor(s.t, file, s.withFlags(proxy.Config, arguments...)...)
	expectNone(s.t, "the writes of diff", proxy.Requests("WRITE"))
	return fmt.Sprintf("exit %d\n%s", code, output)
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestDiffForeseesAnEdit(t *testing.T) {
	const sizes = "size: {type: integer}, class: {type: string, enum: [any, old, new]}, key: {type: string}, login: {type: string}"
	kind := testbed.Kind{Name: "Widget", Spec: fields(sizes + ", note: {type: string}")}
	forEachTenancy(t, setup{kind: kind, grants: secrets, spec: []string{class("old"), bothWays}}, func(t *testing.T, s *shop) {
		db := s.orderWithSecrets(s.tenant, "db")
		_, large := s.order("large", "{size: 9, class: any, note: mine}")
		_, small := s.order("small", "{size: 2, class: any}")
		s.agent.AwaitSynced(3)
		s.refuseWidgets("object.spec.size > 5 && object.spec.class == 'new'", large, `{"spec":{"class":"new"}}`)
		rules := func(more ...string) string { return strings.Join(append(more, bothWays), ", ") }

		expectMatch(t, s.diff(rules(class("old"))), "^exit 0\n", "nothing would change")
		expectMatch(t, s.diff(rules(class("new"), "rollout: {interval: 1m}")), "^exit 1\n", "edited in spec.mutation.spec, spec.rollout", `Would change: 2\. Would be refused: 1\.`,
			`~ spec.class: "old" -> "new"\n(.*\n)*.*/small \(`+small.Namespace, `1 would be refused: .*not here\n.*/large`, "about 2m0s")
		expectMatch(t, s.diff(rules(class("other")), "--server-dry-runs=0"), `3 would be refused: .*Unsupported value: "other"`)
		expectMatch(t, s.diff(rules(`mutation: {spec: [{cel: {path: spec.class, expression: "self.spec.note == 'mine' ? 'old' : 'new'"}}]}`)), `2 would be refused: spec.mutation.spec\[0\]`)
		expectMatch(t, s.diff(rules(class("old"), `projection: {fields: {exclude: [spec.note]}, schema: {spec.tier: {type: string}, spec.size: {maximum: 5}}}`, "schemaUpdates: HoldBreaking")),
			`\+ spec.tier`, `- v1 spec.note is dropped`, "It is held", `~ spec.note: "mine" -> \(none\)`, `1 would not fit tenants' new schema: .*spec.size`)
		expectMatch(t, s.diff(rules(class("old"), "filter: {resource: {matchLabels: {a: b}}}")), "3 would leave the filter")
		expectMatch(t, s.diff(class("old")+", quotas: [{name: few, max: 2}]"), `entry "key", which 1 use, goes: its copies are deleted`, `would have 3 of the 2`)
		expectMatch(t, s.diff(rules("projection: {kind: Thing}")), "^exit 1\n", `cannot change while there are copies \(3\)`)

		next := save(t, s.CRD(testbed.Kind{Name: "Widget", Spec: fields(strings.Replace(sizes, "integer", "integer, minimum: 2", 1) + ", zone: {type: string, default: a}")}))
		expectMatch(t, s.diff("", "--crd", next), "^exit 1\n", `\+ spec.zone`, "spec.size has a tighter minimum", `1 would be refused: .*spec.size.*\n.*/db `,
			`~ spec.note: "mine" -> \(none\)\n +~ spec.zone: \(none\) -> "a"`)
		expectMatch(t, s.diff("", "--crd", save(t, s.CRD(kind))), "^exit 0\n")
		for _, faulty := range []string{s.diff("namming: {}"), s.diff(""), s.diff("", "--no-such-flag"), s.diff("", "missing.yaml")} {
			expectMatch(t, faulty, "^exit 2\n")
		}

		// What it has said comes true.
		found := gjson.Get(strings.TrimPrefix(s.diff(rules(class("new")), "-o", "json"), "exit 1\n"), "0.[changed,refused]").Raw
		s.edit("{%s}", class("new"))
		s.definition.Await("status.objects.[synced,failing]", found)
		db.copied.Await("spec.class", "new")
		small.Await("spec.class", "new")
	})
}

func TestDiffPrintsNoSecretValues(t *testing.T) {
	w := newWorld(t)
	w.Grant("", "secrets")
	const secret = `resource: {apiGroup: "", kind: Secret}, projection: {group: vault.example.com, kind: Credential}`
	s := &shop{World: w, t: t, definition: w.DefineAs("credential", secret), agent: w.Agent()}
	s.definition.AwaitReady()
	s.tenant = w.NewTenant()
	source := s.tenant.Create("{apiVersion: vault.example.com/v1, kind: Credential, metadata: {name: c, namespace: default}, data: {password: %s}}", encoded("hunter2"))
	testbed.AwaitCopy(w.Service.Secret("", ""), s.tenant, source)

	for _, value := range []string{encoded("swordfish"), "not base64: swordfish"} {
		output, code := s.try(fmt.Sprintf("{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s}, spec: {%s, mutation: {spec: [{regex: {path: data.password, replacement: %q}}]}}}",
			s.definition.Name, secret, value), "diff", "-")
		expectEqual(t, "the exit code", code, 1)
		expectMatch(t, output, `data.password: \(withheld\) -> \(withheld\)|1 would be refused`)
		expectAbsent(t, "the output", output, "hunter2", "swordfish", encoded("hunter2"), encoded("swordfish"))
	}
}
