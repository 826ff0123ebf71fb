package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const correctDrift = "synchronization: {enabled: true, drift: Correct}"

func TestOnlyWhatWasSentIsTouched(t *testing.T) {
	s := newShop(t, setup{})
	source := s.tenant.Create(`{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: default, labels: {a: x, b: x}, annotations: {note: x}},
		spec: {size: 1, tier: small, backup: {daily: true}, tuning: {cache: 1}, list: [1, 2]}}`, s.Group)
	copied := s.CopyOf(s.tenant, source)
	copied.Patch("{metadata: {labels: {operator: x}, annotations: {operator: x}}, spec: {node: n1, tier: edited, tuning: {threads: 4}}}")

	source.Patch("{metadata: {labels: {a: null}}, spec: {size: 2, list: [2]}}")
	copied.Await("[spec.size,spec.list,metadata.labels.a,metadata.labels.b,spec.tier]", `[2,[2],"x","edited"]`)
	s.whileDown(func() {
		source.Patch("{metadata: {labels: null, annotations: {note: null}}, spec: {backup: null, tuning: null, tier: large}}")
	})
	copied.Await("spec", `{"list":[2],"node":"n1","size":2,"tier":"large","tuning":{"threads":4}}`)
	copied.Expect("metadata.[labels.b,annotations.note,labels.operator,annotations.operator]", `["x","x"]`)
	source.Expect("metadata.labels", "")
}

func TestEditBetweenReadAndWriteIsNotLost(t *testing.T) {
	s := newShop(t, setup{})
	gate := s.agent.KCP.Hold(http.MethodPatch, "widgets")
	source := s.Order(s.tenant, "Widget", "db")
	gate.AwaitHeld()
	source.Patch("metadata: {finalizers: [example.com/tenant]}")
	gate.Open()
	source.Await("metadata.finalizers", `["example.com/tenant","`+finalizer+`"]`)
	s.CopyOf(s.tenant, source)
	expectEqual(t, "the events about a conflict", source.Events(), "")
	expectEqual(t, "the errors", s.agent.Metric("syncvisor_sync_errors_total"), 0)
}

func TestCopiesReturnAndFollowNewRules(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1}")
	copied.Delete()
	copied.Await("spec.size", "1")
	s.whileDown(copied.Delete)
	copied.Await("spec.size", "1")

	s.edit("{mutation: {spec: [{regex: {path: spec.class, replacement: fast}}]}}")
	copied.Await("spec.class", "fast")
	s.whileDown(func() { s.definition.Patch("spec: {mutation: null}") })
	copied.Await("spec", `{"size":1}`)
	source.Expect("metadata.generation", "1")

	// Whoever deletes it again and again is answered ever more slowly.
	testbed.Eventually(t, func() error {
		_ = copied.TryDelete()
		return testbed.Unless(strings.Contains(s.definition.Get("status.failures"), "keeps deleting"), "no fight is reported")
	})
	copied.Await("spec.size", "1")
}

func TestSettledObjectsCostNoRequest(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--resync-period=50ms"}, grants: []string{"secrets"}, spec: []string{credentials("")}})
	s.barrier()
	s.forgetRequests()
	source, copied := s.order("db", "{size: 1}")
	s.agent.AwaitSynced(1)
	expectEqual(t, "the requests for a new object", len(s.requests("", "widgets", "/namespaces/")), 2)
	s.forgetRequests()
	source.Patch("spec: {secret: password}")
	copied.Await("spec.secret", "password")
	expectEqual(t, "the requests for an update", len(s.requests("", "widgets", "/namespaces/")), 1)

	s.Service.Create("{apiVersion: v1, kind: Secret, metadata: {name: password, namespace: %s}, stringData: {key: value}}", copied.Namespace)
	copied.SetStatus("{phase: Ready}")
	source.AwaitText("@this", `"phase":"Ready"`, "related-resources")
	s.whileDown(s.forgetRequests)
	s.agent.AwaitSynced(1)
	s.barrier()
	expectNone(t, "requests for the source", s.requests("", "widgets/db"))
	expectNone(t, "requests for the copy", s.requests("", "widgets/"+copied.Name))
	expectNone(t, "requests for the Secret", s.requests("", "secrets/"))
}

