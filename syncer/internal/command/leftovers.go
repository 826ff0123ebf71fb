package command

import (
	"cmp"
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

// findRelated reads no bodies.
func (a *agent) findRelated(ctx context.Context, def *definition, found *inventory) error {
	list := func(ctx context.Context, side object.Side, server *apiserver.Server) (keep func(), _ error) {
		var copies []relatedCopy
		for _, resource := range found.plan.Destinations() {
			if resource.Side != side {
				continue
			}
			all, _, err := server.List(ctx, apiserver.Query{Resource: resource.GroupVersionResource, MetadataOnly: true}, "")
			if err != nil && !apierrors.IsNotFound(err) { // A kind that is not served has no objects.
				return nil, fmt.Errorf("%s: %w", server.URL, err)
			}
			for _, candidate := range all {
				rec, ours := found.keeper.Related(candidate)
				if ours && !a.ofOtherPartition(*found, cmp.Or(candidate.Tenant, record.TenantOf(candidate)), rec.Owner) {
					copies = append(copies, relatedCopy{located{candidate, server}, resource})
				}
			}
		}
		return func() { found.related = append(found.related, copies...) }, nil
	}

	for _, server := range append(a.shards(), a.Server) {
		side := object.TenantSide
		if server == a.Server {
			side = object.ServiceSide
		}
		keep, err := list(ctx, side, server)
		if err != nil {
			return err
		}
		keep()
	}
	found.skipped = a.eachCluster(ctx, func(c plainCluster) bool { return c.syncs(def) },
		func(ctx context.Context, _ plainCluster, server *apiserver.Server) (func(), error) {
			return list(ctx, object.TenantSide, server)
		})
	return nil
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
