package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// narrow has the tenant accept Secrets for some verbs and a selector. It reports false on a kcp that has neither.
func (s *shop) narrow(verbs, selector string) bool {
	s.t.Helper()
	binding := s.tenant.Object("apis.kcp.io/v1alpha2", "APIBinding", "", s.tenant.Binding.Name)
	if binding.Gone() == nil {
		return false
	}
	binding.Patch(`spec: {permissionClaims: [{resource: secrets, state: Accepted, verbs: [%s], selector: {%s}},
		{resource: events, %s}, {resource: namespaces, %[3]s}]}`, verbs, selector, `state: Accepted, verbs: ["*"], selector: {matchAll: true}`)
	return true
}

func TestClaimWithItsVerbsSpeltOut(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	narrows := s.narrow("get, list, watch, create, update, patch, delete", "matchAll: true")
	w := s.serve("db")
	w.source.Delete()
	w.awaitReleased()
	if !narrows {
		return
	}

	// Reading is enough to send a Secret, and not to get one.
	s.narrow("get, list, watch", "matchAll: true")
	s.whileDown(func() {})
	key := newSecret(s.tenant.Client, "default", "key", "x")
	source, copied := s.order("reader", "{key: key, login: login}")
	awaitPassword(s.Service.Secret(copied.Namespace, "key"), "x")
	key.Expect("metadata.finalizers", "")
	newSecret(s.Service, copied.Namespace, "login", "x")
	source.AwaitEvent(`accept the verb "*"`)
	s.definition.AwaitText("status.failures", "only for the verbs get, list, watch")
	s.narrow(`"*"`, "matchAll: true")
	s.agent.AwaitSynced(1)
}

func TestClaimNarrowedByASelector(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays}})
	narrows := s.narrow(`"*"`, "matchExpressions: [{key: share, operator: Exists}]")
	s.whileDown(func() {})
	key := newSecret(s.tenant.Client, "default", "key", "x", "labels: {share: 'yes'}")
	source, copied := s.order("db", "{key: key, login: login}")
	keyCopy := s.Service.Secret(copied.Namespace, "key")
	awaitPassword(keyCopy, "x")

	if narrows {
		key.Patch("{metadata: {labels: {share: null}}, stringData: {password: hidden}}")
		source.AwaitEvent("match the selector share")
	} else { // An original that goes without its finalizer is just as much out of sight.
		s.whileDown(func() {
			key.Patch(letGo)
			key.Delete()
		})
	}
	source.AwaitEvent("the provider keeps its last content")
	s.definition.Await("status.objects", `{"failing":1,"orphans":0,"synced":0}`)
	awaitPassword(keyCopy, "x")
	source.Patch("spec: {key: null}")
	keyCopy.AwaitGone()
	if !narrows {
		return
	}
	key.Expect("metadata.finalizers", "")

	newSecret(s.Service, copied.Namespace, "login", "x")
	source.AwaitEvent(`"login", the workspace's APIBinding accepts the permission claim on secrets only for objects that match`)
	s.definition.AwaitText("status.failures", "match the selector share")
}

func TestCorrectedIdentityReplacesTheClaim(t *testing.T) {
	w := newWorld(t)
	w.Install(testbed.Kind{Name: "Part"})
	entry := func(digit string) string {
		return fmt.Sprintf("related: [{identifier: part, origin: service, group: %s, version: v1, resource: parts, identityHash: %q, object: {template: {template: x}}}]",
			w.Group, strings.Repeat(digit, 64))
	}
	w.Install(testbed.Kind{Name: "Widget"})
	definition := w.Define("Widget", entry("1"))
	w.Agent()
	const hashes = `spec.permissionClaims.#(resource=="parts")#.identityHash`
	w.Export().Await(hashes, fmt.Sprintf("[%q]", strings.Repeat("1", 64)))
	definition.Patch("spec: {%s}", entry("2"))
	w.Export().Await(hashes, fmt.Sprintf("[%q]", strings.Repeat("2", 64)))
	definition.AwaitCondition("Published", "Published")
}