// serveTLS returns the URL of a server on loopback, and its authority as a caBundle.
func serveTLS(t *testing.T, handler http.HandlerFunc) (url, authority string) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server.URL, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// webhook installs a Mutating or Validating webhook for some operations on widgets. It allows them all, after calling answer.
func (s *shop) webhook(in *testbed.Client, kind, operations string, answer func(*admissionv1.AdmissionResponse)) {
	url, authority := serveTLS(s.t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			answer(review.Response)
			_ = json.NewEncoder(w).Encode(review)
		}
	})
	in.Create(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s}, webhooks: [{name: w.%s,
		admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30, clientConfig: {url: %q, caBundle: %s},
		rules: [{apiGroups: [%[3]s], apiVersions: [v1], resources: [widgets], operations: [%[6]s]}]}]}`,
		kind, s.Name, s.Group, url, authority, operations)
}

// mutate installs a webhook that applies a JSON Patch to every write of a widget.
func (s *shop) mutate(patch string) {
	s.webhook(s.Service, "Mutating", "CREATE, UPDATE", func(response *admissionv1.AdmissionResponse) {
		response.Patch, response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
	})
}

func TestWritesSettleDespiteDefaultsPruningAndWebhooks(t *testing.T) {
	for _, drift := range []string{"Keep", "Correct"} {
		t.Run(drift, func(t *testing.T) {
			s := newShop(t, setup{
				kind: testbed.Kind{Spec: `{type: object, properties: {size: {type: integer}, tier: {type: string},
					disks: {type: array, items: {type: object, properties: {mode: {type: string, default: rw}}}}}}`},
				spec: []string{"synchronization: {enabled: true, drift: " + drift + "}",
					`mutation: {spec: [{cel: {path: spec.disks, expression: "[{}]"}}, {regex: {path: spec.unknown, replacement: x}}],
					status: [{regex: {path: status.extra, replacement: x}}]}`},
			})
			s.mutate(`[{"op":"add","path":"/spec/tier","value":"forced"}]`)
			source, copied := s.order("db", "{size: 1, tier: small}")
			testbed.Eventually(t, func() error { // The webhook takes a moment to come into force.
				copied.Patch("metadata: {labels: {poke: v%s}}", copied.Get("metadata.resourceVersion"))
				return copied.Has("spec.tier", "forced")
			})
			source.Patch("spec: {size: 2}")
			copied.Await("spec", `{"disks":[{"mode":"rw"}],"size":2,"tier":"forced"}`)

			copied.Patch("spec: {size: 9}")
			s.barrier()
			copied.Await("spec.size", map[string]string{"Keep": "9", "Correct": "2"}[drift])
			s.whileDown(s.forgetRequests)
			s.agent.AwaitSynced(1)
			expectNone(t, "writes", s.requests("WRITE", "widgets"))
		})
	}
}

func TestFightIsSlowedAndReported(t *testing.T) {
	s := newShop(t, setup{spec: []string{correctDrift}})
	source, copied := s.order("db", "{size: 1, tier: small}")
	s.forgetRequests()
	rounds := 0
	testbed.Eventually(t, func() error {
		rounds++
		copied.Patch("spec: {size: %d}", 100+rounds)
		return testbed.Unless(rounds > 30 && strings.Contains(s.definition.Get("status.failures"), "keeps changing spec.size"), "no fight is reported")
	})
	if writes := len(s.agent.Service.Requests("WRITE", "widgets")); writes > rounds*2/3 {
		t.Errorf("%d edits were answered with %d writes", rounds, writes)
	}
	source.AwaitEvent("another writer keeps changing spec.size")

	source.Patch("spec: {tier: large}")
	copied.Await("spec", `{"size":1,"tier":"large"}`)
}

func TestStaleCacheOrLostReplyMakesNoSecondCopy(t *testing.T) {
	s := newShop(t, setup{spec: []string{`naming: {name: "w-{{ .Object.spec.id | default .Object.metadata.name }}"}`}})
	s.barrier()
	stale := s.agent.Service.HoldEvents("widgets")
	lost := make(chan struct{}, 1)
	renamed := make(chan struct{})
	s.agent.Service.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is(http.MethodPost, "widgets") && len(lost) == 0 {
			lost <- struct{}{}
			defer func() { <-renamed }()
			testbed.LoseReply(r, forward)
		}
		forward.ServeHTTP(w, r)
	})

	source, copied := s.order("db", "{id: one}")
	source.Patch("spec: {id: two}")
	close(renamed)
	copied.Await("spec.id", "two")
	stale.Open()
	s.barrier()
	expectEqual(t, "the only copy", s.CopyOf(s.tenant, source).Name, "w-one")
}

func TestObjectPastTheRecordLimitIsRefused(t *testing.T) {
	s := newShop(t, setup{})
	source, copied := s.order("db", "{size: 1}")
	source.Patch("spec: {size: 2, many: {%s}}", testbed.Joined(12_000, "field%d: %[1]d"))
	source.AwaitEvent("more fields than a record")
	copied.Expect("spec", `{"size":1}`)
	source.Delete()
	source.AwaitGone()
}

func TestAllEvents(t *testing.T) {
	s := newShop(t, setup{flags: []string{"--object-events=all"}})
	source, copied := s.order("db", "{}")
	source.Patch("spec: {size: 1}")
	copied.SetStatus("{phase: Ready}")
	source.Await("status.phase", "Ready")
	copied.Await("spec.size", "1")
	source.Delete()
	for _, reason := range []string{"ObjectAccepted", "ObjectPlaced", "ObjectSynced", "ObjectStatusSynced", "ObjectCleanup", "ObjectDeleted"} {
		source.AwaitEvent("Normal " + reason)
	}
}
