// Package lease stops the writes of a replica that may have lost its lease.
//
// Leader election alone does not: a process that is paused for longer than the
// lease wakes up believing that it still leads, and works on until its next
// renewal has timed out. A [Fence] judges each request by the age of the last
// successful renewal instead.
package lease

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrNotLeading is the error of a write that a Fence held back.
var ErrNotLeading = errors.New("write refused: this replica does not hold the lease")

var errLapsed = errors.New("the lease lapsed, so another replica may have led since")

// Fence is a leader-election lock that notes its own renewals. Give it to the
// elector, and wrap the transport of every other client with [Fence.Wrap].
type Fence struct {
	resourcelock.Interface

	renewDeadline time.Duration

	mu      sync.Mutex
	renewed time.Time     // when the last successful renewal was sent; zero if not leading
	term    time.Duration // the lease duration that it announced
}

// NewFence wraps a lock. Writes pass for renewDeadline after each renewal,
// which must be the elector's setting of that name.
func NewFence(lock resourcelock.Interface, renewDeadline time.Duration) *Fence {
	return &Fence{Interface: lock, renewDeadline: renewDeadline}
}

// Create implements [resourcelock.Interface].
func (f *Fence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Create)
}

// Update implements [resourcelock.Interface].
func (f *Fence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Update)
}

func (f *Fence) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	if record.HolderIdentity != f.Identity() {
		f.note(time.Time{}, 0) // A release: others may take over as soon as it lands.
		return send(ctx, record)
	}
	// The elector would quietly retake a lease that an interim leader has
	// released, and carry on with stale state. Make it lose instead.
	if age, term, led := f.age(); led && age >= term {
		return errLapsed
	}
	sent := time.Now()
	if err := send(ctx, record); err != nil {
		return err
	}
	f.note(sent, time.Duration(record.LeaseDurationSeconds)*time.Second)
	return nil
}

func (f *Fence) note(renewed time.Time, term time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.renewed, f.term = renewed, term
}

func (f *Fence) age() (age, term time.Duration, led bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// The monotonic clock stands still while a machine is suspended, so the wall clock is asked too.
	return max(time.Since(f.renewed), time.Since(f.renewed.Round(0))), f.term, !f.renewed.IsZero()
}

// Wrap returns a transport that fails writes with [ErrNotLeading] unless the
// lease is fresh. It suits rest.Config.Wrap. Reads and access reviews always pass.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper {
	return &transport{fence: f, next: next}
}

type transport struct {
	fence *Fence
	next  http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if age, _, led := t.fence.age(); isWrite(request) && (!led || age >= t.fence.renewDeadline) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, ErrNotLeading
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func isWrite(request *http.Request) bool {
	return request.Method != http.MethodGet && request.Method != http.MethodHead &&
		!strings.HasSuffix(request.URL.Path, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
}
