package e2e_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// class gives every copy a class, as a provider's edit of the rules would.
func class(name string) string {
	return "mutation: {spec: [{regex: {path: spec.class, replacement: " + name + "}}]}"
}

func (s *shop) countNew() (count int) {
	for _, copied := range s.Copies("Widget").List("") {
		if copied.Get("spec.class").Str == "new" {
			count++
		}
	}
	return count
}

func (s *shop) awaitRollout(reason string, updated, pending int) {
	s.t.Helper()
	s.definition.AwaitCondition("RolledOut", reason)
	s.definition.Await("status.rollout.[updated,pending]", fmt.Sprintf("[%d,%d]", updated, pending))
}

// refuseWidgets has the service cluster refuse the widgets for which an expression holds, and returns the policy's binding.
func (s *shop) refuseWidgets(expression string, probe testbed.Object, patch string) testbed.Object {
	s.t.Helper()
	s.Service.Create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {validations: [{expression: "!(%s)", message: not here}],
		matchConstraints: {resourceRules: [{apiGroups: [%s], apiVersions: [v1], operations: [UPDATE], resources: [widgets]}]}}}`, s.Name, expression, s.Group)
	binding := s.Service.Create("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s}, spec: {policyName: %[1]s, validationActions: [Deny]}}", s.Name)
	testbed.Eventually(s.t, func() error {
		_, err := s.Service.Dynamic.Resource(probe.Resource).Namespace(probe.Namespace).
			Patch(s.t.Context(), probe.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return testbed.Unless(err != nil, "the policy is not in force")
	})
	return binding
}

func TestRolloutIsStagedAndSurvivesARestart(t *testing.T) {
	forEachTenancy(t, setup{spec: []string{class("old"), syncedFeedback}}, func(t *testing.T, s *shop) {
		canary := s.neighbour()
		canaryCopy := s.CopyOf(canary, s.Order(canary, "Widget", "canary", "spec: {class: any}"))
		var sources, copies []testbed.Object
		for i := range 5 {
			source, copied := s.order(fmt.Sprint("w", i), "{class: any}")
			sources, copies = append(sources, source), append(copies, copied)
		}

		s.edit("{%s, rollout: {halt: Now, firstTenants: [%s]}}", class("new"), nameOf(canary))
		s.awaitRollout("Halted", 0, 6)
		s.agent.AwaitMetric(6, "syncvisor_rollout_pending_objects")
		expectEqual(t, "the copies that have changed", s.countNew(), 0)
		expectMatch(t, s.cli("", "describe", copies[0].Namespace+"/"+copies[0].Name), `Behind in: +spec.class`)

		// Nothing of the tenants' waits.
		sources[0].Patch("spec: {size: 2}")
		sources[1].Patch("metadata: {labels: {team: a}}")
		copies[0].Await("spec", `{"class":"new","size":2}`)
		copies[1].Await("metadata.labels.team", "a")
		copies[2].SetStatus("{phase: Running}")
		sources[2].Await("status.phase", "Running")
		sources[2].AwaitCondition("Synced", "CopyUpToDate")
		s.barrier()
		s.awaitRollout("Halted", 2, 4)

		// A first tenant's refusal keeps the rules from the others.
		policy := s.refuseWidgets("object.metadata.namespace == '"+canaryCopy.Namespace+"' && object.spec.class == 'new'", canaryCopy, `{"spec":{"class":"new"}}`)
		s.edit("{rollout: {halt: null}}")
		s.awaitRollout("WaitingForFirstTenants", 2, 4)
		s.definition.AwaitText("status.failures", "not here")
		s.edit("{rollout: {halt: AfterFirst}}")
		policy.Delete()
		canaryCopy.Await("spec.class", "new")
		s.awaitRollout("Halted", 3, 3)

		s.whileDown(func() { s.definition.Patch("spec: {rollout: {halt: null, interval: 1h}}") })
		s.awaitRollout("RollingOut", 3, 3)
		s.barrier()
		expectEqual(t, "the copies that have changed", s.countNew(), 3)

		const interval = 700 * time.Millisecond
		began := time.Now()
		s.edit("{rollout: {interval: %s}}", interval)
		testbed.Eventually(t, func() error { return testbed.Unless(s.countNew() == 6, "some copies are behind") })
		expectEqual(t, "that each has waited its turn", time.Since(began) >= 3*interval, true) // A slow machine only helps.
		s.awaitRollout("RolledOut", 6, 0)

		s.edit("{rollout: null}")
		s.definition.Await("[status.rollout,"+testbed.Condition("RolledOut", "type")+"]", "[]")
	})
}

func TestRolloutTellsEditsFromRules(t *testing.T) {
	s := newShop(t, setup{kind: testbed.Kind{NoSubresource: true}, spec: []string{class("old"), "rollout: {halt: Now}"}})
	overridden, overriddenCopy := s.order("overridden", "{class: any}")
	busy, busyCopy := s.order("busy", "{class: any}")
	_, drifted := s.order("drifted", "{class: any, size: 1}")

	// Neither an edit that the rules undo, nor a status that counts as a generation, lets later rules pass.
	recorded := overriddenCopy.Get(testbed.Annotation(record))
	overridden.Patch("spec: {class: mine}")
	testbed.Eventually(t, func() error {
		return testbed.Unless(overriddenCopy.Get(testbed.Annotation(record)) != recorded, "the edit has not been noted")
	})
	busyCopy.Patch("status: {phase: Running}")
	busy.Await("status.phase", "Running")
	s.edit("{%s}", class("new"))
	s.awaitRollout("Halted", 0, 3)
	s.edit(`{mutation: {spec: [{cel: {path: spec.class, expression: "self.spec.size > 0 ? 'old' : ''"}}]}}`)
	s.awaitRollout("Halted", 1, 2) // A rule that fails leaves a copy behind too.
	s.edit("{%s}", class("old"))
	s.awaitRollout("RolledOut", 3, 0)

	// Switching to Correct is a change of rules. Once a copy has it, repairs do not wait.
	drifted.Patch("spec: {size: 9}")
	s.edit("{synchronization: {enabled: true, drift: Correct}}")
	s.awaitRollout("Halted", 2, 1)
	busyCopy.Patch("spec: {class: rogue}")
	busyCopy.Await("spec.class", "old")
	drifted.Expect("spec.size", "9")
	expectEqual(t, "the copies that have changed", s.countNew(), 0)
}
