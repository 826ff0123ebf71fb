package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
)

// An installation is one agent in the service cluster.
type installation struct {
	service
	namespace, name string
}

func (i *installation) register(command *cobra.Command) {
	i.service.register(command)
	i.registerSelector(command)
	command.Flags().StringVarP(&i.namespace, "namespace", "n", "", "the agent's namespace")
	command.Flags().StringVar(&i.name, "agent-name", "", "the agent's name")
}

// identify completes the namespace and the name from the definitions' status, which says who runs them.
func (i *installation) identify(ctx context.Context) error {
	all, err := i.definitions(ctx, i.selector)
	agents := sets.New[string]()
	for _, def := range all {
		for _, identity := range split.Identities(&def.Status) {
			namespace, name, found := strings.Cut(identity, "/")
			if found && cmp.Or(i.namespace, namespace) == namespace && cmp.Or(i.name, name) == name {
				agents.Insert(identity)
			}
		}
	}
	switch only := sets.List(agents); {
	case err != nil:
		return err
	case len(only) > 1:
		return fmt.Errorf("set --namespace and --agent-name to choose among the agents %s", strings.Join(only, ", "))
	case len(only) == 1:
		i.namespace, i.name, _ = strings.Cut(only[0], "/")
	case i.namespace == "" && i.name != "":
		return fmt.Errorf("no definition's status names the agent %s; check --agent-name, or set --namespace too", i.name)
	case i.namespace == "":
		return errors.New("set --namespace to the agent's namespace, since no definition's status names it")
	}
	i.name = AgentName(i.name, "")
	return nil
}

// registrations returns the agent's TenantClusters by their names as tenants.
func (i *installation) registrations(ctx context.Context) (map[string]*cluster.Registration, error) {
	all, err := i.tenantClusters(ctx, i.namespace)
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the service cluster has no TenantCluster CRD; install the chart with tenantClusters: true")
	}
	byTenant := map[string]*cluster.Registration{}
	for _, registration := range all {
		byTenant[registration.Tenant()] = registration
	}
	return byTenant, err
}

func (s *service) tenantClusters(ctx context.Context, namespace string) (all []*cluster.Registration, _ error) {
	found, _, err := s.List(ctx, apiserver.Query{Resource: cluster.Registrations, Namespace: namespace}, "TenantCluster")
	for _, obj := range found {
		all = append(all, &cluster.Registration{})
		err = cmp.Or(err, obj.Into(all[len(all)-1]))
	}
	return all, err
}

// offered returns a definition's plan for the revision that plain clusters are offered, or are about to be.
func (i *installation) offered(ctx context.Context, def *definition) (_ *plan.Plan, revision string, _ error) {
	p, err := i.plan(ctx, def)
	if err != nil {
		return nil, "", err
	}
	revision, theirs, err := cluster.Load(ctx, i.Server, i.namespace, p.Tenant.GroupResource())
	if theirs == nil {
		return p, p.Publication.Revision, failure.Wrap(err, "%s", def.Name)
	}
	return p.Succeeding(theirs).Serving(theirs), revision, nil
}

// keeper returns the one that the agent has for a resource.
func (i *installation) keeper(
	ctx context.Context, tenancyID string, resource schema.GroupResource, region record.Region,
) (record.Keeper, error) {
	own, err := i.GetMetadata(ctx, apiserver.CRDs, object.Key{Name: "publishedresources." + v1alpha1.GroupVersion.Group})
	if err != nil {
		return record.Keeper{}, fmt.Errorf("identify the service cluster: %w", err)
	}
	return record.NewKeeper(i.namespace, i.name, tenancyID, resource).Within(own.UID, region), nil
}
