package command

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
)

const progressInterval = 2 * time.Second

// A progress tells standard error of work that takes a while, also when it has stalled.
type progress struct {
	done atomic.Int64
	// stop returns once nothing more is printed.
	stop func()
}

// begin takes a total of zero for work that cannot be counted.
func begin(command *cobra.Command, work string, total int) *progress {
	ctx, cancel := context.WithCancel(command.Context())
	began, p := time.Now(), &progress{}
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for apiserver.Sleep(ctx, progressInterval) {
			if total > 0 {
				command.PrintErrf("%s: %d of %d\n", work, p.done.Load(), total)
			} else {
				command.PrintErrf("%s: %s so far\n", work, time.Since(began).Round(time.Second))
			}
		}
	})
	p.stop = func() {
		cancel()
		reporting.Wait()
	}
	return p
}

func (p *progress) advance() { p.done.Add(1) }
