package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
)

// converge moves the slot towards a definition, or towards its last valid
// revision if it cannot run. It returns the delay until the next attempt, or
// zero if none is needed. ctx ends when the definition is outdated.
func (s *slot[D, C]) converge(ctx context.Context, definition D) time.Duration {
	began := time.Now()

	child, validateErr := s.validate(ctx, definition)
	var prepareErr error
	if validateErr == nil {
		s.judge(ctx, definition, nil, s.unresolved(definition))
		prepareErr = s.install(ctx, definition, child)
	}
	s.judge(ctx, definition, validateErr, prepareErr)

	err := cmp.Or(validateErr, prepareErr)
	again := err != nil && !isPermanent(err)
	var fallbackErr error
	if err != nil && !isTransient(err) && ctx.Err() == nil {
		fallbackErr = s.fallBack(ctx, definition)
		again = again || fallbackErr != nil && !isPermanent(fallbackErr)
	}
	s.noteFallback(ctx, fallbackErr)

	if !again {
		s.retry.reset()
	}
	restartIn := time.Until(s.restartAt)
	switch {
	case ctx.Err() != nil:
		return 0
	case again && restartIn > 0:
		return min(s.retry.next(), restartIn)
	case again:
		return s.retry.next()
	case s.restartAt.After(began):
		return max(restartIn, time.Nanosecond)
	default:
		return 0
	}
}

// fallBack keeps the last valid revision in force. It is validated like any
// other, since the world around it goes on changing.
func (s *slot[D, C]) fallBack(ctx context.Context, definition D) error {
	previous, found := s.options.LastValid(definition)
	if s.lastValid != nil {
		previous, found = *s.lastValid, true
	}
	if !found {
		s.park(ctx, nil)
		return nil
	}
	child, err := s.validate(ctx, previous)
	if isWithdrawn(err) {
		s.halt(ctx, Idle)
	}
	if err != nil {
		return err
	}
	return s.install(ctx, previous, child)
}

func (s *slot[D, C]) noteFallback(ctx context.Context, err error) {
	if isTransient(err) {
		err = nil
	}
	if status, _ := s.Status(s.key); ctx.Err() == nil && cmp.Or(err, status.FallbackErr) != nil {
		s.report(Event{Type: Changed}, func(status *Status[C]) { status.FallbackErr = err })
	}
}

func (s *slot[D, C]) validate(ctx context.Context, definition D) (child C, err error) {
	err = contain(ctx, func() error {
		child, err = s.options.Validate(ctx, definition)
		return err
	})
	return child, err
}

// install takes a valid child through prepare, drain and start, as far as it needs to go.
func (s *slot[D, C]) install(ctx context.Context, definition D, child C) error {
	fingerprint := child.Fingerprint()
	if s.active != nil && s.active.fingerprint == fingerprint {
		s.lastValid = &definition
		s.report(Event{Type: Changed}, func(status *Status[C]) { status.ChildGeneration = definition.GetGeneration() })
		return nil
	}
	if s.active == nil && time.Now().Before(s.restartAt) && s.parked != nil && s.parked.Fingerprint() == fingerprint {
		return nil // Its twin has just crashed. An edit need not wait for the backoff, but this must.
	}

	err := contain(ctx, func() error {
		if err := child.Warm(ctx); err != nil || !s.leading {
			return err
		}
		return child.Prepare(ctx)
	})
	if err != nil {
		closeChild(ctx, child)
		return err
	}
	if !s.leading {
		s.park(ctx, child)
		return nil
	}
	s.lastValid = &definition

	if s.active != nil && ctx.Err() == nil {
		s.replacing = true
		s.drain(ctx)
	}
	if outdated := isClosed(ctx.Done()); outdated { // A later edit takes over from here.
		s.park(ctx, child)
		return nil
	}
	s.start(ctx, definition, child)
	s.park(ctx, nil)
	return nil
}

// judge records the verdict on a revision, unless it is outdated.
func (s *slot[D, C]) judge(ctx context.Context, definition D, validateErr, prepareErr error) {
	if ctx.Err() != nil {
		return
	}
	event := Event{Type: Changed}
	revision := fmt.Sprint(definition.GetUID(), definition.GetGeneration())
	if err := cmp.Or(validateErr, prepareErr); err != nil && s.rejected != revision {
		s.rejected = revision
		event = Event{Type: Rejected, Err: err}
		logr.FromContextOrDiscard(ctx).Info("The definition cannot run",
			"generation", definition.GetGeneration(), "cause", err.Error())
	}
	s.report(event, func(status *Status[C]) {
		status.UID, status.Generation = definition.GetUID(), definition.GetGeneration()
		status.ValidateErr, status.PrepareErr = validateErr, prepareErr
	})
}

// unresolved returns the revision's last PrepareErr, which stands during a
// retry so that the status does not flap.
func (s *slot[D, C]) unresolved(definition D) error {
	if status, _ := s.Status(s.key); status.Generation == definition.GetGeneration() {
		return status.PrepareErr
	}
	return nil
}

// park keeps one idle child open, and closes the one that was parked before.
func (s *slot[D, C]) park(ctx context.Context, child Child) {
	if s.parked != nil {
		closeChild(ctx, s.parked)
	}
	s.parked = child
}

func closeChild(ctx context.Context, child Child) {
	_ = contain(ctx, func() error { // A panic is logged, and nothing more can be done about it.
		child.Close()
		return nil
	})
}
