package supervisor

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A slot owns the children of one key. One goroutine starts and stops them
// all, which is why two can never overlap.
type slot[D client.Object, C Child] struct {
	*Supervisor[D, C]

	key      client.ObjectKey
	woken    chan struct{}
	stopping <-chan struct{}

	// These two are guarded by the supervisor's lock.
	inbox  inbox[D]
	status Status[C]

	// The rest belongs to the slot's goroutine.
	uid       types.UID
	leading   bool
	active    *process[C] // the child whose Run has been called, if any
	parked    Child       // a child that is not running, kept open so that its watches stay warm
	replacing bool        // the last child was drained for a successor
	lastValid *D
	rejected  string // the revision last reported as Rejected
	retry     backoff
	restart   backoff
	restartAt time.Time
}

// inbox holds only the newest word on a definition, so edits collapse.
type inbox[D client.Object] struct {
	definition D
	exists     bool
	// interrupt ends the attempt at the previous revision.
	interrupt context.CancelFunc
}

func newSlot[D client.Object, C Child](s *Supervisor[D, C], key client.ObjectKey) *slot[D, C] {
	delays := backoff{first: s.options.MinBackoff, limit: s.options.MaxBackoff}
	return &slot[D, C]{
		Supervisor: s,
		key:        key,
		woken:      make(chan struct{}, 1),
		inbox:      inbox[D]{interrupt: func() {}},
		status:     Status[C]{State: Idle, Since: time.Now()},
		retry:      delays,
		restart:    delays,
	}
}

func (s *slot[D, C]) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// run returns when the definition is gone or ctx ends, with every child closed.
func (s *slot[D, C]) run(ctx context.Context) {
	ctx = logr.NewContext(ctx, logr.FromContextOrDiscard(ctx).WithValues("definition", s.name()))
	s.stopping = ctx.Done()
	defer s.retire(ctx)

	for ctx.Err() == nil {
		attempt, definition, exists := s.beginAttempt(ctx)
		switch {
		case s.uid != "" && (!exists || definition.GetUID() != s.uid):
			// A namesake inherits nothing, not even the last valid revision.
			s.retire(ctx)
		case !exists:
			if s.forget() {
				return
			}
		default:
			s.uid = definition.GetUID()
			s.await(ctx, s.advance(attempt, definition))
		}
	}
}

// advance makes one attempt at what a definition asks for. It returns the
// delay until the next, or zero if none is needed.
func (s *slot[D, C]) advance(ctx context.Context, definition D) time.Duration {
	s.reap(ctx)
	if s.options.Finalizer.isDue(definition) {
		return s.finalize(ctx, definition)
	}

	var suspended bool
	if err := contain(ctx, func() error {
		suspended = s.options.Suspended(definition)
		return nil
	}); err != nil {
		s.judge(ctx, definition, err, nil)
		return s.retry.next()
	}
	if suspended {
		s.halt(ctx, Suspended)
	} else if status, _ := s.Status(s.key); status.State == Suspended {
		s.halt(ctx, Idle)
	}
	if s.leading {
		if err := s.options.Finalizer.add(ctx, definition); err != nil {
			s.judge(ctx, definition, Transient(err), nil)
			return s.retry.next()
		}
	}
	if !suspended {
		return s.converge(ctx, definition)
	}

	_, err := s.validate(ctx, definition)
	s.judge(ctx, definition, err, nil)
	s.noteFallback(ctx, nil)
	if err != nil && !isPermanent(err) {
		return s.retry.next()
	}
	s.retry.reset()
	return 0
}

// halt drains and closes the definition's children, with none to follow.
func (s *slot[D, C]) halt(ctx context.Context, state State) {
	s.drain(ctx)
	s.park(ctx, nil)
	s.replacing, s.restartAt = false, time.Time{}
	s.report(Event{Type: Changed}, func(status *Status[C]) { status.State, status.RunErr = state, nil })
}

// beginAttempt takes the newest definition, with a context that ends when it is outdated.
func (s *slot[D, C]) beginAttempt(ctx context.Context) (attempt context.Context, definition D, exists bool) {
	s.leading = isClosed(s.options.Elected)

	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.woken:
	default:
	}
	s.inbox.interrupt()
	attempt, s.inbox.interrupt = context.WithCancel(ctx)
	return attempt, s.inbox.definition, s.inbox.exists
}

// await blocks until there is a reason for another attempt. A zero delay sets no timer.
func (s *slot[D, C]) await(ctx context.Context, delay time.Duration) {
	var (
		due             <-chan time.Time
		elected, exited <-chan struct{}
	)
	if delay > 0 {
		due = time.After(delay)
	}
	if !s.leading {
		elected = s.options.Elected
	}
	if s.active != nil {
		exited = s.active.done
	}
	select {
	case <-ctx.Done():
	case <-s.woken:
	case <-due:
	case <-elected:
	case <-exited:
	}
}

// retire stops and closes the children of a definition, and drops all memory of it.
func (s *slot[D, C]) retire(ctx context.Context) {
	s.drain(ctx)
	s.park(ctx, nil)
	s.uid, s.lastValid, s.replacing, s.restartAt = "", nil, false, time.Time{}
	s.retry.reset()
	s.restart.reset()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = Status[C]{State: Idle, Since: time.Now(), Stopping: isClosed(s.stopping)}
}

// forget removes the slot, unless the definition has come back.
func (s *slot[D, C]) forget() bool {
	// The event goes out first, so that it precedes those of the key's next slot.
	s.options.Observe(s.key, Event{Type: Forgotten})
	defer s.Announce(s.key)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inbox.exists {
		return false
	}
	s.inbox.interrupt()
	delete(s.slots, s.key)
	return true
}

// report changes the status and tells the observer.
func (s *slot[D, C]) report(event Event, change func(*Status[C])) {
	s.mu.Lock()
	before := s.status.State
	change(&s.status)
	s.status.Stopping = isClosed(s.stopping)
	if s.status.State != before {
		s.status.Since = time.Now()
	}
	s.mu.Unlock()
	s.options.Observe(s.key, event)
	s.Announce(s.key)
}

func (s *slot[D, C]) name() string {
	if s.key.Namespace == "" {
		return s.key.Name
	}
	return s.key.String()
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// backoff yields delays that double from first up to limit.
type backoff struct{ first, limit, last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, b.first), b.limit)
	return b.last
}

func (b *backoff) reset() { b.last = 0 }
