package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

var errNotRunning = errors.New("the child is not running; list the watch in Spec.Watches")

// addWatch is Env.Watch.
func (c *child) addWatch(ctx context.Context, name string, watch Watch, env Env) error {
	c.mu.Lock()
	prepared, known := c.intake != nil, c.added[name]
	c.mu.Unlock()
	if known {
		return nil
	}

	bound, err := c.bind(watch, env)
	switch {
	case err != nil:
	case name == "":
		err = errors.New("the name is empty")
	case !prepared:
		err = errNotRunning
	case watch.owned && c.primary == nil:
		err = errOwnsWithoutFor
	default:
		ctx, cancel := context.WithTimeout(ctx, c.options.CacheSyncTimeout)
		defer cancel()
		err = c.startWatch(ctx, name, bound)
	}
	if err != nil {
		return fmt.Errorf("add the watch %q: %w", name, err)
	}
	return nil
}

// startWatch blocks until the watch has delivered what exists. A declared watch has no name.
func (c *child) startWatch(ctx context.Context, name string, watch boundWatch) (err error) {
	var shared *informer
	if watch.target != nil {
		if shared, err = c.holdings.filled(ctx, *watch.target); err != nil {
			return err
		}
	}
	wait, err := c.subscribe(name, watch, shared)
	if err != nil || wait == nil {
		return err
	}
	return wait(ctx)
}

// subscribe starts a watch's source. It returns how to wait for it, if there is a way.
func (c *child) subscribe(name string, watch boundWatch, shared *informer) (func(context.Context) error, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	if c.added[name] {
		return nil, nil // Another worker was faster.
	}

	var (
		s       = &subscription{shared: shared, log: logr.FromContextOrDiscard(c.intake), fail: c.fail}
		toOwner handler.EventHandler
	)
	if shared != nil {
		s.Informer = shared.events
	}
	if watch.owned {
		toOwner = c.toOwner()
	}
	keys := watch.source(s, toOwner)
	if err := keys.Start(c.intake, c.queue); err != nil {
		return nil, err
	}
	c.added[name] = name != ""

	if shared != nil {
		c.subscriptions = append(c.subscriptions, s)
		return s.await, nil
	}
	if syncing, ok := keys.(source.SyncingSource); ok {
		return syncing.WaitForSync, nil
	}
	return nil, nil
}

func (c *child) endWatches() {
	c.mu.Lock()
	c.closed = true
	subscriptions, intake := c.subscriptions, c.intake
	c.mu.Unlock()
	if intake == nil {
		return
	}
	// Handlers that read need a live context to catch up, but one that hangs must not hold up the next child.
	defer time.AfterFunc(c.family.drainTimeout, c.endIntake).Stop()
	defer c.endIntake()
	for _, s := range subscriptions {
		s.end(context.WithoutCancel(intake))
	}
}
