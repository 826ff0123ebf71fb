package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/catalog"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

type renderer struct {
	compiler

	schema, unprojected, rights bool
	objectFile, agent           string
	workspace                   plan.Workspace
}

func newRender() *cobra.Command {
	var (
		r      renderer
		output format
	)
	command := &cobra.Command{
		Use:     "render FILE",
		Short:   "Print what a definition publishes, makes of an object, or needs rights on",
		Example: "  syncvisor render publishedresource.yaml --crd crd.yaml --object order.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, files []string) error {
			rendered, err := r.render(command, files)
			if err != nil {
				return err
			}
			return output.print(command, rendered, nil)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&r.schema, "ars", false, "print the APIResourceSchema instead of the CRD")
	flags.BoolVar(&r.unprojected, "no-projection", false, "leave out the projection")
	flags.StringVar(&r.objectFile, "object", "", "print the copy that the tenant's object in this file would become")
	flags.BoolVar(&r.rights, "rbac", false, "print the ClusterRole that the agent needs for this definition")
	flags.StringVar(&r.agent, "agent-name", "syncvisor", "the agent's name, for its marks")
	flags.StringVar(&r.workspace.ClusterName, "cluster-name", "", "the tenant's logical cluster, for --object (default from the object, or a sample)")
	flags.StringVar(&r.workspace.ClusterPath, "cluster-path", "root:tenant", "the tenant's workspace path, for --object")
	command.MarkFlagsMutuallyExclusive("ars", "object", "rbac")
	command.MarkFlagsMutuallyExclusive("no-projection", "object", "rbac")
	r.register(command)
	output.register(command)
	return command
}

func (r *renderer) render(command *cobra.Command, files []string) (any, error) {
	documents, err := r.read(command, files)
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		command.PrintErrf("Rendering the first of %d definitions.\n", len(documents))
	}
	result, err := r.compile(command.Context(), documents[0])
	if err != nil {
		return nil, err
	}
	for _, found := range findingsOf(documents[0], result) {
		if found.Severity != severityNote {
			command.PrintErrln(found)
		}
	}
	if result.plan == nil {
		return nil, fmt.Errorf("faults found: %d", len(result.faults))
	}

	published := result.plan.CRD
	if r.unprojected {
		published = &crd{TypeMeta: published.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: result.source.Name}, Spec: result.source.Spec}
	}
	switch {
	case r.rights:
		return rightsFor(result.definition.Name, result.plan), nil
	case r.objectFile != "":
		return r.copyOf(command, result.plan)
	case r.schema && r.unprojected:
		unsigned, err := plan.SchemaFor(published, result.source.Generation)
		if err != nil {
			return nil, err
		}
		return plan.Signed(unsigned, r.agent), nil
	case r.schema:
		return plan.Signed(result.plan.Schema, r.agent), nil
	}
	return withoutStatus(published)
}

func withoutStatus(published *apiextensionsv1.CustomResourceDefinition) (map[string]any, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(published)
	delete(content, "status")
	return content, err
}

func (r *renderer) copyOf(command *cobra.Command, p *plan.Plan) (map[string]any, error) {
	documents, err := manifest.Read(r.objectFile, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	kind := p.Tenant.GroupVersionKind().GroupKind()
	i := slices.IndexFunc(documents, func(d manifest.Document) bool { return d.GroupVersionKind().GroupKind() == kind })
	if i < 0 {
		return nil, fmt.Errorf("--object: %s holds no %s", documents[0].File, kind)
	}
	document := documents[i]
	if len(validation.IsDNS1123Subdomain(document.GetName())) > 0 {
		return nil, fmt.Errorf("%s: metadata.name: the object needs a name of lower-case letters, digits, hyphens and dots", document.At("metadata.name"))
	}
	if document.SetNamespace(cmp.Or(document.GetNamespace(), metav1.NamespaceDefault)); !p.Tenant.Namespaced {
		document.SetNamespace("")
	}
	encoded, err := document.MarshalJSON()
	if err != nil {
		return nil, err
	}
	source, err := kube.Parse(string(encoded), true)
	if err != nil {
		return nil, err
	}
	workspace := r.workspace
	source.Cluster = cmp.Or(workspace.ClusterName, source.Cluster, "1a2b3c4d5e6f7g8h")
	if workspace.ClusterName = source.Cluster; !p.WorkspacePaths {
		workspace.ClusterPath = ""
	}
	if !p.Sync || !p.ResourceFilter.Matches(source.Labels()) {
		return nil, errors.New("the object would get no copy: sync is off, or it does not match spec.filter.resource")
	}

	key, err := p.Place(source, workspace)
	if err != nil {
		return nil, err
	}
	payload, _, err := p.Rules.Payload(source, plan.Target{Type: p.Service, Key: key})
	if err != nil {
		return nil, err
	}
	labels, err := p.NamespaceLabels(source, workspace, nil)
	if err != nil {
		return nil, err
	}
	if len(labels) > 0 && key.Namespace != "" {
		command.PrintErrf("The namespace %s gets the labels %s.\n", key.Namespace, k8slabels.Set(labels))
	}
	content := kube.Dress(payload, p.Service.GroupVersionKind(), key)
	link.MarksFor(source.Key, r.agent, workspace.ClusterPath).Apply(content)
	return content, nil
}

// rightsFor returns what a definition needs in the service cluster, beyond what every agent has.
func rightsFor(name string, p *plan.Plan) rbacv1.ClusterRole {
	role := rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: "syncvisor:" + name},
		Rules:      []rbacv1.PolicyRule{},
	}
	grant := func(resource schema.GroupVersionResource, suffix string, verbs ...string) {
		i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == resource.Group && rule.Resources[0] == resource.Resource+suffix
		})
		if i < 0 {
			i, role.Rules = len(role.Rules), append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource + suffix}})
		}
		for _, verb := range verbs {
			if !slices.Contains(role.Rules[i].Verbs, verb) {
				role.Rules[i].Verbs = append(role.Rules[i].Verbs, verb)
			}
		}
	}
	if !p.Sync {
		return role
	}
	grant(p.Service.GroupVersionResource, "", catalog.CopyVerbs...)
	if p.Naming.LabelsNamespaces() {
		grant(kube.Namespaces, "", "get", "list", "watch", "patch")
	}
	for _, entry := range p.Related {
		if entry.Origin == v1alpha1.SideService {
			grant(entry.Original, "", "get", "list", "watch")
			if entry.Namespaces.Selects() {
				grant(kube.Namespaces, "", "list", "watch")
			}
			continue
		}
		if grant(entry.Copy, "", catalog.CopyVerbs...); entry.SyncStatus {
			grant(entry.Copy, "/status", "patch")
		}
	}
	return role
}
