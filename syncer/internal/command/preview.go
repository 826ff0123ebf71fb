package command

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// This file is render --object. It takes an object through kcp, the rules and the service cluster.

// order returns the object as the agent would read it.
func (r *renderer) order(command *cobra.Command, p *plan.Plan) (*object.Object, error) {
	kind, file := p.Tenant.GroupVersionKind().GroupKind(), r.objects[0].File
	documents := slices.DeleteFunc(r.objects, func(d manifest.Document) bool {
		return d.GroupVersionKind().GroupKind() != kind
	})
	if len(documents) == 0 {
		return nil, fmt.Errorf("--object: %s holds no %s", file, kind)
	} else if len(documents) > 1 {
		command.PrintErrf("Rendering the first of %d objects.\n", len(documents))
	}
	document := documents[0]
	if metadata := (object.Path{"metadata"}).MakeMap(document.Object); !p.Tenant.Namespaced {
		delete(metadata, "namespace")
	} else if metadata["namespace"] == nil || metadata["namespace"] == "" {
		metadata["namespace"] = metav1.NamespaceDefault
	}
	if prefix := document.GetGenerateName(); prefix != "" && document.GetName() == "" {
		document.SetName(prefix + "xxxxx")
	}

	served := p.AsServed()
	version := document.GroupVersionKind().Version
	dropped, faults, err := admission.Create(command.Context(), document.Object, served, version)
	for _, path := range dropped {
		command.PrintErrln(finding{document.At(path), severityWarning, path,
			"tenants have no such field, so kubectl refuses the object, and other clients lose the field"})
	}
	for _, fault := range faults {
		command.PrintErrf("%s: %s\n", document.At(fault.Field), strings.TrimPrefix(fault.Error(), "<nil>: "))
		err = fmt.Errorf("the tenant's server would refuse the object; faults found: %d", len(faults))
	}
	if err != nil {
		return nil, err
	}
	if document.GroupVersionKind().Version != p.Tenant.Version { // It is read with the synced version's defaults.
		document.SetGroupVersionKind(p.Tenant.GroupVersionKind())
		_, _, _ = admission.Create(command.Context(), document.Object, served, p.Tenant.Version)
	}

	tenant := cmp.Or(r.tenant.ClusterName, document.GetAnnotations()[kcp.TenantAnnotation], sampleTenant)
	annotation := tenant
	if object.IsCluster(tenant) {
		annotation = ""
	}
	record.Annotate(kcp.TenantAnnotation, annotation).Apply(document.Object)
	source, err := object.Parse(string(object.Encode(document.Object)))
	if err == nil {
		source.Tenant = tenant
	}
	return source, err
}

func (r *renderer) namesOf(p *plan.Plan, name string) plan.TenantNames {
	tenant := plan.TenantNames{ClusterName: name}
	if p.TenantPaths && object.IsCluster(name) {
		tenant.ClusterPath = name
	} else if p.TenantPaths {
		tenant.ClusterPath = r.tenant.ClusterPath
	}
	return tenant
}

// tellOfQuotas takes the mutated source.
func tellOfQuotas(command *cobra.Command, p *plan.Plan, mutated string, tenant plan.TenantNames) error {
	for _, q := range p.Quotas {
		amount, amountErr := q.Amount.Of(command.Context(), mutated, tenant)
		limit, limitErr := q.Max.Of(command.Context(), "{}", tenant)
		if err := cmp.Or(amountErr, limitErr); err != nil {
			return err
		}
		command.PrintErrf("It takes %s of the %s that the quota %q allows.\n", quota.Like(amount, limit), &limit, q.Name)
	}
	return nil
}

func tellOfNamespace(
	command *cobra.Command, p *plan.Plan, source *object.Object, tenant plan.TenantNames, name string,
) error {
	if name == "" {
		return nil
	}
	labels, err := p.NamespaceLabels(command.Context(), source, tenant, nil)
	if len(labels) > 0 {
		command.PrintErrf("The namespace %s gets the labels %s.\n", name, labels)
	}
	for _, seed := range p.Namespaces.Seeds {
		content, seedErr := seed.Render(command.Context(), tenant, name)
		if err = cmp.Or(err, seedErr); seedErr == nil {
			command.PrintErrf("The namespace %s is seeded with %s\n", name, object.Encode(content))
		}
	}
	return err
}

func (r *renderer) copyOf(command *cobra.Command, result compiled) (map[string]any, error) {
	ctx, p := command.Context(), result.plan
	source, err := r.order(command, p)
	if err != nil {
		return nil, err
	}
	tenant := r.namesOf(p, source.Tenant)
	if !p.Sync {
		return nil, errors.New("the object would get no copy, since sync is off")
	}
	if !p.ResourceFilter.Matches(source.Labels()) {
		return nil, errors.New("the object would get no copy, since it does not match spec.filter.resource")
	}
	key, placeErr := p.Place(ctx, source, tenant)
	payload, mutated, err := p.Rules.Payload(ctx, source, plan.Target{Tenant: tenant, Type: p.Service, Key: key})
	if err := cmp.Or(placeErr, err); err != nil {
		return nil, err
	}
	if lost := p.Fit(payload, source); len(lost) > 0 {
		command.PrintErrf("The kind has no such fields, so they are left out: %s.\n", strings.Join(lost, ", "))
	}
	if key, err = r.guessReferences(command, p, source, payload, key); err != nil {
		return nil, err
	}
	err = cmp.Or(tellOfQuotas(command, p, mutated, tenant), tellOfNamespace(command, p, source, tenant, key.Namespace))
	if err != nil {
		return nil, err
	}
	for _, request := range p.Requests {
		if value, asked := source.Annotations()[request]; asked {
			command.PrintErrf("The request %s=%s follows once the copy is there.\n", request, value)
		}
	}

	goal := merge.Goal{Marks: record.MarksFor(source.Key, r.agent, tenant.ClusterPath), Mode: p.Rules.Mode, Shape: p.Shape}
	write, err := goal.Compose(payload, p.Service.GroupVersionKind(), key)
	if err != nil {
		return nil, err
	}
	record.Annotate(record.Annotation, "").Apply(write.Content)
	if p.BuiltIn { // Its defaults and rules are in the API server's code.
		return write.Content, nil
	}
	_, faults, err := admission.Create(ctx, write.Content, result.source, p.Service.Version)
	if len(faults) > 0 {
		err = fmt.Errorf("the service cluster would refuse the copy: %w", faults.ToAggregate())
	}
	return write.Content, err
}
