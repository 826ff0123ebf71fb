// Command bench measures the agent on real servers. It reads the agent's memory from /proc, and so needs Linux.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const (
	workspaces     = 20
	manyWorkspaces = 200
	objects        = 2_000
	manyObjects    = 20_000

	pprofAddress = "127.0.0.1:30606"
)

func main() {
	only := flag.String("only", "", "regular expression for the parts to run after the first")
	profiles := flag.String("profiles", "", "directory for a CPU profile of each backlog; taking them costs a little")
	flag.Parse()
	testbed.ServerMemory = "10GiB" // With less, the parts with 20,000 objects mostly time kcp's garbage collector.
	os.Exit(testbed.RunScript(func(t testbed.T) {
		pattern, err := regexp.Compile(*only)
		testbed.Must(t, err)
		b := newBench(t, *profiles)
		b.backlog()
		for _, part := range []struct {
			name string
			run  func()
		}{
			{"updates", b.updates},
			{"leadership", b.leadership},
			{"secrets", b.unrelatedSecrets},
			{"related", b.related},
			{"set", b.manyRelated},
			{"shares", b.shares},
			{"definitions", b.definitions},
			{"objects", b.manyObjects},
			{"workspaces", b.manyWorkspaces},
			{"clusters", b.manyClusters},
		} {
			if pattern.MatchString(part.name) {
				part.run()
			}
		}
	}))
}

// report prints one row of a table. A missed goal is marked, and does not stop the run.
func report(what string, met bool, goal, format string, arguments ...any) {
	if !met {
		goal += " **missed**"
	}
	fmt.Printf("| %s | %s | %s |\n", what, fmt.Sprintf(format, arguments...), goal)
}
