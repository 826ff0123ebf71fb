package testbed

import "golang.org/x/sync/errgroup"

// InParallel calls a function for 0 to n-1, with a number of workers, and stops the test on an error.
func InParallel(t T, workers, n int, call func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	Must(t, group.Wait())
}
