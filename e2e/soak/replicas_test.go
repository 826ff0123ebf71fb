package soak_test

import (
	"slices"
	"syscall"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A short lease keeps the faults that outlast it quick.
var agentFlags = []string{
	"--enable-leader-election", "--leader-election-lease-duration=4s", "--leader-election-renew-deadline=1500ms",
	"--leader-election-retry-period=250ms", "--drain-timeout=1s",
}

// writers is how many requests a replica can have under way: for each of two definitions,
// one for each of the default --workers, one for its status and one for an event.
const writers = 2 * (8 + 2)

var replicaNames = []string{"one", "two"}

// revive does a kubelet's job.
func (s *soak) revive() {
	for _, replica := range s.replicas {
		if replica.Exited() {
			replica.Start()
		}
	}
}

// awaitRenewal returns the name of the next replica that writes the lease, and is not the one given.
func (s *soak) awaitRenewal(but string) (name string) {
	s.await("renewals of the lease", 1, func(e entry) bool {
		renews := e.Resource == "leases" && e.succeeded() && e.Replica != but
		if renews {
			name = e.Replica
		}
		return renews
	})
	return name
}

func (s *soak) leader() *testbed.Agent { return s.replicas[s.awaitRenewal("")] }

func (s *soak) standby() *testbed.Agent {
	standby := s.replicas[replicaNames[1-slices.Index(replicaNames, s.awaitRenewal(""))]]
	s.awaitHit("answers of the standby", func() bool {
		_, err := standby.Probe("/readyz")
		return err == nil
	})
	return standby
}

// busyLeader returns the name of a replica that has just written, so that a fault meets it at work.
func (s *soak) busyLeader() (name string) {
	s.await("writes", 1, func(e entry) bool {
		if e.syncs() {
			name = e.Replica
		}
		return e.syncs()
	})
	return name
}

func (s *soak) killLeader() { s.replicas[s.busyLeader()].Kill() }

func (s *soak) terminateLeader() {
	leader := s.leader()
	leader.Signal(syscall.SIGTERM)
	leader.Wait()
}

func (s *soak) pauseLeader() {
	name := s.busyLeader()
	s.replicas[name].Signal(syscall.SIGSTOP)
	s.await("writes of the next leader", 3, func(e entry) bool { return e.syncs() && e.Replica != name })
	s.history.note(entry{What: woke, Replica: name})
	s.replicas[name].Signal(syscall.SIGCONT)
}
