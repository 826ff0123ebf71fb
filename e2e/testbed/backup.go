package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Backup copies the service cluster's etcd. Calling restore takes the servers back to that state.
func (s *Service) Backup() (restore func()) {
	s.t.Helper()
	putBack := s.etcd.backUp(filepath.Join(filepath.Dir(s.Admin.CAFile), "etcd"))
	return func() {
		s.t.Helper()
		s.Kill()
		putBack()
		s.Start()
		s.AwaitReady()
	}
}

// Backup is [Service.Backup] for a shard's own etcd.
func (k *KCP) Backup() (restore func()) {
	k.t.Helper()
	putBack := k.backUp(filepath.Join(k.home(), "etcd-server"))
	return func() {
		k.t.Helper()
		putBack()
		k.AwaitReady()
	}
}

// backUp copies a directory while the process stands still. putBack restarts the process on that copy.
func (p *Process) backUp(dir string) (putBack func()) {
	p.t.Helper()
	saved := filepath.Join(TempDir(p.t), "data")
	p.Signal(syscall.SIGSTOP)
	output, err := exec.CommandContext(p.t.Context(), "cp", "-Rp", dir, saved).CombinedOutput()
	p.Signal(syscall.SIGCONT)
	Must(p.t, Unless(err == nil, "copy %s: %v: %s", dir, err, output))
	return func() {
		p.t.Helper()
		p.Kill()
		Must(p.t, os.RemoveAll(dir))
		Must(p.t, os.Rename(saved, dir))
		p.Start()
	}
}
