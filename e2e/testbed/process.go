package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
)

// Process is a program that the test bed has started. It can be started again once it has ended.
type Process struct {
	t           T
	binary      string
	arguments   []string
	environment []string
	logPath     string

	command *exec.Cmd
	exited  chan struct{}
}

// ServerMemory is the soft limit of each server that starts from now on.
var ServerMemory = "4GiB"

// serverEnvironment trades memory for the processor time that the servers would spend on garbage.
func serverEnvironment() []string { return []string{"GOGC=300", "GOMEMLIMIT=" + ServerMemory} }

// StartProgram runs a program against a server until the test ends.
func StartProgram(t T, server *rest.Config, binary string, arguments ...string) *Process {
	t.Helper()
	dir := TempDir(t)
	environment := []string{"KUBECONFIG=" + WriteKubeconfig(t, filepath.Join(dir, "kubeconfig"), server)}
	return startProcess(t, filepath.Join(dir, "log"), environment, binary, arguments...)
}

func startProcess(t T, logPath string, environment []string, binary string, arguments ...string) *Process {
	t.Helper()
	p := &Process{t: t, binary: binary, arguments: arguments, environment: environment, logPath: logPath}
	p.Start()
	t.Cleanup(p.Kill)
	return p
}

// Start runs the program.
func (p *Process) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Must(p.t, err)
	defer func() { _ = log.Close() }()

	command, exited := exec.Command(p.binary, p.arguments...), make(chan struct{})
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, processAttributes()
	command.Env = append(os.Environ(), p.environment...)
	Must(p.t, command.Start())
	go func() {
		defer close(exited)
		_ = command.Wait()
	}()
	p.command, p.exited = command, exited
}

// PID returns the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s does not exit", p.binary)
	}
	return p.command.ProcessState.ExitCode()
}

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	content, _ := os.ReadFile(p.logPath)
	return string(content)
}

func (p *Process) logTail(lines int) string {
	all := strings.Split(p.Log(), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// await is [Eventually], but stops as soon as the process has.
func (p *Process) await(check func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if p.Exited() {
			p.t.Fatalf("%s has exited:\n%s", p.binary, p.logTail(20))
		}
		return check()
	})
}

var takenPorts sync.Map

// freePort picks from below the kernel's ephemeral range, where no outgoing
// connection can take the port before its server has started.
func freePort() string {
	for {
		port := fmt.Sprint(10000 + rand.IntN(20000))
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
}
