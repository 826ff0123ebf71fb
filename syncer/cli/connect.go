package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/catalog"
	"github.com/syncvisor/syncvisor/syncer/internal/kcp"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/publish"
)

type (
	definition = v1alpha1.PublishedResource
	crd        = apiextensionsv1.CustomResourceDefinition
)

var (
	definitions  = v1alpha1.GroupVersion.WithResource("publishedresources")
	errNoCluster = errors.New("there is no kubeconfig for the service cluster; set --kubeconfig")
)

// service is the connection to the service cluster.
type service struct {
	*kube.Server

	kubeconfig, context, selector string
}

func (s *service) register(command *cobra.Command) {
	command.Flags().StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig for the service cluster (default as for kubectl)")
	command.Flags().StringVar(&s.context, "context", "", "context to use in it")
}

func (s *service) registerSelector(command *cobra.Command) {
	command.Flags().StringVarP(&s.selector, "published-resource-selector", "l", "", "label selector for the definitions (default all)")
	command.ValidArgsFunction = func(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		all, _ := s.definitions(command.Context())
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
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errNoCluster
	}
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	config.QPS = -1
	client, err := rest.HTTPClientFor(config)
	if err == nil {
		s.Server, err = kube.NewServer(config, client, kube.Settings{})
	}
	return err
}

// definitions returns the selected definitions, or those that are named, which must exist.
func (s *service) definitions(ctx context.Context, names ...string) ([]*definition, error) {
	all, err := s.listDefinitions(ctx, s.selector)
	if err != nil || len(names) == 0 {
		return all, err
	}
	if all = slices.DeleteFunc(all, func(def *definition) bool { return !slices.Contains(names, def.Name) }); len(all) == 0 {
		return nil, fmt.Errorf("there is no PublishedResource %s", names[0])
	}
	return all, nil
}

func (s *service) listDefinitions(ctx context.Context, selector string) ([]*definition, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	objects, _, err := s.List(ctx, kube.Query{Resource: definitions, Labels: selector}, "PublishedResource")
	all := make([]*definition, len(objects))
	for i, object := range objects {
		all[i] = &definition{}
		err = cmp.Or(err, object.Into(all[i]))
	}
	return all, err
}

func kindOf(def *definition) schema.GroupKind {
	return schema.GroupKind{Group: def.Spec.Resource.APIGroup, Kind: def.Spec.Resource.Kind}
}

// plan compiles the rules that are in force for a definition.
func (s *service) plan(ctx context.Context, def *definition) (*plan.Plan, error) {
	inForce := *def
	if valid := def.Status.LastValid; valid != nil && def.Status.RunningGeneration == valid.Generation {
		inForce.Spec = valid.Spec
	}
	source, err := catalog.Describe(ctx, s.Server, kindOf(&inForce))
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", def.Name, kindOf(&inForce), err)
	}
	compiled, faults := plan.Compile(&inForce, source)
	if len(faults) > 0 {
		return nil, fmt.Errorf("%s is invalid: %w", def.Name, faults.ToAggregate())
	}
	return compiled, nil
}

// agent is the connection to both sides, under the flags that the agent itself has.
type agent struct {
	service

	kcpKubeconfig, slice, namespace, name string

	provider  *kcp.Provider
	publisher *publish.Publisher
	owner     link.Owner
}

func (a *agent) register(command *cobra.Command) {
	a.service.register(command)
	a.registerSelector(command)
	flags := command.Flags()
	flags.StringVar(&a.kcpKubeconfig, "kcp-kubeconfig", "", "the agent's kubeconfig for kcp (required)")
	flags.StringVar(&a.slice, "apiexportendpointslice-ref", "", "the agent's APIExportEndpointSlice (required)")
	flags.StringVarP(&a.namespace, "namespace", "n", "", "the agent's namespace")
	flags.StringVar(&a.name, "agent-name", "", "the agent's name (default <slice>-syncagent)")
}

func (a *agent) connect(ctx context.Context) error {
	if a.kcpKubeconfig == "" || a.slice == "" {
		return errors.New("set --kcp-kubeconfig and --apiexportendpointslice-ref as they are set for the agent")
	}
	config, err := kcp.LoadKubeconfig(a.kcpKubeconfig)
	if err == nil {
		config.QPS = -1
		a.provider, err = kcp.NewProvider(config, a.slice, nil)
	}
	if err != nil {
		return fmt.Errorf("--kcp-kubeconfig: %w", err)
	}
	go func() { _ = a.provider.Start(ctx) }() // It cannot fail, and ends with the command.
	a.provider.AwaitAnswer(ctx)

	a.name = cmp.Or(a.name, a.slice+"-syncagent")
	a.publisher = publish.New(a.name, a.provider)
	exportUID, err := a.publisher.ExportUID()
	a.owner = link.NewOwner(a.namespace, a.name, exportUID)
	return cmp.Or(err, a.service.connect())
}

// servedPlan is [service.plan] for the schema that tenants have, which may be an earlier one.
func (a *agent) servedPlan(ctx context.Context, def *definition) (*plan.Plan, error) {
	p, err := a.plan(ctx, def)
	if err != nil {
		return nil, err
	}
	served, err := a.publisher.Displaced(ctx, p.Schema.Name)
	if served == nil || err != nil {
		return p, err
	}
	return p.Serving(served), nil
}

// located is a tenant's object with its endpoint.
type located struct {
	*kube.Object

	endpoint *kube.Server
}

// listEverywhere lists at every endpoint. served is false if any does not serve the resource, or there is none.
func (a *agent) listEverywhere(ctx context.Context, query kube.Query, kind string) (all map[kube.Key]located, served bool, err error) {
	endpoints := a.provider.Endpoints()
	all, served = map[kube.Key]located{}, len(endpoints) > 0
	for _, endpoint := range endpoints {
		objects, _, err := endpoint.List(ctx, query, kind)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, false, fmt.Errorf("%s: %w", endpoint.URL, err)
		}
		served = served && err == nil
		for _, object := range objects {
			all[object.Key] = located{object, endpoint}
		}
	}
	return all, served, nil
}

// A linkedCopy is a copy that belongs to the agent. Its record is empty until it has been taken over.
type linkedCopy struct {
	*kube.Object

	source kube.Key
	record link.Record
}

func (a *agent) copies(ctx context.Context, p *plan.Plan) ([]linkedCopy, error) {
	objects, _, err := a.List(ctx, kube.Query{Resource: p.Service.GroupVersionResource, Labels: link.ClusterLabel}, p.Service.Kind)
	var copies []linkedCopy
	for _, object := range objects {
		switch record, err := link.Read(object); {
		case err == nil && record.Source != nil && record.Source.Resource == p.Tenant.GroupResource().String() && record.Owner.Matches(a.owner):
			copies = append(copies, linkedCopy{object, record.Source.Key(), record})
		case errors.Is(err, link.ErrNoRecord) && object.Label(link.AgentKey) == a.name && object.LabelledByAgent() && link.MarkedSource(object).Name != "":
			copies = append(copies, linkedCopy{Object: object, source: link.MarkedSource(object)})
		}
	}
	return copies, err
}
