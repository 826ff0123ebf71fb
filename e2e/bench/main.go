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

var (
	only     = flag.String("only", "", "regular expression for the parts to run")
	pairs    = flag.Int("pairs", 5, "how often a comparison is made")
	profiles = flag.String("profiles", "", "directory for the agent's profiles; taking them costs a little")
)

// Each part starts servers of its own.
var parts = []struct {
	name string
	run  func(t testbed.T)
}{
	{"backlog", compareBacklogs},
	{"orders", compareOrders},
	{"definitions", compareDefinitions},
	{"scale", compareScales},
	{"large", func(t testbed.T) { newBench(t).manyObjects() }},
	{"service", func(t testbed.T) { newBench(t).inService() }},
	{"related", func(t testbed.T) { newBench(t).related() }},
	{"shares", func(t testbed.T) { newBench(t).shares() }},
	{"workspaces", func(t testbed.T) { newBench(t).manyWorkspaces() }},
	{"clusters", manyPlainClusters},
}

func main() {
	flag.Parse()
	testbed.ServerMemory = "10GiB" // With less, the parts with 20,000 objects mostly time kcp's garbage collector.
	os.Exit(testbed.RunScript(func(t testbed.T) {
		pattern, err := regexp.Compile(*only)
		testbed.Must(t, err)
		fmt.Println("| | Measured |\n|---|---|")
		for _, part := range parts {
			if pattern.MatchString(part.name) {
				apart(t, part.run)
			}
		}
	}))
}

// apart ends what a function has started as soon as it returns.
func apart(t testbed.T, run func(t testbed.T)) {
	testbed.Must(t, testbed.Unless(testbed.RunScript(run) == 0, "the benchmark has failed"))
}

// report prints one row of a table.
func report(what, format string, arguments ...any) {
	fmt.Printf("| %s | %s |\n", what, fmt.Sprintf(format, arguments...))
}
