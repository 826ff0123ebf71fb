package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// An offer is one revision of a kind, as every cluster is to have it.
type offer struct {
	definition, revision string
	// resource is in the version that is synced.
	resource schema.GroupVersionResource
	syncs    bool
	crd      *object.CRD
	// schemas is by version. Each is compiled when it is first needed.
	schemas map[string]func() (*admission.Schema, error)
}

func newOffer(from tenancy.Offer, agent string) *offer {
	o := &offer{
		definition: from.Definition, revision: from.Serve,
		resource: from.Plan.Tenant.GroupVersionResource, syncs: from.Plan.Sync,
		crd: Mark(from.Plan.AsServed(), from.Serve, agent), schemas: map[string]func() (*admission.Schema, error){},
	}
	for _, v := range o.crd.Spec.Versions {
		o.schemas[v.Name] = sync.OnceValues(func() (*admission.Schema, error) { return admission.Enforce(o.crd, v.Name) })
	}
	return o
}

// Offer implements [tenancy.Tenancy]. It waits for no cluster, and no cluster can make it fail.
func (r *Registry) Offer(ctx context.Context, from tenancy.Offer, mode tenancy.Mode) error {
	if mode == tenancy.Rehearse {
		return nil
	}
	r.mu.Lock()
	o := r.offers[from.Definition]
	r.mu.Unlock()
	known := o != nil && o.revision == from.Serve && o.syncs == from.Plan.Sync
	if !known {
		o = newOffer(from, r.Agent)
	}
	if err := r.store(ctx, o, from.Definition, mode == tenancy.Swap); err != nil || known {
		return err
	}

	r.mu.Lock()
	maps.DeleteFunc(r.offers, func(_ string, other *offer) bool { return other.crd.Name == o.crd.Name })
	r.offers[from.Definition] = o
	r.distribute()
	r.mu.Unlock()
	r.announce()
	return nil
}

// Served implements [tenancy.Tenancy].
func (r *Registry) Served(ctx context.Context, resource schema.GroupResource) (tenancy.Served, error) {
	select {
	case <-r.answered:
	case <-ctx.Done():
		return tenancy.Served{}, ctx.Err()
	}
	if err := r.unlisted(); err != nil {
		return tenancy.Served{}, err
	}
	served := tenancy.Served{TenancyID: record.RegistryID(r.Namespace)}
	if stored := r.stored.Get(storeOf(r.Namespace, resource)); stored != nil {
		served.Revision = stored.Annotation(revisionAnnotation)
	}
	served.Load = func(ctx context.Context, wanted string) (*object.CRD, error) {
		revision, crd, err := Load(ctx, r.Service, r.Namespace, resource)
		if revision != wanted {
			return nil, err
		}
		return crd, nil
	}
	return served, nil
}

// offerOf returns nil for a resource that no definition has offered.
func (r *Registry) offerOf(resource schema.GroupResource) *offer {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.offers {
		if o.resource.GroupResource() == resource {
			return o
		}
	}
	return nil
}

// enforced refuses a kind whose definition has not offered it, since its schema is unknown.
func (r *Registry) enforced(resource schema.GroupVersionResource) (*admission.Schema, error) {
	schemas := cmp.Or(r.offerOf(resource.GroupResource()), &offer{}).schemas
	switch compiled := schemas[resource.Version]; {
	case compiled != nil:
		return compiled()
	case schemas != nil || resource.Group != "" && r.Definitions.Provides(resource.GroupResource()):
		return nil, fmt.Errorf("%w: %w", failure.ErrStale,
			failure.Public("the provider does not publish "+resource.GroupResource().String()+" in that version now"))
	}
	return nil, nil
}
