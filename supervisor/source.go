package supervisor

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source delivers every key when it starts, and after that each key whose
// [Status] may have changed. It is for the controller that writes the definitions' status.
func (s *Supervisor[D, C]) Source() source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		s.listeners.Store(&q, nil)
		context.AfterFunc(ctx, func() { s.listeners.Delete(&q) })
		for key := range s.Statuses() {
			q.Add(reconcile.Request{NamespacedName: key})
		}
		return nil
	})
}

// Announce makes every [Supervisor.Source] deliver a key. It is for a child
// that has news of its own for the status. It does not block.
func (s *Supervisor[D, C]) Announce(key client.ObjectKey) {
	for listener := range s.listeners.Range {
		(*listener.(*queue)).Add(reconcile.Request{NamespacedName: key})
	}
}
