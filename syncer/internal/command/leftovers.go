package command

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// A relatedCopy is one that this installation has made, on either side.
type relatedCopy struct {
	located

	resource object.Resource
}

// relatedCopies reads no bodies. It passes over a kind that is not served, which has no objects.
func (a *agent) relatedCopies(ctx context.Context, of inventory) (found []relatedCopy, _ error) {
	for _, resource := range of.plan.Destinations() {
		servers := []*apiserver.Server{a.Server}
		if resource.Side == object.TenantSide {
			servers = nil
			for _, endpoint := range a.tenancy.Endpoints() {
				servers = append(servers, endpoint.Server())
			}
		}
		for _, server := range servers {
			all, _, err := server.List(ctx, apiserver.Query{Resource: resource.GroupVersionResource, MetadataOnly: true}, "")
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("%s: %w", server.URL, err)
			}
			for _, candidate := range all {
				if _, ours := of.keeper.Related(candidate); ours {
					found = append(found, relatedCopy{located{candidate, server}, resource})
				}
			}
		}
	}
	return found, nil
}

// leftovers returns the related copies that no primary uses, and no policy keeps.
func (i inventory) leftovers(definition string, tenants sets.Set[string]) (found []orphan) {
	copies, paused := record.Listed{}, sets.New[object.Key]()
	for _, copied := range i.copies {
		copies.Add(copied.Object)
		if record.Paused(copied.Object) {
			paused.Insert(copied.Source)
		}
	}
	tally := fate.Tally{Keeper: i.keeper, Copies: copies, Settled: func(key object.Key) bool { return !paused.Has(key) }}
	for _, source := range i.sources {
		tally.Sources = append(tally.Sources, source.Object)
	}
	doubts := map[string]fate.Doubts{}
	census := fate.Census{
		Plan: i.plan, Keeper: i.keeper, Copies: copies,
		Doubts: func(tenant string) fate.Doubts {
			if _, known := doubts[tenant]; !known {
				doubts[tenant] = tally.Doubts(tenant)
			}
			return doubts[tenant]
		},
		Source:  func(key object.Key) *object.Object { return i.sources[key].Object },
		Settled: func(object.Key) bool { return false }, // Only the agent knows.
		Knows:   func(tenant, _ string) bool { return tenants.Has(tenant) },
	}
	for _, copied := range i.related {
		stray := census.Judge(copied.Object, copied.resource)
		if stray.Left == "" && !stray.Step.Delete {
			continue
		}
		left := orphan{
			Definition: definition, Copy: copied.String(), Bound: tenants.Has(stray.Witness.Tenant),
			Related: copied.resource.GroupResource().String(), Reason: stray.Left,
			at: copied.located, resource: copied.resource.GroupVersionResource, shared: stray.Shared,
		}
		if stray.Witness.Name != "" {
			left.Source = stray.Witness.String()
		}
		found = append(found, left)
	}
	return found
}
