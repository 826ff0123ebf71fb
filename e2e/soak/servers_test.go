package soak_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

type server interface {
	Kill()
	Start()
	AwaitReady()
	Backup() (restore func())
}

func (s *soak) restart(down server, meanwhile func()) {
	s.busyLeader()
	down.Kill()
	meanwhile()
	down.Start()
	down.AwaitReady()
}

// awaitOrder requires that a tenant is still served.
func (s *soak) awaitOrder(t tenant) {
	s.await("writes to the copies of "+t.name, 2, func(e entry) bool { return e.syncs() && e.Service && e.Tenant == t.name })
}

// restore takes a server back past some writes. It has the tenants that are given, or else is the service cluster.
func (s *soak) restore(back server, tenants ...tenant) {
	lost := entry{What: restored, Since: time.Now(), Service: len(tenants) == 0}
	putBack := back.Backup()
	lost.Ended = time.Now()
	s.await("writes to lose", 2*leastHits, func(e entry) bool {
		return e.syncs() && e.Service == lost.Service && (lost.Service || slices.ContainsFunc(tenants, func(t tenant) bool { return t.name == e.Tenant }))
	})
	back.Kill()
	if lost.Service {
		s.serviceRestores.Add(1)
		s.history.note(lost)
	}
	for _, t := range tenants {
		lost.Tenant = t.name
		s.history.note(lost)
	}
	putBack()
}

// unbind deletes a workspace's binding, and with it all of its sources, and binds again.
func (s *soak) unbind() {
	t := pick(s.random, s.tenants[:3])
	s.awaitHit("copies", func() bool {
		copies, _ := s.Copies(plainKind).Named(t.Cluster, "").TryList("")
		return len(copies) > 0
	})
	began := time.Now()
	defer func() { s.history.note(entry{What: asked, Tenant: t.name, Since: began, Ended: time.Now()}) }()
	testbed.Eventually(s.T, t.Binding.TryDelete)
	testbed.Eventually(s.T, func() error {
		s.revive()
		return t.Binding.Gone()
	})
	s.Bind(t.Tenant)
}

// changeSchema adds a field, and a short name that one workspace has in use. That keeps its binding on the old schema,
// by which its shard may then serve the other workspace's objects too.
func (s *soak) changeSchema() {
	change, lagging, other := s.addedFields.Load()+1, s.tenants[2], s.tenants[0]
	short, field := fmt.Sprint("w", change), addedField(change)
	rival := lagging.InstallCRD(strings.Replace(s.CRD(testbed.Kind{Name: "Wagon"}), "names: {", "names: {shortNames: ["+short+"], ", 1))
	s.crds[plainKind].JSONPatch(`[{op: add, path: /spec/names/shortNames, value: [%s]},
		{op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/%s, value: {type: boolean}}]`, short, field)
	s.addedFields.Store(change)
	s.awaitHit("lagging bindings", func() bool { return s.definitions[plainKind].Has("status.bindings.lagging", "1") == nil })
	s.await("copies with the new field", 1, func(e entry) bool {
		return e.syncs() && e.Service && e.Verb == http.MethodPatch && e.Tenant == other.name && e.Object.get("spec."+field).Exists()
	})
	s.terminateLeader()
	s.awaitOrder(other)
	rival.Delete()
	rival.AwaitGone()
	lagging.Binding.Patch("metadata: {annotations: {looked-at: %s}}", short) // Not every kcp notices by itself.
}
