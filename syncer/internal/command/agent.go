package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// agent is the connection to both sides, under the flags that the agent itself has.
type agent struct {
	installation
	kcpKubeconfig, slice string
	remaps               map[string]string
	servesClusters       bool
	// tenant is the only one to act on, if it is set.
	tenant string

	// undiscovered is set if the flags that were left out could not be found.
	undiscovered error

	// kcp is nil unless workspaces are acted on. clusters is by tenant.
	kcp      *kcp.Provider
	clusters map[string]plainCluster
	// workspaces is read when it is first needed.
	workspaces map[string]kcp.Workspace
}

// A plainCluster is a registration, and a way to its server.
type plainCluster struct {
	*cluster.Registration
	// server connects when it is first called.
	server func() (*apiserver.Server, error)
}

// syncs reports whether the agent would sync a definition with the cluster, if it could reach that.
func (c plainCluster) syncs(def *definition) bool {
	if c.Registration == nil || c.Leaving() {
		return false
	}
	selector, err := c.Selector()
	return err != nil || selector.Matches(labels.Set(def.Labels))
}

func (a *agent) register(command *cobra.Command) {
	a.installation.register(command)
	flags := command.Flags()
	flags.StringVar(&a.kcpKubeconfig, "kcp-kubeconfig", "", "a kubeconfig for kcp (default the agent's)")
	flags.StringVar(&a.slice, "apiexportendpointslice-ref", "", "the APIExportEndpointSlice (default the agent's)")
	RegisterRemaps(flags, &a.remaps)
}

func (a *agent) registerClusters(command *cobra.Command) {
	command.Flags().BoolVar(&a.servesClusters, "tenant-clusters", false, "cover plain clusters (default as the agent)")
}

func (a *agent) registerTenants(command *cobra.Command) {
	a.registerClusters(command)
	command.Flags().StringVar(&a.tenant, "tenant", "", "only this TenantCluster, logical cluster or workspace path")
}

// connect takes the flags at their word if they name a way to some tenants, and otherwise looks for the agent's.
func (a *agent) connect(ctx context.Context) (err error) {
	var found *setup
	namesKCP := a.kcpKubeconfig != "" && a.slice != ""
	namesOnlyClusters := a.servesClusters && a.kcpKubeconfig == "" && a.slice == ""
	if !namesKCP && !namesOnlyClusters {
		if found, err = a.discover(ctx); err != nil {
			return err
		}
	}
	withKCP := a.slice != ""
	if found == nil && (withKCP != (a.kcpKubeconfig != "") || !withKCP && !a.servesClusters && a.tenant == "") {
		return a.errUndiscovered()
	}
	if withKCP {
		a.name = AgentName(a.name, a.slice)
	}
	if a.servesClusters || object.IsCluster(a.tenant) || !withKCP {
		a.servesClusters = true
		if err := cmp.Or(a.identify(ctx), a.findClusters(ctx)); err != nil {
			return err
		}
	} else if a.tenant != "" {
		a.servesClusters = a.isRegistered(ctx, a.tenant)
		if err := a.findClusters(ctx); err != nil {
			return err
		}
	}
	if a.tenant = a.asCluster(a.tenant); !withKCP || object.IsCluster(a.tenant) {
		return nil
	}
	if err := a.connectKCP(ctx, found); err != nil {
		return err
	}
	a.tenant, err = a.tenantNamed(ctx, a.tenant)
	return err
}

func (a *agent) errUndiscovered() error {
	return fmt.Errorf("set --kcp-kubeconfig and --apiexportendpointslice-ref, or --tenant-clusters, "+
		"as they are set for the agent; they could not be found: %w", a.undiscovered)
}

// isRegistered is false also where no TenantCluster can be read, as for an agent that serves only workspaces.
func (a *agent) isRegistered(ctx context.Context, name string) bool {
	if a.identify(ctx) != nil {
		return false
	}
	all, _ := a.registrations(ctx)
	return all[object.ClusterPrefix+name] != nil
}

// connectKCP takes the setup that was discovered, or nil.
func (a *agent) connectKCP(ctx context.Context, found *setup) (err error) {
	var config *rest.Config
	origin := "--kcp-kubeconfig"
	if a.kcpKubeconfig != "" {
		config, err = apiserver.FollowKubeconfig(a.kcpKubeconfig)
	} else {
		origin = "set --kcp-kubeconfig, since the one of " + found.origin + " cannot be used here"
		config, err = found.loadKCP(ctx)
		if a.remaps == nil { // They suit whoever reaches kcp as the agent does.
			a.remaps = found.remaps
		}
	}
	if err == nil {
		config.QPS = -1
		a.kcp, err = kcp.New(config, a.slice, a.name, nil)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	a.kcp.Remaps = a.remaps
	go func() { _ = a.kcp.Start(ctx) }() // It cannot fail, and ends with the command.
	served, err := a.kcp.Served(ctx, schema.GroupResource{})
	if a.kcpKubeconfig == "" {
		err = failure.Wrap(err, "%s", origin)
	}
	return cmp.Or(err, served.Outage, a.service.connect())
}

// findClusters reads the registrations afresh.
func (a *agent) findClusters(ctx context.Context) error {
	if !a.servesClusters {
		return nil
	}
	all, err := a.registrations(ctx)
	a.clusters = map[string]plainCluster{}
	for tenant, r := range all {
		connect := func() (*apiserver.Server, error) { return r.Connect(ctx, a.Server) }
		a.clusters[tenant] = plainCluster{r, sync.OnceValues(connect)}
	}
	return err
}

// covers reports whether the command acts on a tenant. One with no name can only be a workspace.
func (a *agent) covers(tenant string) bool {
	if a.tenant != "" {
		return tenant == a.tenant
	}
	return object.IsCluster(tenant) && a.servesClusters || !object.IsCluster(tenant) && a.kcp != nil
}

func (a *agent) shards() (servers []*apiserver.Server) {
	if a.kcp != nil {
		for _, endpoint := range a.kcp.Endpoints("") {
			servers = append(servers, endpoint.Server())
		}
	}
	return servers
}

// clusterPatience bounds what a command asks of one cluster at a time, so that a slow one holds up no other for long.
const clusterPatience = time.Minute

// eachCluster visits the covered clusters that are wanted, several at once. It returns the failures by tenant.
func (a *agent) eachCluster(
	ctx context.Context, wanted func(plainCluster) bool,
	visit func(ctx context.Context, c plainCluster, server *apiserver.Server) (keep func(), _ error),
) map[string]error {
	var (
		mu    sync.Mutex // guards failed, and whatever keep writes
		group errgroup.Group
	)
	failed := map[string]error{}
	group.SetLimit(16)
	for tenant, c := range a.clusters {
		if !a.covers(tenant) || !wanted(c) {
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, clusterPatience)
			defer cancel()
			var keep func()
			server, err := c.server()
			if err == nil {
				keep, err = visit(ctx, c, server)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failed[tenant] = errors.New(tenant + ": " + printable(failure.Shorten(err.Error(), failure.MessageLimit)))
			} else {
				keep()
			}
			return nil
		})
	}
	_ = group.Wait()
	return failed
}
