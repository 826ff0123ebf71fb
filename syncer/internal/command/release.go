package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

// A release takes off the holds of some published resources.
type release struct {
	agent
	retired []schema.GroupResource
	// keeper spares the sources of other regions.
	keeper record.Keeper
	spared atomic.Int32
}

func newRelease() *cobra.Command {
	var (
		r      release
		w      writer
		output format
	)
	command := &cobra.Command{
		Use:   "release [NAME]",
		Short: "Remove the finalizers of a retired definition from tenants' objects, or all from a cluster that has left",
		Long: "NAME is a definition that has been deleted or has sync switched off, or its published resource as " +
			"plural.group. With --tenant, the definition may also be one that no longer syncs with that cluster, " +
			"and NAME may be left out. Nothing is deleted.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx, name := command.Context(), strings.Join(names, "")
			if name == "" && r.tenant == "" {
				return errors.New("name a definition, or with --tenant a cluster that has left")
			}
			if err := r.connect(ctx); err != nil {
				return err
			}
			listing := begin(command, "Listing", 0)
			jobs, unreached, err := r.jobs(ctx, name)
			listing.stop()
			if err != nil {
				return err
			}
			if spared := r.spared.Load(); spared > 0 {
				command.PrintErrf("Sources that are spared, since another region or agent than %s/%s holds them: %d.\n",
					r.namespace, r.name, spared)
			}
			if only := r.clusters[r.tenant]; only.Registration != nil && len(only.Spec.Namespaces) > 0 {
				command.PrintErrf("Only %s will be searched. To release objects in a namespace that was served earlier, "+
					"put it back in spec.namespaces.\n", strings.Join(only.Spec.Namespaces, ", "))
			}
			return errors.Join(append(unreached, w.perform(command, &output, "released", jobs))...)
		},
	}
	r.register(command)
	r.registerTenants(command)
	w.register(command)
	output.register(command)
	return command
}

// resources returns those that have been published, or that kcp lets the agent reach, and those of them that were
// published for a definition.
func (r *release) resources(ctx context.Context, name string) (reachable, named []schema.GroupResource, err error) {
	if r.kcp != nil {
		reachable, named, err = r.kcp.Resources(ctx, name)
	}
	if err != nil || !r.servesClusters {
		return reachable, named, err
	}
	published, err := cluster.Published(ctx, r.Server, r.namespace)
	for resource, definition := range published {
		if !slices.Contains(reachable, resource) {
			reachable = append(reachable, resource)
		}
		if definition == name || name == "" {
			named = append(named, resource)
		}
	}
	return reachable, named, err
}

// retire finds the resources that a name stands for, and fails while any definition syncs one of them.
func (r *release) retire(ctx context.Context, name string) (reachable []schema.GroupResource, _ error) {
	all, err := r.definitions(ctx, "")
	reachable, named, tenancyErr := r.resources(ctx, name)
	if err := cmp.Or(err, tenancyErr); err != nil {
		return nil, err
	}
	named = append(named, schema.ParseGroupResource(name))
	for _, def := range all {
		if def.Name == name {
			named = append(named, plan.ResourceOf(def.Status.ResourceSchemaName))
		}
	}
	r.retired = slices.DeleteFunc(slices.Clone(reachable), func(resource schema.GroupResource) bool {
		return resource.Group == "" || !slices.Contains(named, resource)
	})

	var region record.Region
	for _, def := range all {
		if def.Name == name {
			region = plan.RegionOf(def)
		}
		off := def.Spec.Synchronization != nil && !def.Spec.Synchronization.Enabled &&
			!meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionSyncing)
		off = off || object.IsCluster(r.tenant) && !r.clusters[r.tenant].syncs(def)
		if !off && (def.Name == name || slices.Contains(r.retired, r.resourceOf(ctx, def))) {
			return nil, fmt.Errorf("the PublishedResource %s still syncs; "+
				"delete it, or set synchronization.enabled to false and wait for Syncing=False", def.Name)
		}
	}
	if len(r.retired) == 0 {
		return nil, fmt.Errorf("tenants are offered no resource that %s stands for; name it as plural.group", name)
	}
	r.keeper, err = r.agent.keeper(ctx, "", schema.GroupResource{}, region)
	return reachable, err
}

