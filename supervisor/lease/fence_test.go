package lease_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/syncvisor/syncvisor/supervisor/lease"
)

// slowLock takes every write, after a delay.
type slowLock struct {
	resourcelock.Interface

	delay time.Duration
}

func (slowLock) Identity() string { return "me" }

func (l slowLock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	time.Sleep(l.delay)
	return nil
}

var errSent = errors.New("sent")

type wire struct{}

func (wire) RoundTrip(*http.Request) (*http.Response, error) { return nil, errSent }

func TestFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence := lease.NewFence(slowLock{delay: time.Second}, 5*time.Second)
		expect := func(when, method string, want error) {
			t.Helper()
			request := httptest.NewRequest(method, "/api/v1/secrets", nil)
			_, err := fence.Wrap(wire{}).RoundTrip(request) //nolint:bodyclose // There is no response.
			if !errors.Is(err, want) {
				t.Errorf("%s %s: got %v, want %v", method, when, err, want)
			}
		}
		hold := func(holder string) error {
			return fence.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: holder, LeaseDurationSeconds: 15})
		}

		expect("on a standby", http.MethodGet, errSent)
		expect("on a standby", http.MethodPatch, lease.ErrNotLeading)

		_ = hold("me")
		time.Sleep(4*time.Second - time.Nanosecond)
		expect("just before the deadline", http.MethodPatch, errSent)
		time.Sleep(time.Nanosecond)
		expect("at the deadline, counted from sending the renewal", http.MethodDelete, lease.ErrNotLeading)

		_ = hold("me")
		expect("after a late renewal within the lease", http.MethodPost, errSent)
		_ = hold("")
		expect("after a release", http.MethodPost, lease.ErrNotLeading)

		_ = hold("me")
		time.Sleep(15 * time.Second)
		if hold("me") == nil {
			t.Error("a lapsed lease was renewed")
		}
		expect("after a pause past the lease", http.MethodPut, lease.ErrNotLeading)
	})
}
