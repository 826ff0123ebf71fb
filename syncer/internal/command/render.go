package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

type renderer struct {
	compiler

	schema, unprojected, rights bool
	objectFile, agent           string
	tenant                      plan.TenantNames

	// all are the definitions in the files, and objects the documents in objectFile.
	all     []compiled
	objects []manifest.Document
}

func newRender() *cobra.Command {
	var (
		r      renderer
		output format
	)
	command := &cobra.Command{
		Use:     "render FILE...",
		Short:   "Print what a definition publishes, makes of an object, or needs rights on",
		Example: "  syncvisor render publishedresource.yaml --crd crd.yaml --object order.yaml",
		Args:    cobra.MinimumNArgs(1),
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
	flags.StringVar(&r.tenant.ClusterName, "cluster-name", "",
		"the tenant's logical cluster or cluster-NAME, for --object (default from the object, or a sample)")
	flags.StringVar(&r.tenant.ClusterPath, "cluster-path", "root:tenant", "the tenant's workspace path, for --object")
	command.MarkFlagsMutuallyExclusive("ars", "object", "rbac")
	command.MarkFlagsMutuallyExclusive("no-projection", "object", "rbac")
	r.register(command)
	output.register(command)
	return command
}

// choose compiles the definitions. It returns the one that offers the object's kind, or else the first.
func (r *renderer) choose(command *cobra.Command, documents []manifest.Document) (_ int, err error) {
	if r.all, err = r.compileAll(command.Context(), documents); err != nil { // Another's kind need not be at hand.
		if r.all, err = r.compileAll(command.Context(), documents[:1]); err != nil {
			return 0, err
		}
	}
	if r.objectFile != "" {
		if r.objects, err = manifest.Read(r.objectFile, command.InOrStdin()); err != nil {
			return 0, err
		}
	}
	for _, order := range r.objects {
		offers := func(c compiled) bool {
			return c.source != nil && plan.ReferentOf(&c.definition.Spec, c.source).Is(order.GroupVersionKind().GroupKind())
		}
		if i := slices.IndexFunc(r.all, offers); i >= 0 {
			return i, nil
		}
	}
	if len(documents) > 1 {
		command.PrintErrf("Rendering the first of %d definitions.\n", len(documents))
	}
	return 0, nil
}

func (r *renderer) render(command *cobra.Command, files []string) (any, error) {
	documents, err := r.read(command, files)
	if err != nil {
		return nil, err
	}
	chosen, err := r.choose(command, documents)
	if err != nil {
		return nil, err
	}
	result, findings := r.all[chosen], findingsOf(documents[chosen], r.all[chosen])
	for _, found := range findings {
		if found.Severity != severityNote {
			command.PrintErrln(found)
		}
	}
	if result.plan == nil {
		return nil, fmt.Errorf("faults found: %d", countErrors(findings))
	}

	published := result.plan.Publication
	if r.unprojected {
		whole := &object.CRD{TypeMeta: published.CRD.TypeMeta, Spec: plan.Publishable(result.source)}
		whole.Name = result.source.Name
		published = plan.Publish(whole, "", result.source.Generation)
	}
	switch {
	case r.rights:
		return rbacv1.ClusterRole{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
			ObjectMeta: metav1.ObjectMeta{Name: "syncvisor:" + result.definition.Name}, Rules: result.plan.Rights(),
		}, nil
	case r.objectFile != "":
		content, err := r.copyOf(command, result)
		if rule, failed := errors.AsType[*failure.Rule](err); failed {
			rule.Secret = false // The object is from the user's own file.
		}
		return content, err
	case r.schema:
		return kcp.Schema(published, r.agent), nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(plan.AsServed(published.CRD))
	delete(content, "status")
	return content, err
}
