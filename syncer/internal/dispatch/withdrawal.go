package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
)

// withdrawals holds the related originals at an endpoint that their tenants have deleted, and that cannot go yet.
type withdrawals struct {
	mu     sync.Mutex
	delays map[task]decide.Delay
}

// note reports whether the original has begun to wait for something else. An empty text means that it waits no more.
func (w *withdrawals) note(t task, text string, since time.Time) (news bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	news = text != "" && w.delays[t].For != text
	w.delays[t] = decide.Delay{For: text, Since: since}
	if text == "" {
		delete(w.delays, t)
	}
	return news
}

func (w *withdrawals) addTo(health *conditions.Sync) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for t, delay := range w.delays {
		primary.AddWaiting(health, t.original.GroupResource().String(), t.key, delay)
	}
}

func unreleased(err error) string { return "it cannot be released: " + failure.Steady(err.Error()) }

func (d *Dispatcher) finalize(ctx context.Context, t task, scope related.Scope) decide.Outcome {
	ref := record.NewRef(*t.original, t.key.Namespace, t.key.Name)
	later, err := d.syncer.Related.Begin(scope, related.Primary{}).Finalize(ctx, ref)
	original, _ := scope.View.Get(object.TenantSide.Resource(*t.original), t.key.Namespace, t.key.Name)
	switch {
	case original == nil, err == nil && later.Wait == 0:
		t.at.withdrawals.note(t, "", time.Time{})
	case err == nil:
		t.at.withdrawals.note(t, "its deletion waits for "+later.For, original.DeletedAt())
	case !failure.IsStale(err):
		if news := t.at.withdrawals.note(t, unreleased(err), original.DeletedAt()); news {
			logr.FromContextOrDiscard(ctx).Info("Could not release a related original", "cause", err.Error())
		}
	}
	return decide.Outcome{Retry: err != nil, Wait: later.Wait}
}
