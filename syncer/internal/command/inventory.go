package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// An inventory is what one definition has on both sides.
type inventory struct {
	// plan is for the revision that tenants have. Unless current is set, that is an earlier one, or none.
	plan    *plan.Plan
	current bool
	// identity is that of the export now.
	identity string
	keeper   record.Keeper
	roster   split.Roster
	copies   []linkedCopy
	sources  map[object.Key]located
	related  []relatedCopy
	// shown holds the tenants whose sources have been listed one by one. skipped says why the copies of some tenants are
	// left out.
	shown   map[string]*apiserver.Server
	skipped map[string]error
}

// A linkedCopy is one of the agent's copies. Its record has no Source until it has been taken over.
type linkedCopy struct {
	*object.Object
	record.Link
}

// located is an object with the server that has it.
type located struct {
	*object.Object

	endpoint *apiserver.Server
}

func (i inventory) exists(source object.Key) bool { return i.sources[source].Object != nil }

func (i inventory) empty() bool { return len(i.copies)+len(i.related) == 0 }

// inventory fails if workspaces have copies, and some of their sources could be out of sight. With orphansOnly it reads
// only metadata, the related copies too, and no sources if there are no copies.
func (a *agent) inventory(ctx context.Context, def *definition, orphansOnly bool) (found inventory, err error) {
	if found, err = a.emptyInventory(ctx, def); err != nil {
		return found, err
	}

	// A source exists before its copy, and that before its related copies, so in this order nothing new looks orphaned.
	if orphansOnly {
		if err := a.findRelated(ctx, def, &found); err != nil {
			return found, fmt.Errorf("%s: %w", def.Name, err)
		}
	}
	found.copies, err = a.listCopies(ctx, found, apiserver.Query{MetadataOnly: orphansOnly})
	if err != nil || orphansOnly && found.empty() {
		return found, err
	}

	query := apiserver.Query{Resource: found.plan.Tenant.GroupVersionResource, MetadataOnly: orphansOnly}
	a.listClusters(ctx, def, query, &found)
	found.keep(func(tenant string) bool {
		switch {
		case a.covers(tenant), a.tenant != "":
		case object.IsCluster(tenant):
			found.skipped["clusters"] = errors.New("the copies of plain clusters; add --tenant-clusters")
		default:
			found.skipped["workspaces"] = errors.New("the copies of workspaces; add the agent's flags for kcp")
		}
		return a.covers(tenant) && found.skipped[tenant] == nil
	})
	return found, failure.Wrap(a.listWorkspaces(ctx, query, &found), "%s: cannot tell which sources exist", def.Name)
}

func (a *agent) emptyInventory(ctx context.Context, def *definition) (found inventory, err error) {
	found.sources, found.skipped = map[object.Key]located{}, map[string]error{}
	found.shown, found.roster = map[string]*apiserver.Server{}, a.roster(def)
	tenancyID := record.RegistryID(a.namespace)
	if a.kcp == nil {
		found.plan, _, err = a.offered(ctx, def)
	} else if found.plan, err = a.plan(ctx, def); err == nil {
		tenancyID, err = a.followExport(ctx, def, &found)
	}
	if err == nil {
		found.keeper, err = a.keeper(ctx, tenancyID, found.plan.Tenant.GroupResource(), found.plan.Region)
	}
	return found, err
}

func (a *agent) followExport(ctx context.Context, def *definition, found *inventory) (tenancyID string, _ error) {
	served, err := a.kcp.Served(ctx, found.plan.Tenant.GroupResource())
	if err != nil {
		return "", err
	}
	_, theirs, err := served.Last(ctx, def, found.plan.Tenant.GroupResource())
	if theirs != nil {
		found.plan = found.plan.Succeeding(theirs).Serving(theirs)
	}
	found.current, found.identity = served.Revision == found.plan.Publication.Revision, served.Identity
	return served.TenancyID, err
}

// keep drops the copies of all but some tenants.
func (i *inventory) keep(kept func(tenant string) bool) {
	i.copies = slices.DeleteFunc(i.copies, func(c linkedCopy) bool { return !kept(c.Source.Tenant) })
	i.related = slices.DeleteFunc(i.related, func(c relatedCopy) bool {
		return !kept(cmp.Or(c.Tenant, record.TenantOf(c.Object)))
	})
}

func (i *inventory) addSources(sources []*object.Object, at *apiserver.Server) {
	for _, source := range sources {
		i.sources[source.Key] = located{source, at}
	}
}

func (a *agent) listClusters(ctx context.Context, def *definition, query apiserver.Query, found *inventory) {
	wanted := func(c plainCluster) bool { return c.syncs(def) }
	maps.Copy(found.skipped, a.eachCluster(ctx, wanted,
		func(ctx context.Context, c plainCluster, server *apiserver.Server) (func(), error) {
			sources, _, err := server.List(ctx, query, found.plan.Tenant.Kind)
			if apierrors.IsNotFound(err) { // Its copies are out of sight.
				return func() {}, nil
			}
			return func() {
				found.addSources(sources, server)
				found.shown[c.Tenant()] = server
			}, failure.Wrap(err, "cannot tell which sources exist")
		}))
}

func (a *agent) listWorkspaces(ctx context.Context, query apiserver.Query, found *inventory) error {
	served, lacking := false, false
	for _, shard := range a.shards() {
		sources, _, err := shard.List(ctx, query, found.plan.Tenant.Kind)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", shard.URL, err)
		}
		served = served || err == nil
		lacking = lacking || err != nil && !kcp.HasNoTenants(ctx, shard)
		found.addSources(sources, shard)
	}
	theirs := inventory{copies: slices.Clone(found.copies), related: slices.Clone(found.related)}
	theirs.keep(func(tenant string) bool { return !object.IsCluster(tenant) })
	if (!served || lacking) && !theirs.empty() {
		return errors.New("the kind is not served at every endpoint that has tenants, or there is none")
	}
	return nil
}

var metadataOnly = apiserver.Query{MetadataOnly: true}

// listCopies fills in the query's resource.
func (a *agent) listCopies(ctx context.Context, found inventory, query apiserver.Query) (copies []linkedCopy, _ error) {
	query.Resource = found.plan.Service.GroupVersionResource
	candidates, _, err := a.List(ctx, query, found.plan.Service.Kind)
	copies = slices.Grow(copies, len(candidates))
	for _, candidate := range candidates {
		link, ours := found.keeper.Ours(candidate)
		if ours && !a.ofOtherPartition(found, link.Source.Tenant, link.Record.Owner) {
			copies = append(copies, linkedCopy{candidate, link})
		}
	}
	return copies, err
}
