package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// commands times list, and diff for an edit that changes every copy.
func (b *bench) commands(kind string, count int) {
	dir, definition := testbed.TempDir(b.t), b.definition(kind)
	edit := fmt.Sprintf(`{apiVersion: syncagent.kcp.io/v1alpha1, kind: PublishedResource, metadata: {name: %s}, spec: {naming: {name: "$remoteName"},
		resource: {apiGroup: %s, kind: %s}, mutation: {spec: [{cel: {path: spec.field0, expression: "self.spec.field1 + 'y'"}}]}}}`, definition.Name, b.Group, kind)
	for _, run := range []struct {
		arguments []string
		counted   string
	}{{[]string{"list", definition.Name}, `#(state=="synced")#|#`}, {[]string{"diff", "-"}, "0.changed"}} {
		arguments := slices.Concat(run.arguments, []string{
			"-o", "json", "-n", b.Name, "--agent-name", b.Name,
			"--kubeconfig", testbed.WriteKubeconfig(b.t, filepath.Join(dir, "service"), b.Service.Config),
			"--kcp-kubeconfig", testbed.WriteKubeconfig(b.t, filepath.Join(dir, "kcp"), b.AgentConfig()), "--apiexportendpointslice-ref", testbed.ExportName,
		})
		var took, cpu series
		for range *pairs { // kcp's garbage collection can double the time of a list.
			command := exec.CommandContext(b.t.Context(), b.Bed.Binary, arguments...)
			var complaints strings.Builder
			command.Stdin, command.Stderr = strings.NewReader(edit), &complaints
			began := time.Now()
			output, _ := command.Output() // diff exits with 1.
			took.add(time.Since(began).Seconds())
			cpu.add((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
			found := gjson.GetBytes(output, run.counted).Int()
			testbed.Must(b.t, testbed.Unless(found == int64(count), "%s has found %d objects: %s", run.arguments[0], found, &complaints))
		}
		report(fmt.Sprintf("`syncvisor %s` with %d objects", run.arguments[0], count), "%s, with %s of its own CPU", took.summary(1, " s"), cpu.summary(1, " s"))
	}
}
