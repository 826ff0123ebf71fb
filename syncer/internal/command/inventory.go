package command

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// An inventory is what one definition has on both sides.
type inventory struct {
	// plan is for the revision that tenants have. Unless current is set, that is an earlier one, or none.
	plan    *plan.Plan
	current bool
	// identity is that of the export now.
	identity string
	keeper   record.Keeper
	copies   []linkedCopy
	sources  map[object.Key]located
	related  []relatedCopy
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

// inventory fails if there are copies, and some of their sources could be out of sight.
// With orphansOnly it reads only metadata, the related copies too, and no sources if there are no copies.
func (a *agent) inventory(ctx context.Context, def *definition, orphansOnly bool) (found inventory, err error) {
	found.plan, err = a.plan(ctx, def)
	if err != nil {
		return found, err
	}
	served, err := a.tenancy.Served(ctx, found.plan.Tenant.GroupResource())
	if err != nil {
		return found, err
	}
	_, theirs, err := served.Last(ctx, def, found.plan.Tenant.GroupResource())
	if err != nil {
		return found, err
	}
	if theirs != nil {
		found.plan = found.plan.Succeeding(theirs).Serving(theirs)
	}
	found.current, found.identity = served.Revision == found.plan.Publication.Revision, served.Identity
	found.keeper = record.NewKeeper(a.namespace, a.name, served.TenancyID, found.plan.Tenant.GroupResource())

	// A source exists before its copy, and that before its related copies, so in this order nothing new looks orphaned.
	if orphansOnly {
		if found.related, err = a.relatedCopies(ctx, found); err != nil {
			return found, fmt.Errorf("%s: %w", def.Name, err)
		}
	}
	query := apiserver.Query{Resource: found.plan.Service.GroupVersionResource, MetadataOnly: orphansOnly}
	candidates, _, err := a.List(ctx, query, found.plan.Service.Kind)
	for _, candidate := range candidates {
		if link, ours := found.keeper.Ours(candidate); ours {
			found.copies = append(found.copies, linkedCopy{candidate, link})
		}
	}
	if err != nil || orphansOnly && found.empty() {
		return found, err
	}
	query.Resource, found.sources = found.plan.Tenant.GroupVersionResource, map[object.Key]located{}
	endpoints := a.tenancy.Endpoints()
	complete := len(endpoints) > 0
	for _, endpoint := range endpoints {
		sources, _, err := endpoint.Server().List(ctx, query, found.plan.Tenant.Kind)
		if err != nil && !apierrors.IsNotFound(err) {
			return found, fmt.Errorf("%s: cannot tell which sources exist: %s: %w", def.Name, endpoint.Server().URL, err)
		}
		complete = complete && err == nil
		for _, source := range sources {
			found.sources[source.Key] = located{source, endpoint.Server()}
		}
	}
	if !complete && !found.empty() {
		err = errors.New("the kind is not served at every endpoint, or there is none")
	}
	return found, failure.Wrap(err, "%s: cannot tell which sources exist", def.Name)
}
