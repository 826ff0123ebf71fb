package syncer

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
)

// A definition that leaves the selector also leaves the cache, so this file reads from the server.

func (a *agent) reportsOn(def *definition) bool {
	return slices.Contains(split.Identities(&def.Status), a.identity())
}

func (a *agent) selects(def *definition) bool {
	return a.Selector == nil || a.Selector.Matches(labels.Set(def.Labels))
}

// deselectedInterval is how often a definition that no agent runs is looked at, so that its gauge ends with it.
const deselectedInterval = time.Minute

// abandoned reports whether a definition has left our selector, or anyone's, and no agent has taken it up.
func (a *agent) abandoned(def *definition) bool {
	ready := meta.FindStatusCondition(def.Status.Conditions, v1alpha1.ConditionReady)
	return !a.selects(def) && (a.reportsOn(def) || ready != nil && ready.Reason == v1alpha1.ReasonNotSelected)
}

// deselect corrects the status of a definition that is no longer ours, unless another agent has written it since.
func (w *statusWriter) deselect(ctx context.Context, key client.ObjectKey) (reconcile.Result, error) {
	def := &definition{}
	err := w.live.Get(ctx, key, def)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if apierrors.IsNotFound(err) || !w.agent.abandoned(def) {
		w.abandoned.Delete(key.Name)
		return reconcile.Result{}, nil
	}
	rest, othersRemain := split.Without(def.Status, w.agent.identity())
	if othersRemain {
		_, err := w.write(ctx, def, rest, true)
		return reconcile.Result{}, err
	}
	w.abandoned.Store(key.Name, true)
	if w.agent.reportsOn(def) {
		after := conditions.Deselected(rest, def.Generation)
		if _, err := w.write(ctx, def, after, true); err != nil {
			return reconcile.Result{}, err
		}
		w.announce(ctx, def, def.Status, after)
	}
	return reconcile.Result{RequeueAfter: deselectedInterval}, nil
}

// findDeselected queues the definitions that have left the selector while no replica was leading. It does not block.
func (w *statusWriter) findDeselected(
	ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request],
) error {
	if w.agent.Selector == nil || w.agent.Selector.Empty() {
		return nil
	}
	go func() {
		var all v1alpha1.PublishedResourceList
		for backoff := offerBackoff; w.live.List(ctx, &all) != nil; {
			if !apiserver.Sleep(ctx, backoff.Step()) {
				return
			}
		}
		for _, def := range all.Items {
			if w.agent.abandoned(&def) {
				queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&def)})
			}
		}
	}()
	return nil
}
