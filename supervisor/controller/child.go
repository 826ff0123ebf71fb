package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A child is one revision's controller, as a supervisor.Child.
type child struct {
	family   *family
	lineage  *lineage
	holdings holdings
	queue    *queue
	broken   chan error // takes the first reason to replace the child

	// These are set while the child is built.
	options     controller.Options
	declared    []boundWatch
	primary     *target
	clusters    string // the digests of the configs given to Connect
	fingerprint string

	ran   bool
	broke sync.Once

	// mu guards the rest, and is held while a source starts.
	mu      sync.Mutex
	log     logr.Logger
	started map[watchName]*startedWatch // from Prepare until Close
}

func (c *child) Fingerprint() string { return c.fingerprint }

func (c *child) noteCluster(id clusterID) { c.clusters += fmt.Sprintf(" %x", id.digest) }

// Warm fills the caches. It adds no handler, since a standby would collect keys without end.
func (c *child) Warm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.CacheSyncTimeout)
	defer cancel()
	c.holdings.open()
	for _, t := range c.targets() { // All lists begin before any is waited for.
		if _, err := c.holdings.hold(t); err != nil {
			return err
		}
	}
	for _, t := range c.targets() {
		if _, err := c.holdings.await(ctx, t); err != nil {
			return err
		}
	}
	return c.holdings.trouble()
}

// Prepare begins to collect keys while the predecessor still does, so that no event falls between the two.
func (c *child) Prepare(ctx context.Context) error {
	c.mu.Lock()
	c.log, c.started = logr.FromContextOrDiscard(ctx), map[watchName]*startedWatch{}
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, c.options.CacheSyncTimeout)
	defer cancel()
	for i, watch := range c.declared {
		if err := c.startWatch(ctx, watchName{declared: i + 1}, watch); err != nil {
			return err
		}
	}
	select {
	case err := <-c.broken:
		return err
	default:
		c.lineage.newest.Store(c)
		return nil
	}
}

// Run drains through the queue. Cancelling the controller would cancel its reconciles too.
func (c *child) Run(ctx context.Context, drain <-chan struct{}) error {
	c.ran = true
	c.lineage.enter(c)
	options := c.options
	options.NewQueue, options.Reconciler = c.openQueue, c.keepingCancelledKeys(ctx)
	workers, err := controller.NewUnmanaged(c.lineage.name, options)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stopped := make(chan error, 1)
	running.Go(func() { stopped <- contain(c.log, func() error { return workers.Start(ctx) }) })
	err = c.awaitDrain(drain, stopped)
	c.queue.ShutDownWithDrain()
	cancel()
	running.Wait()
	series.dropQueueGauges(c.lineage.name)
	return err
}

// awaitDrain has a broken child replaced like an outdated one, so that its
// successor misses no event and the drain has the supervisor's deadlines.
func (c *child) awaitDrain(drain <-chan struct{}, stopped <-chan error) error {
	for {
		select {
		case <-drain:
			return nil
		case err := <-stopped:
			return err
		case err := <-c.broken:
			c.log.Info("The child needs to be replaced", "cause", err.Error())
			c.broke.Do(func() {
				c.lineage.breakages.Add(1)
				c.family.recheck(c.lineage.key)
			})
		}
	}
}

func (c *child) openQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workQueue {
	c.queue.open(func() workQueue {
		switch {
		case c.options.NewQueue != nil:
			return c.options.NewQueue(name, limiter)
		case ptr.Deref(c.options.UsePriorityQueue, true):
			return priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
				o.RateLimiter, o.Log = limiter, c.options.Logger.WithValues("controller", name)
			})
		default:
			config := workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name}
			return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, config)
		}
	})
	return c.queue
}

// keepingCancelledKeys counts a reconcile that the drain cut short as not done, whatever it returns.
func (c *child) keepingCancelledKeys(work context.Context) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		result, err := c.options.Reconciler.Reconcile(ctx, request)
		if work.Err() != nil {
			c.queue.Add(request)
		}
		return result, err
	}
}

// Close leaves the keys that nobody has worked on to the successor.
func (c *child) Close() {

	c.lineage.leave(c)
	c.queue.handOver(func(request reconcile.Request, e entry) {
		// A child that never ran owes nothing for having merely listed an object.
		if c.ran || e.priority != handler.LowPriority {
			c.lineage.pass(request, e)
		}
	})
	c.endWatches()
}

func (c *child) fail(err error) {
	select {
	case c.broken <- err:
	default:
	}
}

// onTrouble has the child replaced if a kind that it reads has gone, since its client knows the kind as it was.
func (c *child) onTrouble(i *informer) {
	if !i.hasSynced() {
		return // Whoever waits for the list gets the error.
	}
	if i.isGone() {
		c.fail(i.trouble())
	}
	c.family.recheck(c.lineage.key)
}

// contain turns a panic in a user's function into an error. On the goroutines that call them, it would end the process.
func contain(log logr.Logger, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return call()
}
