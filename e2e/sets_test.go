package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const inBag = "labels: {bag: 'yes'}"

// bag is an entry that selects Secrets by the label of inBag.
func bag(fields, rewrite string) string {
	return fmt.Sprintf("related: [{identifier: bag, kind: Secret, %s, object: {selector: {matchLabels: {bag: 'yes'}, rewrite: {template: {template: '%s'}}}}}]", fields, rewrite)
}

func fillBag(t *testing.T, client *testbed.Client, namespace string, from, to int) {
	t.Helper()
	testbed.InParallel(t, 8, to-from, func(i int) error {
		newSecret(client, namespace, fmt.Sprintf("s%03d", from+i), "x", inBag)
		return nil
	})
}

func awaitCount(t *testing.T, collection testbed.Object, path string, want int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		got := 0
		for _, item := range collection.List("") {
			if item.Get(path).Exists() {
				got++
			}
		}
		return testbed.Unless(got == want, "%d of %s have %s, want %d", got, collection, path, want)
	})
}

func TestManyObjectsFromTheProvider(t *testing.T) {
	const many = 230
	s := newShop(t, setup{grants: secrets, spec: []string{bag("origin: service, cleanupPolicy: MatchOrigin", "k-{{ .Value }}")}})
	source, copied := s.order("db", "{}")
	originals, delivered := s.Service.Secret(copied.Namespace, ""), s.tenant.Secret("default", "")
	fillBag(t, s.Service, copied.Namespace, 0, 3)
	source.AwaitText(announcement("bag.2"), "k-s002")
	uid := s.tenant.Secret("default", "k-s000").UID()

	fillBag(t, s.Service, copied.Namespace, 3, many)
	awaitCount(t, delivered, testbed.Annotation(record), many)
	source.AwaitText(announcement("bag.199"), "k-s199")
	source.Expect(announcement("bag.200"), "")
	copied.Await(testbed.Annotation(record)+"|@fromstr|[uses,sets.#]", "[1]")
	expectEqual(t, "the UID of an early copy", s.tenant.Secret("default", "k-s000").UID(), uid)

	s.agent.AwaitSynced(1)
	s.forgetRequests()
	s.whileDown(func() { originals.Named(copied.Namespace, "s229").Delete() })
	s.tenant.Secret("default", "k-s229").AwaitGone()
	s.agent.AwaitSynced(1)
	expectNone(t, "reads of single Secrets after a restart", s.requests(http.MethodGet, "secrets/"))

	s.forgetRequests()
	originals.Named(copied.Namespace, "s210").Patch("stringData: {password: rotated}")
	awaitPassword(s.tenant.Secret("default", "k-s210"), "rotated")
	expectEqual(t, "the writes for one change", len(s.requests("WRITE", "secrets")), 1)
	expectNone(t, "requests for primaries", s.requests("", "widgets"))

	s.tenant.Secret("default", "k-s211").Delete()
	awaitPassword(s.tenant.Secret("default", "k-s211"), "x")
	originals.Named(copied.Namespace, "s000").Patch("metadata: {labels: null}")
	s.tenant.Secret("default", "k-s000").AwaitGone()
	source.AwaitText(announcement("bag.0"), "k-s001")

	source.Delete()
	source.AwaitGone()
	awaitCount(t, delivered, testbed.Annotation(record), 0)
}

