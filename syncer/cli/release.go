package cli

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
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/publish"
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
		Long:  "NAME is a definition that has been deleted or has sync switched off, or its published resource as plural.group. Nothing is deleted.",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			if err := a.connect(ctx); err != nil {
				return err
			}
			resources, err := a.retired(ctx, names[0])
			if err != nil {
				return err
			}
			jobs, err := a.releases(ctx, resources)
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
func (a *agent) retired(ctx context.Context, name string) ([]schema.GroupResource, error) {
	all, err := a.listDefinitions(ctx, "")
	offered, offeredErr := a.publisher.Resources()
	export, exportErr := a.provider.Export()
	if err := cmp.Or(err, offeredErr, exportErr); err != nil {
		return nil, err
	}
	named := []schema.GroupResource{schema.ParseGroupResource(name)}
	for _, published := range export.Schemas.All() {
		if published.Annotation(plan.DefinitionAnnotation) == name {
			named = append(named, publish.ResourceOf(published.Name))
		}
	}
	for _, def := range all {
		if def.Name == name {
			named = append(named, publish.ResourceOf(def.Status.ResourceSchemaName))
		}
	}
	resources := slices.DeleteFunc(offered, func(resource schema.GroupResource) bool {
		return resource.Group == "" || !slices.Contains(named, resource)
	})

	for _, def := range all {
		off := def.Spec.Synchronization != nil && !def.Spec.Synchronization.Enabled && !meta.IsStatusConditionTrue(def.Status.Conditions, v1alpha1.ConditionSyncing)
		if !off && (def.Name == name || slices.ContainsFunc(resources, func(r schema.GroupResource) bool { return a.mayPublish(ctx, def, r) })) {
			return nil, fmt.Errorf("the PublishedResource %s still syncs; delete it, or set synchronization.enabled to false and wait for Syncing=False", def.Name)
		}
	}
	if len(resources) == 0 {
		return nil, fmt.Errorf("the APIExport has no resource that %s stands for; name it as plural.group", name)
	}
	return resources, nil
}

// mayPublish also covers a definition that syncs against a schema which it did not publish.
func (a *agent) mayPublish(ctx context.Context, def *definition, resource schema.GroupResource) bool {
	if def.Status.ResourceSchemaName != "" {
		return publish.ResourceOf(def.Status.ResourceSchemaName) == resource
	}
	p, err := a.plan(ctx, def)
	return err == nil && p.Tenant.GroupResource() == resource
}

// releases finds the holds on the retired resources' own objects, and on the originals that they used.
func (a *agent) releases(ctx context.Context, retired []schema.GroupResource) ([]job, error) {
	visible, err := a.publisher.Resources()
	if err != nil {
		return nil, err
	}
	var jobs []job
	for _, endpoint := range a.provider.Endpoints() {
		for _, resource := range slices.DeleteFunc(slices.Clone(visible), func(r schema.GroupResource) bool { return r.Resource == "events" }) {
			without := func(object *kube.Object) (kube.Change, error) {
				holds := link.HoldsOn(object, link.Primary)
				for _, holder := range retired {
					if holds = holds.Without(holder.String()); holder == resource {
						holds = holds.Without(link.Primary)
					}
				}
				return holds.Change(object)
			}
			served, objects, err := listAnyVersion(ctx, endpoint, resource)
			if err != nil {
				return nil, err
			}
			for _, object := range objects {
				if change, _ := without(object); !change.Empty() && slices.Contains(object.Finalizers(), link.Finalizer) {
					jobs = append(jobs, job{resource.String() + " " + object.String(), func() error { return rewrite(ctx, endpoint, served, object.Key, without) }})
				}
			}
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	return jobs, nil
}

func listAnyVersion(ctx context.Context, server *kube.Server, resource schema.GroupResource) (served schema.GroupVersionResource, objects []*kube.Object, err error) {
	versions, err := server.Versions(ctx, resource.Group)
	for _, version := range versions {
		served = resource.WithVersion(version)
		if objects, _, err = server.List(ctx, kube.Query{Resource: served, MetadataOnly: true}, ""); !apierrors.IsNotFound(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) { // No tenant at this endpoint has it.
		err = nil
	}
	return served, objects, err
}

// rewrite applies a change that is worked out afresh from the object's latest version.
func rewrite(ctx context.Context, server *kube.Server, resource schema.GroupVersionResource, key kube.Key, change func(*kube.Object) (kube.Change, error)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object, err := server.Get(ctx, resource, key)
		if err != nil {
			return ignoreGone(err, key)
		}
		next, err := change(object)
		if err == nil && !next.Empty() {
			_, err = server.Patch(ctx, resource, object, next)
		}
		return ignoreGone(err, key)
	})
}

func ignoreGone(err error, key kube.Key) error {
	if kube.IsGone(err, key.Name) {
		return nil
	}
	return err
}
