package related

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

func (p *Pass) granted(resource schema.GroupVersionResource) error {
	return p.scope.Tenant.Granted(resource.GroupResource())
}

// limits returns the tenant's limits on their side of a use.
func (p *Pass) limits(use record.Use) tenancy.Limits {
	return p.scope.Tenant.Limits(use.On(object.TenantSide).GroupVersionResource().GroupResource())
}

// cached returns a use's object on one side, or nil, and its cache.
func (p *Pass) cached(use record.Use, side object.Side) (*object.Object, *apiserver.Cache, error) {
	ref := use.On(side)
	resource := side.Resource(ref.GroupVersionResource())
	cache, _ := p.scope.View.Cache(resource)
	found, err := p.scope.View.Get(resource, ref.Namespace, ref.Name)
	return found, cache, err
}

// whole makes room for a cached object, which may be nil, and returns it with its body unless it is a Secret.
func (p *Pass) whole(ctx context.Context, resource object.Resource, obj *object.Object) (*object.Object, error) {
	if err := p.scope.Memory.Reserve(ctx, obj.Weight()); err != nil {
		return obj, err
	}
	cache, _ := p.scope.View.Cache(resource)
	whole, err := cache.Whole(ctx, obj)
	if err != nil && resource.Side == object.TenantSide {
		err = p.scope.Tenant.Limits(resource.GroupResource()).Explain(err)
	}
	return whole, err
}

// original is like cached, but passes over a copy, and over what has been deleted and has our hold no more.
func (p *Pass) original(use record.Use) (*object.Object, error) {
	found, _, err := p.cached(use, use.Origin)
	released := fate.Withdrawn(use, found) && !p.syncer.holdsOn(use.Original, found).Has(p.syncer.Keeper.Resource)
	if found == nil || released || !fate.IsOriginal(use, found, p.scope.Name) {
		return nil, err
	}
	return found, nil
}

// live is like cached, but asks the server, since the use's kinds may no longer be watched. It reads no body.
func (p *Pass) live(ctx context.Context, use record.Use, side object.Side) (*object.Object, error) {
	key := use.On(side).Key(side, p.scope.Name)
	found, err := p.scope.View.Server(side).GetMetadata(ctx, use.On(side).GroupVersionResource(), key)
	return found, failure.Wrap(client.IgnoreNotFound(err), "read %s", key)
}

// sourceOf returns the source of a primary's copy, or nil.
func (p *Pass) sourceOf(copied *object.Object) *object.Object {
	return p.scope.Sources.Get(p.syncer.Keeper.Whose(copied).Source)
}
