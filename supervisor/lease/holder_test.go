package lease_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/syncvisor/syncvisor/supervisor/lease"
)

const term = 15 * time.Second

type record = resourcelock.LeaderElectionRecord

func heldBy(holder string) *record {
	return &record{HolderIdentity: holder, LeaseDurationSeconds: int(term.Seconds())}
}

// plainLock is a record, or none.
type plainLock struct {
	slowLock

	record *record
}

func (l *plainLock) Get(context.Context) (*record, []byte, error) {
	if l.record == nil {
		return nil, nil, apierrors.NewNotFound(schema.GroupResource{}, "lease")
	}
	return l.record, nil, nil
}

func (l *plainLock) Create(ctx context.Context, r record) error {
	if l.record != nil {
		return apierrors.NewAlreadyExists(schema.GroupResource{}, "lease")
	}
	return l.Update(ctx, r)
}

func (l *plainLock) Update(_ context.Context, r record) error {
	l.record = &r
	return nil
}

func writes(fence *lease.Fence) bool {
	request := httptest.NewRequest(http.MethodPost, "/api/v1/secrets", nil)
	_, err := fence.Wrap(wire{}).RoundTrip(request) //nolint:bodyclose // There is no response.
	return errors.Is(err, errSent)
}

func leading(t *testing.T) (*lease.Fence, *plainLock) {
	t.Helper()
	lock := &plainLock{}
	fence := lease.NewFence(lock, time.Hour)
	if err := fence.Create(t.Context(), *heldBy("me")); err != nil || !writes(fence) {
		t.Fatalf("the first replica does not lead: %v", err)
	}
	return fence, lock
}

func TestSeeingAnotherHolderClosesTheFenceForGood(t *testing.T) {
	for _, holder := range []string{"other", ""} {
		fence, lock := leading(t)
		lock.record = heldBy(holder)
		_, _, _ = fence.Get(t.Context())
		if writes(fence) {
			t.Errorf("a write passed after the holder %q was seen", holder)
		}
		if fence.Update(t.Context(), *heldBy("me")) == nil || writes(fence) {
			t.Errorf("the lease was retaken from %q", holder)
		}
	}
}

func TestLosingTheRaceToMakeTheLeaseClosesTheFence(t *testing.T) {
	fence, lock := leading(t)
	lock.record = heldBy("other")
	if fence.Create(t.Context(), *heldBy("me")) == nil || writes(fence) {
		t.Error("the loser still writes")
	}
}

func TestOnlyReviewsPassOnAStandby(t *testing.T) {
	for path, want := range map[string]error{
		"/apis/authentication.k8s.io/v1/tokenreviews":                          errSent,
		"/apis/authorization.k8s.io/v1/subjectaccessreviews":                   errSent,
		"/clusters/shop/apis/authorization.k8s.io/v1/selfsubjectaccessreviews": errSent,
		"/apis/authorization.k8s.io/v1/namespaces/a/localsubjectaccessreviews": errSent,
		"/apis/example.com/v1/tokenreviews":                                    lease.ErrNotLeading,
	} {
		request := httptest.NewRequest(http.MethodPost, path, nil)
		_, err := lease.NewFence(nil, 0).Wrap(wire{}).RoundTrip(request) //nolint:bodyclose // There is no response.
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

func TestOnlyTheHolderReleases(t *testing.T) {
	for holder, want := range map[string]string{"me": "", "other": "other"} {
		fence, lock := leading(t)
		lock.record = heldBy(holder)
		_, _, _ = fence.Get(t.Context())
		if err := fence.Update(t.Context(), record{}); err != nil || lock.record.HolderIdentity != want || writes(fence) {
			t.Errorf("releasing the lease of %q left it to %q: %v", holder, lock.record.HolderIdentity, err)
		}
	}
}

func TestVanishedLeaseIsMadeAnewAfterItsHoldersTerm(t *testing.T) {
	for holder, want := range map[string]time.Duration{"other": term, "me": 0, "": 0} {
		synctest.Test(t, func(t *testing.T) {
			lock := &plainLock{record: heldBy(holder)}
			fence := lease.NewFence(lock, time.Hour)
			_, _, _ = fence.Get(t.Context())
			time.Sleep(time.Minute) // The holder may have renewed unseen.
			lock.record = nil

			began := time.Now()
			for ; lock.record == nil; time.Sleep(time.Second) {
				_, _, _ = fence.Get(t.Context())
				if fence.Create(t.Context(), *heldBy("me")) == nil && time.Since(began) != want {
					t.Errorf("the lease of %q was made anew after %s, want %s", holder, time.Since(began), want)
				}
			}
		})
	}
}