func TestManyObjectsFromATenant(t *testing.T) {
	const many = 40
	s := newShop(t, setup{grants: secrets, spec: []string{bag("origin: kcp", "k-{{ .Value }}")}})
	fillBag(t, s.tenant.Client, "default", 0, many)
	first, _ := s.order("first", "{}")
	second, secondCopy := s.order("second", "{}")
	originals, copies := s.tenant.Secret("default", ""), s.Service.Secret(s.tenant.Cluster, "")
	awaitCount(t, copies, "data", many)
	awaitCount(t, originals, "metadata.finalizers", many)
	s.agent.AwaitSynced(2)

	s.tenant.Secret("default", "s000").Delete()
	s.whileDown(func() { s.tenant.Secret("default", "s001").Patch("metadata: {labels: null}") })
	s.tenant.Secret("default", "s000").AwaitGone()
	awaitCount(t, copies, "data", many-2)
	awaitCount(t, originals, "metadata.finalizers", many-2)
	s.agent.AwaitSynced(2)

	// One member that fails holds up no other.
	blocker := newSecret(s.Service, s.tenant.Cluster, "k-new", "providers")
	newSecret(s.tenant.Client, "default", "new", "x", inBag)
	first.AwaitEvent("is taken")
	s.tenant.Secret("default", "new").Await("metadata.finalizers", "")
	s.tenant.Secret("default", "s002").Patch("stringData: {password: rotated}")
	awaitPassword(copies.Named(s.tenant.Cluster, "k-s002"), "rotated")
	blocker.Delete()
	s.tenant.Secret("default", "new").AwaitText("metadata.finalizers", finalizer)
	s.agent.AwaitSynced(2)

	first.Delete()
	first.AwaitGone()
	secondCopy.Patch(holdUp)
	second.Delete()
	secondCopy.AwaitText("metadata", "deletionTimestamp")
	expectEqual(t, "the copies during the teardown", len(copies.List("")), many-1)
	secondCopy.Patch(letGo)
	second.AwaitGone()
	expectEqual(t, "the copies that are left", len(copies.List("")), 0)
	awaitCount(t, originals, "metadata.finalizers", 0)
}

func TestMemberWithNoNameIsCountedAndKeepsItsCopy(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bag("origin: service, cleanupPolicy: MatchOrigin", "{{ .Value }}-{{ len .RelatedObject.data }}")}})
	_, copied := s.order("db", "{}")
	fillBag(t, s.Service, copied.Namespace, 0, 25)
	awaitCount(t, s.tenant.Secret("default", ""), "data", 25)
	s.whileDown(func() { s.Service.Secret(copied.Namespace, "s000").Patch("data: null") })
	s.definition.Await("status.objects.failing", "1")
	awaitPassword(s.tenant.Secret("default", "s000-1"), "x")
}

func TestSecretBodiesAreReadOnlyWhenTheyChange(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bag("origin: kcp", `{{ if eq .RelatedObject.type "Opaque" }}k-{{ .Value }}{{ end }}`)}})
	source, copied := s.order("db", "{}")
	s.order("other", "{}")
	for from, to := range []int{0: 5, 5: 30} { // First as a list, and then as a set.
		if to == 0 {
			continue
		}
		fillBag(t, s.tenant.Client, "default", from, to)
		awaitCount(t, s.Service.Secret(copied.Namespace, ""), "data", to)
		testbed.Eventually(t, func() error { // Until the last finalizer has been seen.
			s.forgetRequests()
			s.whileDown(func() {})
			s.agent.AwaitSynced(2)
			return testbed.Unless(len(s.requests("WRITE", "secrets")) == 0, "it still writes")
		})
		source.Patch("spec: {size: %d}", to)
		copied.Await("spec.size", fmt.Sprint(to))
		s.barrier()
		expectNone(t, "reads of single Secrets", s.requests(http.MethodGet, "secrets/s0"))
	}
}

func TestRollbackCoversTheMembersOfASet(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bag("origin: kcp", "{{ .Value }}")}})
	fillBag(t, s.tenant.Client, "default", 0, 25)
	_, copied := s.order("db", "{}")
	awaitCount(t, s.Service.Secret(copied.Namespace, ""), "data", 25)
	s.agent.Stop()
	s.cli("", "migrate", "--rollback")
	state := s.Service.Secret(s.Name, stateName(s.tenant.Cluster, s.Group+"/v1", "Widget", "db"))
	state.Expect("data|@keys|#", "26")

	s.agent.Restart()
	s.agent.AwaitSynced(1)
	s.cli("", "migrate", "--prune-state")
	testbed.Must(t, state.Gone())
}

