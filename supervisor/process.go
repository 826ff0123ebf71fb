package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
)

var errReturned = errors.New("the child returned without being drained")

// A process is a child whose Run has been called.
type process[C Child] struct {
	child       C
	fingerprint string
	started     time.Time
	drain       chan struct{}
	cancel      context.CancelFunc
	done        chan struct{}
	err         error // set before done closes
}

func (s *slot[D, C]) start(ctx context.Context, definition D, child C) {
	// Work outlives ctx: only a drain that runs out of time cancels it.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := &process[C]{
		child:       child,
		fingerprint: child.Fingerprint(),
		started:     time.Now(),
		drain:       make(chan struct{}),
		cancel:      cancel,
		done:        make(chan struct{}),
	}
	go func() {
		defer close(p.done)
		defer cancel()
		p.err = contain(work, func() error { return child.Run(work, p.drain) })
	}()

	event := Event{Type: Started}
	if s.replacing {
		event.Type = Replaced
	}
	s.active, s.replacing, s.restartAt = p, false, time.Time{}
	logr.FromContextOrDiscard(ctx).Info("Started a child", "generation", definition.GetGeneration())
	s.report(event, func(status *Status[C]) {
		status.State, status.Child, status.ChildGeneration, status.RunErr = Running, child, definition.GetGeneration(), nil
	})
}

// drain blocks until the active child, if there is one, has returned. It does
// not give up, even when ctx ends: a successor must never start over it.
func (s *slot[D, C]) drain(ctx context.Context) {
	p := s.active
	if p == nil {
		return
	}
	log := logr.FromContextOrDiscard(ctx)
	began := time.Now()
	close(p.drain)
	s.report(Event{Type: Changed}, func(status *Status[C]) { status.State = Draining })

	if !p.returnsWithin(s.options.DrainTimeout) {
		log.Info("Cancelling a child that did not drain in time")
		p.cancel()
		if !p.returnsWithin(s.options.DrainTimeout) {
			log.Error(nil, "A cancelled child has not returned")
			s.report(Event{Type: Changed}, func(status *Status[C]) { status.State = Stuck })
			<-p.done
		}
	}
	log.Info("Drained a child", "duration", time.Since(began))
	s.vacate(ctx, Event{Type: Drained, Duration: time.Since(began)}, Idle)
}

// reap schedules a restart if the active child has ended unasked.
func (s *slot[D, C]) reap(ctx context.Context) {
	p := s.active
	if p == nil || !isClosed(p.done) {
		return
	}
	if time.Since(p.started) > 2*s.options.MaxBackoff {
		s.restart.reset()
	}
	delay := s.restart.next()
	s.restartAt = time.Now().Add(delay)
	err := cmp.Or(p.err, errReturned)
	logr.FromContextOrDiscard(ctx).Error(err, "A child failed", "restartIn", delay)
	s.vacate(ctx, Event{Type: Crashed, Err: err}, Restarting)
}

// vacate parks the active child, which has returned.
func (s *slot[D, C]) vacate(ctx context.Context, event Event, state State) {
	s.park(ctx, s.active.child)
	s.active = nil
	s.report(event, func(status *Status[C]) {
		var none C
		status.State, status.Child, status.ChildGeneration, status.RunErr = state, none, 0, event.Err
	})
}

func (p *process[C]) returnsWithin(timeout time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(timeout):
		return false
	}
}
