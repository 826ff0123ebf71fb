package testbed

import "syscall"

// processAttributes keeps a terminal's interrupt from reaching the servers
// before the cleanup does, and ends them if the test is killed.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
