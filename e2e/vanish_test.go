package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestSourceThatRacesTheFinalizerLeavesNoCopy(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{tenantSecret}})
	key := newSecret(s.tenant.Client, "default", "key", "x")

	// A server looks for finalizers before it calls its webhooks, so a slow one holds the race open.
	var (
		calls atomic.Int32
		slow  atomic.Bool
	)
	finish := make(chan struct{})
	s.webhook(s.Client, "Validating", "DELETE", func(*admissionv1.AdmissionResponse) {
		waits := slow.Load()
		if calls.Add(1); waits {
			select {
			case <-finish:
			case <-t.Context().Done():
			}
		}
	})
	testbed.Eventually(t, func() error {
		s.barrier()
		return testbed.Unless(calls.Swap(0) > 0, "the webhook is not in force")
	})
	slow.Store(true)

	finalizing := s.agent.KCP.Hold(http.MethodPatch, "widgets/quick")
	source := s.Order(s.tenant, "Widget", "quick", "spec: {secret: key}")
	deleted := make(chan error, 1)
	go func() { deleted <- source.TryDelete() }()
	testbed.Eventually(t, func() error { return testbed.Unless(calls.Load() > 0, "the deletion has not begun") })
	finalizing.Open()
	copied := s.CopyOf(s.tenant, source)
	key.Await("metadata.finalizers.0", finalizer)
	close(finish)
	testbed.Must(t, errors.Join(<-deleted, source.Gone()))

	copied.AwaitGone()
	s.Service.Secret(copied.Namespace, "key").AwaitGone()
	key.Await("metadata.finalizers", "")
}

func TestOnlyTheRaceIsProofOfADeletion(t *testing.T) {
	s := newShop(t, setup{})
	s.barrier()
	s.agent.KCP.EditLines(func(_ testbed.Request, line string) string {
		if strings.Contains(line, `"pretend"`) {
			return strings.Replace(line, `"MODIFIED"`, `"DELETED"`, 1)
		}
		return line
	})
	living, livingCopy := s.order("living", "{}")
	living.Patch("spec: {pretend: true}")
	s.definition.Await("status.objects.orphans", "1")
	s.barrier()
	livingCopy.UID()
}

func TestProviderForbidsOrphaning(t *testing.T) {
	const policy = "syncagent.kcp.io/deletion-propagation-policy"
	s := newShop(t, setup{spec: []string{"propagation: {annotations: {deny: [" + policy + "]}}"}})
	source, copied := s.order("db", "{}")
	source.Patch("metadata: {annotations: {%s: orphan}}", policy)
	source.Delete()
	copied.AwaitGone() // An orphaning deletion would wait for a garbage collector, and the test bed has none.
	source.AwaitEvent("Warning OrphaningForbidden")
}

func TestVanishedJobIsHeld(t *testing.T) {
	const recreate = "syncagent.kcp.io/recreate-copy"
	w := newWorld(t)
	agent := w.Agent()
	definition, tenant := publishBuiltIn(w, "batch", "Job", "synchronization: {enabled: true, missingCopy: Hold}")
	source := w.Order(tenant, "Job", "once", "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}")
	copied := testbed.AwaitCopy(w.Service.Object("batch/v1", "Job", "", ""), tenant, source)
	vanish := func() {
		t.Helper()
		copied.Delete()
		_ = copied.TryPatch("metadata: {finalizers: null}") // The garbage collector would take its own off.
		copied.AwaitGone()
	}
	source.AwaitText("metadata.annotations", "syncagent.kcp.io/placed")
	agent.Stop()
	vanish()
	agent.Restart()
	definition.Await("status.objects", `{"failing":0,"missing":1,"orphans":0,"synced":0}`)
	source.AwaitEvent("Warning CopyMissing")
	testbed.Must(t, copied.Gone())
	definition.Patch("spec: {projection: {plural: runs}}")
	definition.AwaitCondition("Valid", "CopiesExist")

	source.Patch("metadata: {annotations: {%s: 'true'}}", recreate)
	source.Await(testbed.Annotation(recreate), "")
	copied.SetStatus("{succeeded: 1}")
	source.Await("status.succeeded", "1")
	agent.AwaitMetric(0, "syncvisor_objects", "missing")
	vanish()
	agent.AwaitMetric(1, "syncvisor_objects", "missing")
	source.Expect("status.succeeded", "1")
	source.Delete()
	source.AwaitGone()
	expectEqual(t, "the runs", len(agent.Service.Requests(http.MethodPost, "/jobs")), 3) // The first finds no namespace.
}

func TestRecreationIsReported(t *testing.T) {
	const counter = "syncvisor_copies_recreated_total"
	s := newShop(t, setup{spec: []string{`naming: {name: "{{ .Object.spec.id }}"}`}})
	source, copied := s.order("db", "{id: a}")
	copied.Delete()
	source.AwaitEvent("Warning CopyRecreated")
	s.agent.AwaitMetric(1, counter)

	late := s.Order(s.tenant, "Widget", "late", "spec: {}")
	late.AwaitEvent("ReconcilingError")
	s.whileDown(func() {
		copied.Delete()
		late.Patch("spec: {id: b}")
	})
	s.agent.AwaitSynced(2)
	expectEqual(t, "the recreations since the restart", s.agent.Metric(counter), 1)
	expectAbsent(t, "the events of a first copy", late.Events(), "CopyRecreated")
}
