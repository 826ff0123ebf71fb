package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

type joining struct {
	installation
	namespaces                  []string
	definitionSelector, account string
}

func newJoin() *cobra.Command {
	var (
		j      joining
		output format
	)
	command := &cobra.Command{
		Use:   "join NAME",
		Short: "Print what a plain cluster's administrator applies to become a tenant",
		Long: "It prints the CRDs, a ServiceAccount and the roles that the selected definitions need. " +
			"If the TenantCluster NAME exists, its namespaces and its selector are the defaults.",
		Example: "  syncvisor join acme --namespaces shop > join.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			invitation, err := j.invite(command, names[0])
			if err != nil {
				return err
			}
			return output.printManifests(command, invitation.Manifests())
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&j.namespaces, "namespaces", nil, "the tenant's namespaces to serve (default all)")
	flags.StringVar(&j.definitionSelector, "definition-selector", "",
		"label selector for the definitions that the tenant gets (default all)")
	flags.StringVar(&j.account, "account", "", "the ServiceAccount that the cluster has from joining another agent")
	j.register(command)
	output.register(command)
	return command
}

func (j *joining) invite(command *cobra.Command, name string) (invitation cluster.Invitation, err error) {
	ctx := command.Context()
	if err := j.identify(ctx); err != nil {
		return invitation, err
	}
	if j.account != "" && len(validation.IsDNS1123Subdomain(j.account)) > 0 {
		return invitation, fmt.Errorf("--account: %q cannot be the name of a ServiceAccount", j.account)
	}
	invitation.Agent, invitation.Account = j.name, j.account
	if invitation.ServiceID, err = cluster.IDOf(ctx, j.Server); err != nil {
		return invitation, err
	}
	if invitation.Registration, err = j.registration(command, name); err != nil {
		return invitation, err
	}
	selector, selectorErr := invitation.Registration.Selector()
	all, err := j.definitions(ctx, j.selector)
	if err := cmp.Or(selectorErr, err); err != nil {
		return invitation, err
	}

	for _, def := range all {
		if !selector.Matches(labels.Set(def.Labels)) || j.runByOthers(def) {
			continue
		}
		p, revision, err := j.offered(ctx, def)
		if invalid := plan.Verdict(def) == metav1.ConditionFalse && def.Status.RunningGeneration == 0; invalid {
			command.PrintErrf("Skipping %s, which is not valid.\n", def.Name)
			continue
		} else if err != nil {
			return invitation, err
		}
		invitation.Plans = append(invitation.Plans, p)
		invitation.CRDs = append(invitation.CRDs, cluster.Mark(p.AsServed(), revision, j.name))
	}
	if len(invitation.Plans) == 0 {
		return invitation, fmt.Errorf("the cluster would get nothing, since no definition of the agent %s/%s is selected",
			j.namespace, j.name)
	}
	invitation.ClusterScoped = j.scopes(ctx, invitation.Plans).Has
	if len(invitation.Registration.Spec.Namespaces) == 0 && slices.ContainsFunc(invitation.Plans, syncsSecrets) {
		command.PrintErrln("This grants the Secrets of every namespace. To grant fewer, set --namespaces.")
	}
	return invitation, nil
}

func syncsSecrets(p *plan.Plan) bool {
	isSecret := func(e *plan.Entry) bool { return object.IsSecret(e.On(object.TenantSide)) }
	return p.Sync && slices.ContainsFunc(p.Related, isSecret)
}

// registration returns the TenantCluster as it is to be, all but its clusterID.
func (j *joining) registration(command *cobra.Command, name string) (*cluster.Registration, error) {
	known, err := j.registrations(command.Context())
	if err != nil {
		return nil, err
	}
	r := &cluster.Registration{}
	r.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("TenantCluster"))
	r.Namespace, r.Name = j.namespace, name
	r.Spec.KubeconfigSecretRef = v1alpha1.KubeconfigReference{Name: name, Key: "kubeconfig"}
	secret := object.Key{Namespace: j.namespace, Name: name}
	if existing := known[r.Tenant()]; existing != nil {
		r.Spec = existing.Spec
	} else if _, err := j.GetMetadata(command.Context(), object.Secrets, secret); err == nil {
		return nil, fmt.Errorf("the namespace %s has a Secret %s, which registering would overwrite; choose another name",
			j.namespace, name)
	}

	if command.Flags().Changed("namespaces") {
		if err := j.confine(command, r); err != nil {
			return nil, err
		}
	}
	if command.Flags().Changed("definition-selector") {
		if r.Spec.DefinitionSelector, err = metav1.ParseToLabelSelector(j.definitionSelector); err != nil {
			return nil, fmt.Errorf("--definition-selector takes a selector such as tier=basic, or tier notin (gold): %w", err)
		}
	}

	r.Spec.ClusterID = "unknown"
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&r.TenantCluster) // It is a plain struct.
	r.Spec.ClusterID = ""
	if faults := manifest.AdmitTenantCluster(command.Context(), content); len(faults) > 0 {
		return nil, errors.New(strings.TrimPrefix(faults[0].Field+": "+faults[0].Detail, "<nil>: "))
	}
	return r, nil
}

// confine applies --namespaces. It refuses an empty list, since an unset shell variable would grant every namespace.
func (j *joining) confine(command *cobra.Command, r *cluster.Registration) error {
	if len(j.namespaces) == 0 {
		return errors.New("--namespaces is empty; to serve all, leave it out, and spec.namespaces of the TenantCluster too")
	}
	wanted := sets.New[string]()
	for _, name := range j.namespaces {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--namespaces: %q is not the name of a namespace", name)
		}
		wanted.Insert(name)
	}
	if dropped := sets.New(r.Spec.Namespaces...).Difference(wanted); len(dropped) > 0 {
		command.PrintErrf("Applying this leaves the agent's Role and RoleBinding in %s. Have the tenant delete them.\n",
			strings.Join(sets.List(dropped), ", "))
	}
	r.Spec.Namespaces = sets.List(wanted)
	return nil
}

// scopes returns the related resources that have no namespace. One that no definition publishes is taken to be like
// its counterpart in the service cluster.
func (j *joining) scopes(ctx context.Context, plans []*plan.Plan) sets.Set[schema.GroupResource] {
	clusterScoped := sets.New[schema.GroupResource]()
	for _, p := range plans {
		for _, entry := range p.Related {
			if typ, err := j.Discover(ctx, entry.On(object.ServiceSide)); err == nil && !typ.Namespaced {
				clusterScoped.Insert(entry.On(object.TenantSide).GroupResource())
			}
		}
	}
	for _, p := range plans {
		clusterScoped.Delete(p.Tenant.GroupResource())
		if !p.Tenant.Namespaced {
			clusterScoped.Insert(p.Tenant.GroupResource())
		}
	}
	return clusterScoped.Delete(object.Secrets.GroupResource())
}

// printManifests writes what kubectl takes: YAML documents, or as JSON a List.
func (f *format) printManifests(command *cobra.Command, objects []runtime.Object) error {
	var items []map[string]any
	var documents []string
	for _, obj := range objects {
		content, _ := object.Decode(string(object.Encode(obj))) // It has just been encoded.
		delete(content, "status")
		text, err := yaml.Marshal(content)
		if err != nil {
			return err
		}
		items, documents = append(items, content), append(documents, string(text))
	}
	if *f == "json" {
		return f.print(command, map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, nil)
	}
	_, err := io.WriteString(command.OutOrStdout(), strings.Join(documents, "---\n"))
	return err
}
