package e2e_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// abandon leaves a source's copy an orphan.
func (s *shop) abandon(sources ...testbed.Object) {
	s.t.Helper()
	s.whileDown(func() {
		for _, source := range sources {
			source.Patch("metadata: {finalizers: null}")
			source.Delete()
		}
	})
}

func TestListSaysWhoHasWhat(t *testing.T) {
	spec := []string{`naming: {name: "w-{{ .Object.spec.id }}"}`, `quotas: [{name: storage, max: 10Gi, amount: "self.spec.size"}]`}
	forEachTenancy(t, setup{spec: spec}, func(t *testing.T, s *shop) {
		other := s.neighbour()
		s.CopyOf(other, s.Order(other, "Widget", "theirs", "spec: {id: t, size: 1Gi}"))
		_, fine := s.order("fine", "{id: a, size: 2Gi}")
		_, paused := s.order("paused", "{id: b, size: 3Gi}")
		paused.Patch(`metadata: {annotations: {syncagent.kcp.io/paused: "true"}}`)
		left, _ := s.order("left", "{id: c, size: 1Gi}")
		s.abandon(left)
		s.Order(s.tenant, "Widget", "greedy", "spec: {id: d, size: 9Gi}")
		for i := range 11 { // That is more than a status names.
			s.Order(s.tenant, "Widget", fmt.Sprint("broken-", i), "spec: {size: 1Gi}")
		}
		s.definition.Await("status.objects.[synced,failing,waiting]", "[2,11,1]")

		home := homeOf(s.tenant)
		expectMatch(t, s.cli("", "list"), `^TENANT .*SOURCE +COPY +DEFINITION +STATE +AGE +QUOTA USE\n`,
			s.tenant.Cluster+` .*`+home+`/fine +`+fine.Namespace+`/w-a +`+s.definition.Name+` +synced +\d\w+ +storage=2Gi \(6Gi of 10Gi\)`,
			`/paused .* paused `, `/left .* orphaned `, `/greedy +- .* waiting `, other.Cluster+` .*/theirs .* synced .*\(1Gi of 10Gi\)`)
		sources := func(flags ...string) string {
			return gjson.Get(s.cli("", append([]string{"list", "-o", "json"}, flags...)...), "#.source|@ugly").Raw
		}
		expectEqual(t, "the failing ones", gjson.Get(sources("--state=failing"), "#").Int(), 11)
		expectEqual(t, "one tenant's", sources("--tenant", nameOf(other), "--definition", s.definition.Name), fmt.Sprintf(`["%s/theirs"]`, homeOf(other)))
		expectEqual(t, "two states", sources("--state", "orphaned,paused", s.definition.Name), fmt.Sprintf(`["%s/left","%[1]s/paused"]`, home))
		expectMatch(t, s.cli("", "list", "-o", "yaml", "--state", "waiting"), "cause: the quota")
		table, err := csv.NewReader(strings.NewReader(s.cli("", "list", "-o", "csv", "--state", "waiting"))).ReadAll()
		testbed.Must(t, err)
		expectEqual(t, "the CSV", strings.Join(table[1][2:6], ","), home+"/greedy,,"+s.definition.Name+",waiting")

		for flag, cause := range map[string]string{"--state=fine": "none of synced", "--definition=other": "no PublishedResource other", "--tenant=nosuchtenant1234": "neither"} {
			output, code := s.try("", "list", flag)
			expectMatch(t, fmt.Sprint(code, " ", output), "^1 .*"+cause)
		}
	})
}

func TestDescribeShowsTheChain(t *testing.T) {
	forEachTenancy(t, setup{grants: secrets, spec: []string{bothWays}}, func(t *testing.T, s *shop) {
		db := s.orderWithSecrets(s.tenant, "db")
		db.copied.SetStatus(`{conditions: [{type: Ready, status: "False", reason: Resizing, message: "wait\e[2J"}]}`)
		s.Service.Create(`{apiVersion: v1, kind: Event, metadata: {name: e, namespace: %s}, involvedObject: {kind: Widget, namespace: %[1]s, name: %s, uid: %s}, type: Warning, reason: DiskFull, message: no room}`,
			db.copied.Namespace, db.copied.Name, db.copied.UID())
		s.refuseWidgets("object.spec.size > 5", db.copied, `{"spec":{"size":9}}`)
		db.source.Patch("spec: {size: 9}")
		db.source.AwaitEvent("does not sync")
		s.definition.AwaitText("status.failures", "not here")

		source := db.source.Namespace + "/db"
		for _, name := range []string{nameOf(s.tenant) + "/" + source, s.tenant.Cluster + "|" + source, db.copied.Namespace + "/" + db.copied.Name} {
			var output string
			testbed.Eventually(t, func() error { // kcp 0.26 keeps adding and removing the label by which an event is claimed.
				output = s.cli("", "describe", name)
				return testbed.Unless(strings.Contains(output, "ReconcilingError"), "there is no event:\n%s", output)
			})
			expectMatch(t, output, `State: +failing`, `Cause: .*not here`, `Behind in: +spec.size`, `Source: +Widget `+source, `Copy: +Widget `+db.copied.Namespace,
				`Ready=False Resizing`, `key +secrets +tenant +\S+/db-key +\S+/db-key +both exist`, `login +secrets +service`,
				`source +Warning +ReconcilingError`, `copy +Warning +DiskFull +no room`)
			expectAbsent(t, "the description", output, "hunter2", encoded("hunter2"), "\x1b", "Not read")
		}
		expectEqual(t, "the JSON", gjson.Get(s.cli("", "describe", s.definition.Name, nameOf(s.tenant)+"/"+source, "-o", "json"), "0.[state,related.#]").Raw, `["failing",2]`)
		output, code := s.try("", "describe", nameOf(s.tenant)+"/"+db.source.Namespace+"/nothing")
		expectMatch(t, fmt.Sprint(code, " ", output), "^1 .*there is no source or copy")

		s.abandon(db.source)
		expectMatch(t, s.cli("", "describe", nameOf(s.tenant)+"/"+source), `State: +orphaned`, `Source: +\S+ \(none\)`)
	})
}
