package e2e_test

import (
	"fmt"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const syncedFeedback = "feedback: {condition: Synced}"

// withBackups adds the kind Backup, which names widgets, and waits until the tenant can have it.
func (s *shop) withBackups(more ...string) testbed.Object {
	s.t.Helper()
	s.Install(testbed.Kind{Name: "Backup"})
	backups := s.Define("Backup", append(more, syncedFeedback, fmt.Sprintf(
		"references: [{path: spec.of.name, definition: %s}, {path: spec.also.names, definition: %[1]s}, {path: status.taken.from, definition: %[1]s}]", s.definition.Name))...)
	backups.AwaitReady()
	if s.invitation != nil {
		s.tenant.Apply(s.invitation())
	}
	return backups
}

func TestReferenceWaitsForTheCopyAndFollowsIt(t *testing.T) {
	forEachTenancy(t, setup{}, func(t *testing.T, s *shop) {
		backups := s.withBackups()
		backup := s.Order(s.tenant, "Backup", "nightly", "spec: {of: {name: main}, also: [{names: [main, other]}, {}]}")
		backup.AwaitCondition("Synced", "ReferenceNotReady")
		backup.AwaitEvent(`spec.of.name names the Widget "main"`)
		backups.Await("status.objects.waiting", "1")
		main, mainCopy := s.order("main", "{}")
		backup.AwaitText(message("Synced"), `spec.also.names names the Widget "other"`)
		expectEqual(t, "the copies of a backup that waits", len(s.Copies("Backup").List("")), 0)
		_, otherCopy := s.order("other", "{}")

		copied := s.CopyOf(s.tenant, backup)
		copied.Expect("spec", fmt.Sprintf(`{"also":[{"names":[%q,%q]},{}],"of":{"name":%[1]q}}`, mainCopy.Name, otherCopy.Name))
		copied.SetStatus("{taken: [{from: %s}, {from: the-operators-own}]}", otherCopy.Name)
		backup.Await("status.taken.#.from", `["other","the-operators-own"]`)

		// The naming changes, and the copy that is named stays where it is.
		const moved = `{naming: {namespace: "new-{{ .ClusterName }}", name: "x-{{ .Object.metadata.name }}"}}`
		s.edit(moved)
		backups.AwaitText("status.warnings", "different namespaces")
		backups.Patch("spec: " + moved)
		backups.Await("status.warnings", "")
		backups.AwaitReady()
		second := s.CopyOf(s.tenant, s.Order(s.tenant, "Backup", "second", "spec: {of: {name: main}}"))
		expectEqual(t, "the second backup's place", second.Namespace+"/"+second.Name, mainCopy.Namespace+"/x-second")
		second.Expect("spec.of.name", mainCopy.Name)

		// What it names can go, and it still takes edits, also after a restart.
		main.Delete()
		main.AwaitGone()
		s.whileDown(func() { backup.Patch("spec: {keep: true}") })
		copied.Await("spec.keep", "true")
		copied.Expect("spec.of.name", mainCopy.Name)

		// A namesake has its copy in another namespace, where the operator would not look.
		s.order("main", "{}")
		backup.AwaitText(message("Synced"), "keeps apart")
		copied.Expect("spec.of.name", mainCopy.Name)
	})
}

func TestReferenceReachesOnlyItsTenantsOwn(t *testing.T) {
	shared := func(w *testbed.World) string {
		return fmt.Sprintf(`naming: {namespace: %s, name: "$remoteName"}`, w.Name)
	}
	w := newWorld(t)
	s := openShop(t, w, setup{spec: []string{shared(w)}})
	s.withBackups(shared(w))
	neighbour := s.NewTenant()
	s.CopyOf(neighbour, s.Order(neighbour, "Widget", "theirs", "spec: {}"))
	s.Service.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: providers, namespace: %s}}", s.Group, s.Name)
	mine, _ := s.order("mine", "{}")

	for name, of := range map[string]string{"a": "{name: theirs}", "b": "{name: providers}", "c": "{name: mine, namespace: " + s.Name + "}"} {
		s.Order(s.tenant, "Backup", name, "spec: {of: "+of+"}").AwaitCondition("Synced", "ReferenceNotReady")
	}
	s.Order(s.tenant, "Backup", "d", "spec: {of: {name: {x: y}}}").AwaitText(message("Synced"), "must be a name")
	expectEqual(t, "the number of copies", len(s.Copies("Backup").List("")), 0)

	backup := s.Order(s.tenant, "Backup", "e", "spec: {of: {name: mine, namespace: default}}")
	s.CopyOf(s.tenant, backup).Expect("spec.of", fmt.Sprintf(`{"name":"mine","namespace":%q}`, s.Name))
	mine.Delete()
	mine.AwaitGone()
	s.Order(neighbour, "Widget", "mine", "spec: {}")
	backup.AwaitCondition("Synced", "CopyFailing")
}