// resourceOf also covers a definition that syncs a kind which others have published.
func (r *release) resourceOf(ctx context.Context, def *definition) schema.GroupResource {
	if def.Status.ResourceSchemaName == "" {
		if p, err := r.plan(ctx, def); err == nil {
			return p.Tenant.GroupResource()
		}
	}
	return plan.ResourceOf(def.Status.ResourceSchemaName)
}

// jobs also returns why some clusters could not be searched.
func (r *release) jobs(ctx context.Context, name string) (jobs []job, unreached []error, _ error) {
	switch only := r.clusters[r.tenant]; {
	case object.IsCluster(r.tenant) && only.Registration == nil:
		return nil, nil, fmt.Errorf("the namespace %s has no TenantCluster for %s, so its cluster is out of reach",
			r.namespace, r.tenant)
	case name == "" && (only.Registration == nil || !only.Leaving()):
		return nil, nil, fmt.Errorf("%s has not left; delete its TenantCluster first, or name a definition", r.tenant)
	}
	reachable, err := r.retire(ctx, name)
	if err != nil {
		return nil, nil, err
	}

	for _, shard := range r.shards() {
		more, refused, err := r.search(ctx, ctx, shard, reachable)
		if err != nil {
			return nil, nil, err
		}
		jobs, unreached = append(jobs, more...), append(unreached, refused...)
	}
	served := func(c plainCluster) bool { return len(c.Status.Resources.Tenant) > 0 }
	visit := func(brief context.Context, c plainCluster, at *apiserver.Server) (func(), error) {
		var resources []schema.GroupResource
		for _, resource := range c.Status.Resources.Tenant {
			resources = append(resources, schema.ParseGroupResource(resource))
		}
		more, refused, err := r.search(brief, ctx, at, resources)
		return func() { jobs, unreached = append(jobs, more...), append(unreached, refused...) }, err
	}
	failed := r.eachCluster(ctx, served, visit)
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	return jobs, slices.AppendSeq(unreached, maps.Values(failed)), nil
}

// search finds the holds on the retired resources' own objects, and on the originals that they used.
// A resource that is no longer granted keeps no other from being searched.
func (r *release) search(
	listing, writing context.Context, server *apiserver.Server, resources []schema.GroupResource,
) (jobs []job, refused []error, _ error) {
	for _, resource := range resources {
		if resource.Resource == "events" {
			continue
		}
		change := func(obj *object.Object) object.Change {
			holds := record.HoldsOn(obj, record.Primary)
			for _, holder := range r.retired {
				holds = holds.Without(holder.String())
			}
			if slices.Contains(r.retired, resource) && r.keeper.Elsewhere(obj) == "" {
				holds = holds.Without(record.Primary)
			}
			return holds.Change(obj)
		}
		served, found, err := server.ListAnyVersion(listing, resource)
		switch {
		case apierrors.IsForbidden(err):
			cause := printable(failure.Shorten(err.Error(), failure.MessageLimit))
			refused = append(refused, fmt.Errorf("%s: %s", server.URL, cause))
		case err != nil && !apierrors.IsNotFound(err): // An endpoint need not serve what none of its tenants has.
			return nil, nil, err
		}
		for _, obj := range found {
			if r.covers(obj.Tenant) && slices.Contains(r.retired, resource) && r.keeper.Elsewhere(obj) != "" {
				r.spared.Add(1)
			}
			if r.covers(obj.Tenant) && !change(obj).Empty() && slices.Contains(obj.Finalizers(), record.Finalizer) {
				do := func() error { return rewrite(writing, server, served, obj.Key, change) }
				jobs = append(jobs, job{resource.String() + " " + obj.String(), do})
			}
		}
	}
	return jobs, refused, nil
}
