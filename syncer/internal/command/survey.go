package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A survey pairs one definition's sources with their copies, for the commands that only look.
// Both sides are read at once, so an order that is just being made can show without one of the two.
type survey struct {
	inventory
	definition *definition
	pairs      []pair
}

// A pair has a source, a copy, or both.
type pair struct {
	// key is the source's.
	key    object.Key
	source located
	copied linkedCopy
	// unseen is set if there may be a source, although none was found.
	unseen bool
}

// survey tells standard error of the tenants whose sources it cannot see.
func (a *agent) survey(command *cobra.Command, def *definition, bodies bool) (found survey, err error) {
	ctx := command.Context()
	defer begin(command, "Listing "+def.Name, 0).stop()
	if found.inventory, err = a.emptyInventory(ctx, def); err != nil {
		return found, err
	}
	found.definition = def

	var copying errgroup.Group
	var copies []linkedCopy
	empty := found.inventory
	copying.Go(func() (err error) {
		copies, err = a.listCopies(ctx, empty, apiserver.Query{MetadataOnly: !bodies})
		return err
	})
	query := apiserver.Query{Resource: found.plan.Tenant.GroupVersionResource, MetadataOnly: !bodies}
	a.listClusters(ctx, def, query, &found.inventory)
	shardErr := a.listEachWorkspace(ctx, query, &found.inventory)
	if err := cmp.Or(copying.Wait(), shardErr); err != nil {
		return found, fmt.Errorf("%s: %w", def.Name, err)
	}
	for _, tenant := range slices.Sorted(maps.Keys(found.skipped)) {
		command.PrintErrf("The sources of %s are out of sight in %v.\n", def.Name, found.skipped[tenant])
	}

	found.copies, found.pairs = copies, make([]pair, 0, len(copies))
	shows := func(source object.Key) bool {
		server := found.shown[source.Tenant]
		return server != nil && server.Reaches(source.Namespace)
	}
	paired := sets.New[object.Key]()
	for _, copied := range copies {
		source := found.sources[copied.Source]
		paired.Insert(copied.Source)
		found.pairs = append(found.pairs, pair{copied.Source, source, copied, source.Object == nil && !shows(copied.Source)})
	}
	for key, source := range found.sources {
		if paired.Has(key) {
			continue
		}
		if _, delivered := record.Related(source.Object); !delivered && found.keeper.Elsewhere(source.Object) == "" {
			found.pairs = append(found.pairs, pair{key: key, source: source})
		}
	}
	found.pairs = slices.DeleteFunc(found.pairs, func(p pair) bool { return a.tenant != "" && p.key.Tenant != a.tenant })
	slices.SortFunc(found.pairs, func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.key.Tenant, b.key.Tenant),
			cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
	return found, nil
}

// listEachWorkspace is quicker than the pages of one list across them all, and reads each by its own schema.
func (a *agent) listEachWorkspace(ctx context.Context, query apiserver.Query, found *inventory) error {
	var mu sync.Mutex // guards found
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for tenant, workspace := range a.workspaces {
		if !a.covers(tenant) {
			continue
		}
		own := query
		own.Tenant, own.Eager = tenant, true
		group.Go(func() error {
			sources, _, err := workspace.Endpoint.List(ctx, own, found.plan.Tenant.Kind)
			mu.Lock()
			defer mu.Unlock()
			found.addSources(sources, workspace.Endpoint)
			if err == nil {
				found.shown[tenant] = workspace.Endpoint
			}
			return failure.Wrap(ignoreNotFound(err), "%s", tenant) // Its binding may lack the kind.
		})
	}
	return group.Wait()
}
