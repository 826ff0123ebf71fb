// Package testbed runs a real kcp, etcd and kube-apiserver on loopback, and the
// built agent against them with only its documented rights. The test suites,
// the benchmark and the demo all use it.
package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is far above what anything takes, so that a busy machine fails nothing.
const Patience = 90 * time.Second

// T is the part of testing.T that the test bed uses.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(cleanup func())
	Logf(format string, arguments ...any)
	Errorf(format string, arguments ...any)
	Fatalf(format string, arguments ...any)
	Failed() bool
}

// Must stops a test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until check returns nil, and otherwise fails with its last error.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || t.Context().Err() != nil {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
	}
}

// Unless returns an error unless a condition holds.
func Unless(holds bool, format string, arguments ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, arguments...)
}

// Path returns the absolute path of a file in the repository.
func Path(elements ...string) string {
	return filepath.Join(append([]string{root()}, elements...)...)
}

var root = sync.OnceValue(func() string {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(fmt.Errorf("find the repository: %w", err))
	}
	return filepath.Dir(strings.TrimSpace(string(module)))
})

// ReadFile returns a file of the repository.
func ReadFile(t T, path string) string {
	t.Helper()
	content, err := os.ReadFile(Path(path))
	Must(t, err)
	return string(content)
}

// Script is the [T] of a program that is not a test.
type Script struct {
	ctx context.Context

	mu       sync.Mutex
	cleanups []func()
	failed   bool
}

// RunScript runs main and then its cleanups, also after an interrupt, and returns an exit code.
func RunScript(main func(t T)) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	s := &Script{ctx: ctx}
	apart := func(step func()) { // Fatalf ends the goroutine that calls it.
		var done sync.WaitGroup
		done.Go(step)
		done.Wait()
	}
	apart(func() { main(s) })
	stop()
	for _, cleanup := range slices.Backward(s.cleanups) {
		apart(cleanup)
	}
	if s.Failed() {
		return 1
	}
	return 0
}

// Helper implements [T].
func (*Script) Helper() {}

// Context implements [T].
func (s *Script) Context() context.Context { return s.ctx }

// Cleanup implements [T].
func (s *Script) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Logf implements [T].
func (*Script) Logf(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", arguments...)
}

// Errorf implements [T].
func (s *Script) Errorf(format string, arguments ...any) {
	s.Logf(format, arguments...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// Fatalf implements [T].
func (s *Script) Fatalf(format string, arguments ...any) {
	s.Errorf(format, arguments...)
	runtime.Goexit()
}

// Failed implements [T].
func (s *Script) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}
