package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

type definition = v1alpha1.PublishedResource

var (
	definitions  = v1alpha1.GroupVersion.WithResource("publishedresources")
	errNoCluster = errors.New("set --kubeconfig to a kubeconfig for the service cluster, or run in a pod there")
)

// ServiceConfig takes the values of --kubeconfig and --context.
func ServiceConfig(path, context string) (*rest.Config, error) {
	config, err := apiserver.LoadKubeconfig(path, context, path == "")
	if errors.Is(err, apiserver.ErrNoKubeconfig) {
		return nil, errNoCluster
	}
	return config, failure.Wrap(err, "--kubeconfig")
}

// AgentName returns the name that was given, or the default for an endpoint slice, or for none.
func AgentName(name, slice string) string {
	if slice == "" {
		return cmp.Or(name, "syncvisor")
	}
	return cmp.Or(name, slice+"-syncagent")
}

// service is the connection to the service cluster.
type service struct {
	*apiserver.Server

	kubeconfig, context, selector string
}

func (s *service) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig for the service cluster (default as for kubectl)")
	flags.StringVar(&s.context, "context", "", "context to use in it")
}

func (s *service) registerSelector(command *cobra.Command) {
	const usage = "label selector for the definitions (default all)"
	command.Flags().StringVarP(&s.selector, "published-resource-selector", "l", "", usage)
	command.ValidArgsFunction = func(c *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		all, _ := s.definitions(c.Context(), s.selector)
		for _, def := range all {
			names = append(names, def.Name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// connect does no I/O.
func (s *service) connect() error {
	if s.Server != nil {
		return nil
	}
	config, err := ServiceConfig(s.kubeconfig, s.context)
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := rest.HTTPClientFor(config)
	if err == nil {
		s.Server, err = apiserver.New(config, client, apiserver.Settings{})
	}
	return err
}

// definitions returns those that match a label selector, or of these the one that is named, which must exist.
func (s *service) definitions(ctx context.Context, selector string, name ...string) (all []*definition, _ error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	found, _, err := s.List(ctx, apiserver.Query{Resource: definitions, Labels: selector}, "PublishedResource")
	for _, obj := range found {
		if len(name) == 0 || obj.Name == name[0] {
			all = append(all, &definition{})
			err = cmp.Or(err, obj.Into(all[len(all)-1]))
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s has no PublishedResource CRD; is it the service cluster, with the chart installed?", s.URL)
	}
	if err == nil && len(name) > len(all) {
		return nil, fmt.Errorf("there is no PublishedResource %s", name[0])
	}
	return all, err
}

// plan compiles the rules that are in force for a definition.
func (s *service) plan(ctx context.Context, def *definition) (*plan.Plan, error) {
	def = inForce(def)
	source, err := s.Describe(ctx, plan.KindOf(&def.Spec))
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", def.Name, plan.KindOf(&def.Spec), err)
	}
	compiled, faults := plan.Compile(def, source, kcp.OwnsKey)
	return compiled, failure.Wrap(faults.ToAggregate(), "%s is invalid", def.Name)
}

// definitionNamed returns nil if there is none.
func definitionNamed(all []*definition, name string) *definition {
	if i := slices.IndexFunc(all, func(def *definition) bool { return def.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// inForce returns a definition with the spec that it runs by.
func inForce(def *definition) *definition {
	running := *def
	if valid := def.Status.LastValid; valid != nil && def.Status.RunningGeneration == valid.Generation {
		running.Spec = valid.Spec
	}
	return &running
}