// A hiddenSet is one whose copies the standby has not seen.
type hiddenSet struct {
	*pair

	source, copied    testbed.Object
	originals, copies testbed.Object
	stale             *testbed.Gate
}

const hiddenMembers = 25

func newHiddenSet(t *testing.T, fields string) hiddenSet {
	t.Helper()
	h := hiddenSet{pair: newPair(t, setup{grants: secrets, spec: []string{bag(fields, "{{ .Value }}")}})}
	h.source, h.copied = h.order("db", "{}")
	from, blind := h.Service, h.standby.KCP
	h.originals, h.copies = h.Service.Secret(h.copied.Namespace, ""), h.tenant.Secret("default", "")
	if fields == "origin: kcp" {
		from, blind, h.originals, h.copies = h.tenant.Client, h.standby.Service, h.copies, h.originals
	}
	blind.AwaitWatches(1, "/secrets")
	h.stale = blind.HoldEvents("/secrets")
	fillBag(t, from, h.originals.Namespace, 0, hiddenMembers)
	awaitCount(t, h.copies, testbed.Annotation(record), hiddenMembers)
	h.copied.Await(testbed.Annotation(record)+"|@fromstr|[uses,sets.#]", "[1]")
	return h
}

// takeOverAfter does something while no agent leads.
func (h hiddenSet) takeOverAfter(act func()) {
	h.t.Helper()
	election := h.standby.Service.Hold(http.MethodPut, "/leases")
	h.agent.Stop()
	act()
	election.Open()
	h.awaitTakeover()
}

// awaitRelease lets the watch go on once the release has begun. A long one needs it to show what is done.
func (h hiddenSet) awaitRelease() {
	h.t.Helper()
	h.agent.KCP.AwaitRequests(1, http.MethodDelete, "/secrets")
	h.stale.Open()
	h.source.AwaitGone()
	awaitCount(h.t, h.copies, testbed.Annotation(record), 0)
}

func TestNewLeaderReleasesASetThatItsCachesLack(t *testing.T) {
	h := newHiddenSet(t, "origin: service, cleanupPolicy: MatchOrigin")
	h.takeOverAfter(func() {
		h.source.Delete()
		h.source.AwaitText("metadata", "deletionTimestamp")
	})
	h.awaitRelease()
}

func TestNewLeaderWithdrawsAMemberThatItsCachesLack(t *testing.T) {
	h := newHiddenSet(t, "origin: kcp")
	revoked := h.originals.Named(h.originals.Namespace, "s007")
	h.takeOverAfter(revoked.Delete)
	revoked.AwaitGone()
	testbed.Must(t, h.copies.Named(h.copies.Namespace, revoked.Name).Gone())
	awaitCount(t, h.copies, testbed.Annotation(record), hiddenMembers-1)
}

func TestNewLeaderKeepsTheHoldsOfASetThatItsCachesLack(t *testing.T) {
	h := newHiddenSet(t, "origin: kcp")
	h.edit("{filter: {resource: {matchLabels: {wanted: 'yes'}}}}") // Only the sweep then looks at the set.
	h.takeOverAfter(func() {})
	h.agent.Service.AwaitRequests(1, "", "/namespaces/"+h.copies.Namespace+"/secrets?limit=")
	h.agent.Stop() // It finishes the sweep.
	expectNone(t, "writes to the originals", h.agent.KCP.Requests("WRITE", "/secrets"))
}

func TestNewLeaderRemembersAFormerSetThatItsCachesLack(t *testing.T) {
	const policy = "origin: service, cleanupPolicy: OnPrimaryDeletion"
	h := newHiddenSet(t, policy)
	h.edit("{%s}", strings.Replace(bag(policy, "{{ .Value }}"), "'yes'", "'no'", 1))
	h.copied.AwaitText(testbed.Annotation(record), "Dormant")
	h.takeOverAfter(func() {})
	h.agent.AwaitSynced(1)
	expectMatch(t, h.copied.Get(testbed.Annotation(record)), "Dormant")
	h.source.Delete()
	h.awaitRelease()
}
