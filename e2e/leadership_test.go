package e2e_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// The default timings leave a busy machine room to renew the lease.
var elected = []string{"--enable-leader-election", "--drain-timeout=80s"}

// pair is a shop whose agent leads, with a second process as its standby.
type pair struct {
	*shop

	standby *testbed.Agent
	lease   testbed.Object
}

func newPair(t *testing.T, setup setup) *pair {
	t.Helper()
	setup.flags = append(setup.flags, elected...)
	p := &pair{shop: newShop(t, setup)}
	p.barrier()
	p.lease = p.Service.Object("coordination.k8s.io/v1", "Lease", p.Name, "syncagent."+p.Name)
	p.standby = p.Agent(setup.flags...) // A standby is ready.
	p.standby.KCP.AwaitWatches(1, "widgets")
	p.standby.Service.AwaitWatches(1, "widgets")
	return p
}

func (p *pair) holder() string { return p.lease.Get("spec.holderIdentity") }

func (p *pair) awaitTakeover() {
	p.t.Helper()
	p.standby.AwaitMetric(1, "syncvisor_children", "running")
	p.agent, p.standby = p.standby, p.agent
}

func TestPlannedHandover(t *testing.T) {
	p := newPair(t, setup{spec: []string{plainNames}})
	p.definition.Patch(`spec: {naming: {name: "{{"}}`)
	p.definition.AwaitCondition("Valid", "InvalidSpec")
	leader := p.holder()

	gate := p.agent.Service.Hold(http.MethodPost, "widgets")
	inFlight := p.Order(p.tenant, "Widget", "in-flight")
	gate.AwaitHeld()
	p.agent.Signal(syscall.SIGTERM)
	p.agent.AwaitMetric(1, "syncvisor_children", "draining")
	renewed := p.lease.Get("spec.renewTime")
	testbed.Eventually(t, func() error {
		return testbed.Unless(p.lease.Get("spec.renewTime") != renewed, "the lease is not renewed")
	})
	expectEqual(t, "the holder during the drain", p.holder(), leader)
	expectNone(t, "the standby's writes", append(p.standby.KCP.Requests("WRITE"), p.standby.Service.Requests("WRITE")...))

	gate.Open()
	expectEqual(t, "the exit code", p.agent.Wait(), 0)
	if p.holder() == leader {
		t.Error("the lease was not released")
	}
	expectEqual(t, "the copy that was in flight", p.CopyOf(p.tenant, inFlight).Name, "in-flight")

	p.awaitTakeover()
	_, copied := p.order("later", "{}")
	expectEqual(t, "the name by the last valid rule", copied.Name, "later")
	expectEqual(t, "the new leader's watches on sources, which were warm", len(p.agent.KCP.Requests("WATCH", "widgets")), 1)
}

func TestPausedLeaderWritesNothingWhenItWakes(t *testing.T) {
	p := newPair(t, setup{})
	source, copied := p.order("db", "{size: 1}")
	p.definition.Await("status.objects.synced", "1")
	p.agent.Signal(syscall.SIGSTOP)
	p.awaitTakeover()
	sleeper := p.standby
	sleeper.KCP.Forget()
	sleeper.Service.Forget()

	// With the interim leader gone and the lease free, only the fence keeps the sleeper from this work.
	p.agent.Stop()
	source.Patch("spec: {size: 2}")
	p.Order(p.tenant, "Widget", "new")
	sleeper.Signal(syscall.SIGCONT)

	expectEqual(t, "the exit code", sleeper.Wait(), 1)
	expectNone(t, "the sleeper's writes", append(sleeper.KCP.Requests("WRITE"), sleeper.Service.Requests("WRITE")...))
	copied.Expect("spec.size", "1")
}

func TestLeaderCutOffFromItsLeaseStopsFirst(t *testing.T) {
	p := newPair(t, setup{})
	leader := p.holder()
	p.agent.Service.Refuse(http.StatusServiceUnavailable, "", "/leases")
	testbed.Eventually(t, func() error { return testbed.Unless(p.holder() != leader, "the lease has not changed hands") })
	if !p.agent.Exited() || !strings.Contains(p.agent.Log(), "leader election lost") {
		t.Error("the old leader outlived its lease")
	}
	p.awaitTakeover()
	p.barrier()
}

