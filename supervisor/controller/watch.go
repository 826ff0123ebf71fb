package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// linger is how long a closed child keeps the watches and informers that it took
// up while it ran. Its successor is likely to ask for them, but has not said so yet.
const linger = 10 * time.Second

var errNotRunning = errors.New("the child is not running")

// A watchName is a place in Spec.Watches, from 1, or the name that was given to Env.Watch.
type watchName struct {
	declared int
	added    string
}

type startedWatch struct {
	stop         context.CancelFunc
	subscription *subscription // nil for a raw source
	// await blocks until the watch has delivered what exists.
	await func(context.Context) error
}

// addWatch is Env.Watch.
func (c *child) addWatch(ctx context.Context, name string, watch Watch, env Env) error {
	bound, err := c.bind(watch, env)
	switch {
	case err != nil:
	case watch.owned && c.primary == nil:
		err = errOwnsWithoutFor
	case !c.holdings.wasOpened():
		err = errNotRunning
	default:
		ctx, cancel := context.WithTimeout(ctx, c.options.CacheSyncTimeout)
		defer cancel()
		err = c.startWatch(ctx, watchName{added: name}, bound)
	}
	if err != nil {
		return fmt.Errorf("add the watch %q: %w", name, err)
	}
	return nil
}

// startWatch starts a watch unless there is one of that name, and waits for it.
func (c *child) startWatch(ctx context.Context, name watchName, watch boundWatch) (err error) {
	var shared *informer
	if watch.target != nil {
		if shared, err = c.holdings.await(ctx, *watch.target); err != nil {
			return err
		}
	}
	started, err := c.subscribe(name, watch, shared)
	if err != nil {
		return err
	}
	return started.await(ctx)
}

func (c *child) subscribe(name watchName, watch boundWatch, shared *informer) (*startedWatch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started == nil {
		return nil, errNotRunning
	}
	if known := c.started[name]; known != nil {
		return known, nil
	}

	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), c.log))
	started := &startedWatch{stop: stop, await: func(context.Context) error { return nil }}
	if shared != nil {
		started.subscription = &subscription{shared: shared, log: c.log, fail: c.fail}
		started.await = started.subscription.await
	}
	var toOwner handler.EventHandler
	if watch.owned {
		toOwner = c.toOwner()
	}
	keys := watch.source(started.subscription, toOwner)
	if err := keys.Start(ctx, c.queue); err != nil {
		stop()
		return nil, err
	}
	if syncing, ok := keys.(source.SyncingSource); ok {
		started.await = onlyOnce(syncing.WaitForSync)
	}
	c.started[name] = started
	return started, nil
}

// onlyOnce is for a source's WaitForSync, which may hang when it is called again.
func onlyOnce(wait func(context.Context) error) func(context.Context) error {
	var once sync.Once
	return func(ctx context.Context) (err error) {
		once.Do(func() { err = wait(ctx) })
		return err
	}
}

// endWatches ends what the Spec declared now, and the rest once it has lingered or the definition is gone.
func (c *child) endWatches() {
	c.mu.Lock()
	started := c.started
	c.started = nil
	c.mu.Unlock()

	var declared, added []*startedWatch
	for name, watch := range started {
		if name.declared > 0 {
			declared = append(declared, watch)
		} else {
			added = append(added, watch)
		}
	}
	c.end(declared)

	c.holdings.close()
	if len(added) == 0 { // Otherwise their handlers may still read these kinds.
		for _, t := range c.targets() {
			c.holdings.release(t.kind)
		}
	}
	if len(added) == 0 && c.holdings.isEmpty() {
		return
	}
	lingering, cancel := context.WithTimeout(c.lineage.ctx, linger)
	context.AfterFunc(lingering, func() {
		defer cancel()
		c.end(added)
		c.holdings.releaseAll()
	})
}

// end gives up on a handler that hangs, which would otherwise hold up the definition for good.
func (c *child) end(watches []*startedWatch) {
	successor, ended := c.lineage.newest.Load(), make(chan struct{})
	var ending sync.WaitGroup
	for _, watch := range watches {
		defer watch.stop()
		if s := watch.subscription; s != nil {
			var next *informer
			if successor != nil {
				next = successor.holdings.inPlaceOf(s.shared)
			}
			ending.Go(func() { s.end(next) })
		}
	}
	go func() {
		defer close(ended)
		ending.Wait()
	}()
	select {
	case <-ended:
	case <-time.After(c.family.drainTimeout):
		c.log.Error(nil, "Abandoning a handler or predicate that does not return")
	}
}
