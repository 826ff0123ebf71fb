package e2e_test

import (
	"fmt"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestFeedbackConditionTellsTheTruth(t *testing.T) {
	forEachTenancy(t, setup{
		kind: testbed.Kind{
			NoSubresource: true, Status: "{type: object, required: [phase], properties: {phase: {type: string}}}",
			Spec: fields(`size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: volumes only grow}]}`),
		},
		spec: []string{syncedFeedback, "projection: {fields: {exclude: [spec.size]}, schema: {spec.gb: {type: integer}}}",
			"mutation: {spec: [{cel: {path: spec.size, expression: self.spec.gb}}]}"},
	}, func(t *testing.T, s *shop) {
		status := testbed.Condition("Synced", "status")
		source, copied := s.order("db", "{gb: 5}")
		source.AwaitCondition("Synced", "CopyUpToDate")
		source.Expect(status, "True")

		source.Patch("spec: {gb: 1}")
		source.AwaitCondition("Synced", "CopyRefused")
		source.Expect(status, "False")
		expectAbsent(t, "the condition", source.Get(message("Synced")), "only grow", copied.Name)
		copied.Patch("status: {phase: Running}")
		source.Await("status.phase", "Running")
		source.Expect(status, "False")

		s.edit("{feedback: {admissionMessages: true}}")
		source.AwaitText(message("Synced"), "volumes only grow", `"db" is invalid`)
		source.AwaitEvent("volumes only grow")

		source.Patch("spec: {gb: null}")
		source.AwaitCondition("Synced", "CopyFailing")
		copied.Patch(`metadata: {annotations: {syncagent.kcp.io/paused: "true"}}`)
		source.Patch("spec: {gb: 7}")
		source.AwaitCondition("Synced", "CopyPaused")
		copied.Patch("metadata: {annotations: {syncagent.kcp.io/paused: null}}")
		source.AwaitCondition("Synced", "CopyUpToDate")
		copied.Expect("spec.size", "7")

		version := source.Get("metadata.resourceVersion")
		s.whileDown(func() {})
		s.agent.AwaitSynced(1)
		source.Expect("metadata.resourceVersion", version)

		s.edit("{feedback: null}")
		source.Await("status", `{"phase":"Running"}`)
	})
}

func TestFeedbackConditionStandsBesideTheOperators(t *testing.T) {
	s := newShop(t, setup{spec: []string{syncedFeedback}, kind: testbed.Kind{Status: fields(`conditions: {type: array, maxItems: 2, items: {type: object,
		required: [type, lastProbeTime], properties: {type: {type: string, enum: [Ready, Synced]}, status: {type: string}, lastProbeTime: {type: string}}}}`)}})
	source, copied := s.order("db", "{}")
	copied.SetStatus(`{conditions: [{type: Synced, status: "False", lastProbeTime: now}, {type: Ready, status: "True", lastProbeTime: now}]}`)
	source.Await("status.conditions.#.[type,status]", `[["Synced","True"],["Ready","True"]]`)
}

func TestFeedbackRelaysEventsOnceAndUnderTheTenantsNames(t *testing.T) {
	forEachTenancy(t, setup{grants: []string{"events"}, spec: []string{"feedback: {events: {types: [Warning]}}"}}, func(t *testing.T, s *shop) {
		source, copied := s.order("db", "{}")
		post := func(typ, reason, uid string) {
			s.Service.Create(`{apiVersion: v1, kind: Event, metadata: {generateName: e-, namespace: %s}, type: %s, reason: %s, message: "pod %[1]s/%[4]s-1 is in trouble",
				involvedObject: {apiVersion: %[5]s/v1, kind: Widget, namespace: %[1]s, name: %[4]s, uid: %[6]s}}`, copied.Namespace, typ, reason, copied.Name, s.Group, uid)
		}
		post("Normal", "Routine", copied.UID())
		post("Warning", "OfANamesake", "other")
		post("Warning", "DiskFull", copied.UID())
		source.AwaitEvent(fmt.Sprintf("Warning DiskFull: pod %s/db-1 is in trouble", source.Namespace))

		s.whileDown(func() { post("Warning", "Meanwhile", copied.UID()) })
		source.AwaitEvent("Meanwhile")
		post("Warning", "Afterwards", copied.UID())
		source.AwaitEvent("Afterwards")
		expectAbsent(t, "the events", source.Events(), "Routine", "OfANamesake", copied.Name, copied.Namespace)
		for _, event := range s.tenant.Object("v1", "Event", source.Namespace, "").List("") {
			expectEqual(t, "the count of "+event.Get("reason").Str, event.Get("count").Int(), 1)
		}
	})
}