func TestLeaseDeletedIsLeftToItsHolder(t *testing.T) {
	p := newPair(t, setup{})
	leader := p.holder()
	p.standby.Service.Forget()
	p.standby.Service.AwaitRequests(2, http.MethodGet, "/leases")

	// The standby finds the Lease missing several times before the leader can make it anew.
	slow := p.agent.Service.Hold(http.MethodPost, "/leases")
	p.lease.Delete()
	p.standby.Service.Forget()
	p.standby.Service.AwaitRequests(3, "", "/leases")
	slow.Open()

	p.barrier()
	p.lease.Await("spec.holderIdentity", leader)
	expectNone(t, "the standby's attempts to make the Lease", p.standby.Service.Requests(http.MethodPost, "/leases"))
}

func TestLeaseDeletedAfterItsHolderDiedIsMadeAnew(t *testing.T) {
	p := newPair(t, setup{})
	p.agent.Kill()
	p.lease.Delete()
	p.awaitTakeover()
	p.barrier()
}

func TestLeaderThatSeesAnotherHolderStopsAtOnce(t *testing.T) {
	// Only the sight of the usurper can stop this leader within the test's patience.
	s := newShop(t, setup{flags: []string{"--enable-leader-election", "--leader-election-lease-duration=10m", "--leader-election-renew-deadline=4m"}})
	lease := s.Service.Object("coordination.k8s.io/v1", "Lease", s.Name, "syncagent."+s.Name)
	lease.Patch("spec: {holderIdentity: usurper}")

	expectEqual(t, "the exit code", s.agent.Wait(), 1)
	s.agent.AwaitLog("leader election lost")
	lease.Expect("spec.holderIdentity", "usurper")
}

func TestLeaderReleasesOnlyItsOwnLease(t *testing.T) {
	// The leader does not renew during the test, so it still believes in its lease when it stops.
	s := newShop(t, setup{flags: []string{
		"--enable-leader-election", "--leader-election-lease-duration=30m", "--leader-election-renew-deadline=10m", "--leader-election-retry-period=5m",
	}})
	lease := s.Service.Object("coordination.k8s.io/v1", "Lease", s.Name, "syncagent."+s.Name)
	lease.Patch("spec: {holderIdentity: successor}")
	s.agent.Signal(syscall.SIGTERM)
	s.agent.Wait()
	lease.Expect("spec.holderIdentity", "successor")
}

func TestNewLeaderWithStaleCachesDoesNoHarm(t *testing.T) {
	p := newPair(t, setup{spec: []string{`naming: {name: "old-$remoteName"}`}})
	reporting, reportingCopy := p.order("reporting", "{}")
	reportingCopy.SetStatus("{step: 1}")
	reporting.Await("status.step", "1")
	p.barrier()

	// The standby sees none of the old leader's last writes to the service cluster.
	stale := p.standby.Service.HoldEvents("widgets")
	reportingCopy.SetStatus("{step: 2}")
	reporting.Await("status.step", "2")
	source, _ := p.order("db", "{}")
	p.edit(`{naming: {name: "new-$remoteName"}}`)
	p.agent.Kill()
	p.awaitTakeover()

	p.agent.AwaitSynced(2)
	expectEqual(t, "the only copy", p.CopyOf(p.tenant, source).Name, "old-db")
	expectNone(t, "status writes", p.agent.KCP.Requests("WRITE", "/status"))
	stale.Open()
	p.barrier()
}

func TestNewLeaderRemembersSecretsThatItsCachesLack(t *testing.T) {
	p := newPair(t, setup{grants: secrets, spec: []string{bothWays}})
	p.orderWithSecrets(p.tenant, "warm")
	p.standby.KCP.AwaitWatches(1, "/secrets")
	p.standby.Service.AwaitWatches(1, "/secrets")
	p.standby.KCP.HoldEvents("/secrets")
	p.standby.Service.HoldEvents("/secrets")
	db := p.orderWithSecrets(p.tenant, "db")
	db.source.AwaitText("metadata.annotations", "db-login")

	p.agent.Stop()
	p.awaitTakeover()
	p.agent.AwaitSynced(2)
	expectMatch(t, db.source.Get("metadata.annotations"), "db-login")
	db.source.Delete()
	db.source.AwaitGone()
	testbed.Must(t, db.loginCopy.Gone())
	testbed.Must(t, db.keyCopy.Gone())
}
