package library_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func goCommand(t *testing.T, dir string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", arguments...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", arguments, err, output)
	}
	return string(output)
}

const library = "github.com/syncvisor/syncvisor"

// buildAsModule builds the program in a directory as a stranger would, and returns the binary.
func buildAsModule(t *testing.T, dir string) string {
	t.Helper()
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(testbed.ReadFile(t, "go.sum")), 0o600))
	goCommand(t, dir, "mod", "init", "example.com/program")
	goCommand(t, dir, "mod", "edit", "-require", library+"@v0.0.0", "-replace", library+"="+testbed.Path())
	goCommand(t, dir, "build", "-mod=mod", "-race", "-o", "program")
	return filepath.Join(dir, "program")
}

func TestManualsFirstProgramRuns(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	_, program, _ := strings.Cut(testbed.ReadFile(t, "supervisor/README.md"), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program), 0o600))
	process := testbed.StartProgram(t, r.proxy.Config, buildAsModule(t, dir))

	definition := r.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: watcher, namespace: %s}, data: {apiVersion: %s/v1, kind: Widget}}", r.name, r.group)
	r.add("Widget", "w")
	testbed.Eventually(t, func() error {
		return testbed.Unless(strings.Contains(process.Log(), `"exists":true`), "the log is %s", process.Log())
	})
	r.install("Gadget", "Namespaced")
	definition.Patch("data: {kind: Gadget}")
	r.proxy.AwaitWatches(1, "gadgets")
	r.proxy.AwaitWatches(0, "widgets")
	definition.Delete()
	r.proxy.AwaitWatches(0, "gadgets")
}

func TestMirrorIsAShortModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Must(t, os.CopyFS(dir, os.DirFS(testbed.Path("examples", "mirror"))))
	buildAsModule(t, dir)

	linked := goCommand(t, dir, "list", "-mod=mod", "-deps")
	expectText(t, "what is linked", linked, library+"/supervisor/controller")
	if strays := regexp.MustCompile(`(?m)^.*(kcp|cel-go|cel\.dev|/cel\b|sprig|syncvisor/(apis|syncer)).*$`).FindAllString(linked, -1); strays != nil {
		t.Errorf("the example links %v", strays)
	}
	if lines := strings.Count(testbed.ReadFile(t, "examples/mirror/main.go"), "\n"); lines >= 150 {
		t.Errorf("the example has %d lines", lines)
	}
}

func TestMirrorUnderLoadAndFailover(t *testing.T) {
	r := newRig(t)
	binary := filepath.Join(t.TempDir(), "mirror")
	goCommand(t, testbed.Path(), "build", "-race", "-o", binary, "./examples/mirror")
	r.InstallCRD(testbed.ReadFile(t, "examples/mirror/mirror.example.com_mirrors.yaml"))
	start := func() *testbed.Process {
		process := testbed.StartProgram(t, server.Admin, binary, "--namespace", r.name)
		t.Cleanup(func() {
			if log := process.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
				t.Errorf("the example raced or panicked:\n%s", log)
			}
		})
		return process
	}
	leader := start()
	sample := r.Create("%s", testbed.ReadFile(t, "examples/mirror/sample.yaml"))
	sample.AwaitReady()
	r.Object("v1", "ConfigMap", "team-a", "settings").Await("data.colour", "green")
	standby := start()

	const count = 30
	widgets := r.Object(r.group+"/v1", "Widget", r.name, "")
	foreign := r.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: w0, namespace: team-b}, spec: {round: theirs}}", r.group)
	mirror := r.Create("{apiVersion: mirror.example.com/v1, kind: Mirror, metadata: {name: widgets}, spec: {apiVersion: %s/v1, kind: Widget, label: shared, from: %s, to: [team-a]}}", r.group, r.name)
	for i := range count {
		r.add("Widget", fmt.Sprint("w", i)).Patch("metadata: {labels: {shared: x}}")
	}
	r.add("Widget", "private")
	mirror.AwaitReady()

	for round := range 10 {
		var load sync.WaitGroup
		for i := range count - round {
			load.Go(func() {
				if err := widgets.Named(r.name, fmt.Sprint("w", i)).TryPatch(fmt.Sprintf("spec: {round: %d}", round)); err != nil {
					t.Error(err)
				}
			})
		}
		mirror.Patch("spec: {to: %s}", []string{"[team-a]", "[team-b]", "[team-a, team-b]"}[round%3])
		if round == 6 {
			leader.Kill()
		} else if round < 6 {
			mirror.AwaitReady()
		}
		load.Wait()
		widgets.Named(r.name, fmt.Sprint("w", count-1-round)).Delete()
	}
	mirror.Patch("spec: {to: [team-b]}")
	mirror.AwaitReady()
	awaitCopies := func(want int) {
		t.Helper()
		testbed.Eventually(t, func() error {
			copies := widgets.Named("", "").List("mirror.example.com/made-by")
			for _, copied := range copies {
				if copied.Get("metadata.namespace").Str != "team-b" || copied.Get("spec.round").Int() != 9 {
					return fmt.Errorf("a copy is %s", copied)
				}
			}
			return testbed.Unless(len(copies) == want, "%d copies, want %d", len(copies), want)
		})
	}
	awaitCopies(count - 10 - 1) // Ten are deleted, and one has something in its way.

	mirror.Patch(`spec: {label: "not a selector"}`)
	mirror.AwaitCondition("Ready", "Invalid")
	widgets.Named(r.name, "w1").Patch("metadata: {labels: null}")
	awaitCopies(count - 10 - 2) // The last valid revision works on.
	mirror.Patch("spec: {suspend: true}")
	mirror.AwaitCondition("Ready", "Suspended")

	mirror.Delete()
	mirror.AwaitGone()
	awaitCopies(0)
	foreign.Expect("spec.round", "theirs")
	expectEqual(t, "the number of originals", len(widgets.List("")), count-10+1)
	standby.Signal(syscall.SIGTERM)
	expectEqual(t, "the exit code", standby.Wait(), 0)
}
