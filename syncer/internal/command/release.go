package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

func newRelease() *cobra.Command {
	var (
		a      agent
		w      writer
		output format
	)
	command := &cobra.Command{
		Use:   "release NAME",
		Short: "Remove the finalizers of a retired definition from tenants' objects",
		Long: "NAME is a definition that has been deleted or has sync switched off, " +
			"or its published resource as plural.group. Nothing is deleted.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			if err := a.connect(ctx); err != nil {
				return err
			}
			jobs, err := a.releases(ctx, names[0])
			if err != nil {
				return err
			}
			return w.perform(command, &output, "released", jobs)
		},
	}
	a.register(command)
	w.register(command)
	output.register(command)
	return command
}

// retired returns the resources that a name stands for, and fails while any definition syncs one of them.
func (a *agent) retired(ctx context.Context, name string) (retired, reachable []schema.GroupResource, _ error) {
	all, err := a.definitions(ctx, "")
	reachable, named, tenancyErr := a.tenancy.Resources(ctx, name)
	if err := cmp.Or(err, tenancyErr); err != nil {
		return nil, nil, err
	}
	named = append(named, schema.ParseGroupResource(name))
	for _, def := range all {
		if def.Name == name {
			named = append(named, plan.ResourceOf(def.Status.ResourceSchemaName))
		}
	}
	retired = slices.DeleteFunc(slices.Clone(reachable), func(resource schema.GroupResource) bool {
		return resource.Group == "" || !slices.Contains(named, resource)
	})

	for _, def := range all {
		off := def.Spec.Synchronization != nil && !def.Spec.Synchronization.Enabled &&
			!meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionSyncing)
		if !off && (def.Name == name || slices.Contains(retired, a.resourceOf(ctx, def))) {
			return nil, nil, fmt.Errorf("the PublishedResource %s still syncs; "+
				"delete it, or set synchronization.enabled to false and wait for Syncing=False", def.Name)
		}
	}
	if len(retired) == 0 {
		return nil, nil, fmt.Errorf("the APIExport has no resource that %s stands for; name it as plural.group", name)
	}
	return retired, reachable, nil
}

// resourceOf also covers a definition that syncs a kind which others have published.
func (a *agent) resourceOf(ctx context.Context, def *definition) schema.GroupResource {
	if def.Status.ResourceSchemaName == "" {
		if p, err := a.plan(ctx, def); err == nil {
			return p.Tenant.GroupResource()
		}
	}
	return plan.ResourceOf(def.Status.ResourceSchemaName)
}

// releases finds the holds on the retired resources' own objects, and on the originals that they used.
func (a *agent) releases(ctx context.Context, name string) (jobs []job, _ error) {
	retired, reachable, err := a.retired(ctx, name)
	if err != nil {
		return nil, err
	}
	reachable = slices.DeleteFunc(reachable, func(r schema.GroupResource) bool { return r.Resource == "events" })
	for _, resource := range reachable {
		release := func(obj *object.Object) object.Change {
			holds := record.HoldsOn(obj, record.Primary)
			for _, holder := range retired {
				holds = holds.Without(holder.String())
			}
			if slices.Contains(retired, resource) {
				holds = holds.Without(record.Primary)
			}
			return holds.Change(obj)
		}
		for _, endpoint := range a.tenancy.Endpoints() {
			served, found, err := listAnyVersion(ctx, endpoint.Server(), resource)
			if err != nil && !apierrors.IsNotFound(err) { // An endpoint need not serve what none of its tenants has.
				return nil, err
			}
			for _, obj := range found {
				if !release(obj).Empty() && slices.Contains(obj.Finalizers(), record.Finalizer) {
					do := func() error { return rewrite(ctx, endpoint.Server(), served, obj.Key, release) }
					jobs = append(jobs, job{resource.String() + " " + obj.String(), do})
				}
			}
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	return jobs, nil
}

func listAnyVersion(
	ctx context.Context, server *apiserver.Server, resource schema.GroupResource,
) (served schema.GroupVersionResource, found []*object.Object, err error) {
	versions, err := server.Versions(ctx, resource.Group)
	for _, version := range versions {
		served = resource.WithVersion(version)
		found, _, err = server.List(ctx, apiserver.Query{Resource: served, MetadataOnly: true}, "")
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return served, found, err
}
