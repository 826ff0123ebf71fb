package tenancy

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Joint gives the tenants of two tenancies the same kinds. The first says which revision that is.
type Joint struct{ First, Second Tenancy }

// Endpoints implements [Tenancy].
func (j Joint) Endpoints(definition string) []Endpoint {
	return append(j.First.Endpoints(definition), j.Second.Endpoints(definition)...)
}

// Unseen implements [Tenancy].
func (j Joint) Unseen(definition string) sets.Set[string] {
	return j.First.Unseen(definition).Union(j.Second.Unseen(definition))
}

// Subscribe implements [Tenancy].
func (j Joint) Subscribe(listener func()) (cancel func()) {
	cancelFirst, cancelSecond := j.First.Subscribe(listener), j.Second.Subscribe(listener)
	return func() {
		cancelFirst()
		cancelSecond()
	}
}

// Offer implements [Tenancy]. A failure in one keeps nothing from the other.
func (j Joint) Offer(ctx context.Context, offer Offer, mode Mode) error {
	return cmp.Or(j.First.Offer(ctx, offer, mode), j.Second.Offer(ctx, offer, mode))
}

// Served implements [Tenancy].
func (j Joint) Served(ctx context.Context, resource schema.GroupResource) (Served, error) {
	first, firstErr := j.First.Served(ctx, resource)
	second, secondErr := j.Second.Served(ctx, resource)
	joint := first
	joint.Load = func(ctx context.Context, revision string) (*object.CRD, error) {
		if crd, err := first.Load(ctx, revision); crd != nil || err != nil {
			return crd, err
		}
		return second.Load(ctx, revision)
	}
	return joint, cmp.Or(firstErr, secondErr)
}
