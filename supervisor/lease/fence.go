// Package lease keeps two replicas from writing side by side.
//
// Leader election alone does not. A process that is paused for longer than the
// lease wakes up believing that it still leads, and may even release the lease
// of its successor. A leader that has read another's name in the Lease works on
// until its renewal times out. A standby takes a deleted Lease at once.
//
// [NewManager] guards a controller-runtime manager against these three.
// With client-go's elector, use a [Fence] directly.
package lease

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrNotLeading is the error of a write that a Fence held back.
var ErrNotLeading = errors.New("write refused: this replica does not hold the lease")

var errLapsed = errors.New("the lease lapsed, so another replica may have led since")

// Fence is a leader-election lock that notes what it reads and writes. Give it
// to the elector, and wrap the transport of every other client with [Fence.Wrap].
type Fence struct {
	resourcelock.Interface

	renewDeadline time.Duration
	onDeposed     func()

	// mu guards the rest, and is not held during a request.
	mu       sync.Mutex
	holder   string        // who had the lease when it was last read or written
	term     time.Duration // the lease duration that the holder announced
	vanished time.Time     // when the Lease was first found missing; zero while it exists
	renewed  time.Time     // when the last successful renewal was sent; zero if not leading
	deposed  bool          // the lease was taken from this replica
}

// NewFence wraps a lock. Writes pass for renewDeadline after each renewal,
// which must be the elector's setting of that name.
func NewFence(lock resourcelock.Interface, renewDeadline time.Duration) *Fence {
	return &Fence{Interface: lock, renewDeadline: renewDeadline, onDeposed: func() {}}
}

// Get implements [resourcelock.Interface]. It closes the fence if the lease is no longer this replica's.
func (f *Fence) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := f.Interface.Get(ctx)

	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil:
		f.note(*record)
		if !f.renewed.IsZero() && f.holder != f.Identity() {
			f.deposed = true
			f.onDeposed()
		}
	case apierrors.IsNotFound(err) && f.vanished.IsZero():
		f.vanished = time.Now()
	}
	return record, raw, err
}

// Create implements [resourcelock.Interface]. If the Lease was another's when it
// vanished, that replica has one more term in which to make it anew or to stop.
func (f *Fence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	f.mu.Lock()
	holder, rest := f.holder, f.term-time.Since(f.vanished)
	f.mu.Unlock()
	if holder != "" && holder != f.Identity() && rest > 0 {
		return fmt.Errorf("the lease has vanished, and %s may lead for another %s", holder, rest.Round(time.Second))
	}

	return f.claim(ctx, record, f.Interface.Create)
}

// Update implements [resourcelock.Interface]. It releases only a lease that is this replica's.
func (f *Fence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == f.Identity() {
		return f.claim(ctx, record, f.Interface.Update)
	}

	// The fence closes first, since others may take over as soon as a release lands.
	f.mu.Lock()
	own := f.holder == f.Identity()
	f.renewed, f.deposed = time.Time{}, false
	f.mu.Unlock()
	if !own {
		return nil
	}
	return f.Interface.Update(ctx, record)
}

// claim takes or renews the lease.
func (f *Fence) claim(ctx context.Context, record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	// The elector would quietly retake a lease that an interim leader has
	// released, and carry on with stale state. Make it lose instead.
	if f.lapsed() {
		return errLapsed
	}
	sent := time.Now()
	if err := send(ctx, record); err != nil {
		if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			_, _, _ = f.Get(ctx) // Another was faster. The elector may not look until its next round.
		}
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.note(record)
	f.renewed = sent
	return nil
}

// note needs the lock.
func (f *Fence) note(record resourcelock.LeaderElectionRecord) {
	f.holder, f.term = record.HolderIdentity, time.Duration(record.LeaseDurationSeconds)*time.Second
	f.vanished = time.Time{}
}

func (f *Fence) lapsed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.deposed || !f.renewed.IsZero() && age(f.renewed) >= f.term
}

func (f *Fence) open() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.deposed && !f.renewed.IsZero() && age(f.renewed) < f.renewDeadline
}

// age asks the wall clock too, since the monotonic one stands still while a machine is suspended.
func age(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// Wrap returns a transport that fails writes with [ErrNotLeading] unless the
// lease is fresh. It suits rest.Config.Wrap. Reads always pass, and so do
// reviews of tokens and of access, which a standby needs to serve its metrics.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper {
	return &transport{fence: f, next: next}
}

type transport struct {
	fence *Fence
	next  http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if isWrite(request) && !t.fence.open() {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, ErrNotLeading
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

var reviews = regexp.MustCompile(`/apis/(authentication|authorization)\.k8s\.io/v1/(namespaces/[^/]+/)?[a-z]+reviews$`)

func isWrite(request *http.Request) bool {
	return request.Method != http.MethodGet && request.Method != http.MethodHead && !reviews.MatchString(request.URL.Path)
}
