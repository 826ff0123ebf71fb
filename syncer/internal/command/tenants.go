package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// This file finds tenants by the names that people give them.

// findWorkspaces reads them afresh.
func (a *agent) findWorkspaces(ctx context.Context) (err error) {
	if a.kcp != nil {
		a.workspaces, err = a.kcp.Workspaces(ctx)
	}
	return err
}

// asCluster gives the name of a plain cluster its prefix, even if that cluster has left. It leaves any other as it is.
func (a *agent) asCluster(name string) string {
	registered := a.clusters[object.ClusterPrefix+name].Registration != nil
	noWorkspace := a.slice == "" || a.servesClusters && !kcp.MayNameWorkspace(name)
	if registered || noWorkspace && name != "" && !object.IsCluster(name) {
		return object.ClusterPrefix + name
	}
	return name
}

// tenantNamed takes a TenantCluster's name, a logical cluster, or the path of a workspace that is in sight.
func (a *agent) tenantNamed(ctx context.Context, name string) (string, error) {
	if a.workspaces == nil {
		if err := a.findWorkspaces(ctx); err != nil {
			return "", err
		}
	}
	if !strings.Contains(name, ":") {
		return a.asCluster(name), nil
	}
	for tenant, workspace := range a.workspaces {
		if workspace.Path == name {
			return tenant, nil
		}
	}
	if a.kcp == nil {
		return "", fmt.Errorf("%s is a workspace's path, and no kcp is served", name)
	}
	tenant, err := a.kcp.Resolve(ctx, name)
	return tenant, failure.Wrap(err, "give the logical cluster, which is spec.cluster of the Workspace, "+
		"since the path %s cannot be looked up", name)
}

// errNoTenant is for one that is not there, as opposed to one that does not answer.
var errNoTenant = errors.New("it is neither a TenantCluster nor a workspace that has bound the export")

// reach returns the server that has a tenant's objects.
func (a *agent) reach(tenant string) (*apiserver.Server, error) {
	if c := a.clusters[tenant]; c.Registration != nil {
		server, err := c.server()
		if err != nil {
			return nil, errors.New(tenant + ": " + printable(failure.Shorten(err.Error(), failure.MessageLimit)))
		}
		return server, nil
	}
	if workspace, bound := a.workspaces[tenant]; bound {
		return workspace.Endpoint, nil
	}
	err := fmt.Errorf("%s: %w", strings.TrimPrefix(tenant, object.ClusterPrefix), errNoTenant)
	if a.partition() != "" && !object.IsCluster(tenant) {
		err = fmt.Errorf("%w in the partition %s; try the --agent-name of another", err, a.partition())
	}
	return nil, err
}

// namesOf returns what a plan's rules know of a tenant.
func (a *agent) namesOf(p *plan.Plan, tenant string, copied *object.Object) plan.TenantNames {
	if !p.TenantPaths {
		return plan.TenantNames{ClusterName: tenant}
	}
	return a.allNamesOf(tenant, copied)
}

// allNamesOf takes a copy, which may be nil, to stand in for a workspace that is out of sight.
func (a *agent) allNamesOf(tenant string, copied *object.Object) plan.TenantNames {
	names := plan.TenantNames{ClusterName: tenant, ClusterPath: a.workspaces[tenant].Path}
	if object.IsCluster(tenant) {
		names.ClusterPath = tenant
	} else if names.ClusterPath == "" && copied != nil {
		names.ClusterPath = copied.Annotation(record.PathAnnotation)
	}
	return names
}

// parseKey takes NAMESPACE/NAME or NAME.
func parseKey(text string) (key object.Key, valid bool) {
	parts := strings.Split(text, "/")
	key.Name = parts[len(parts)-1]
	if len(parts) == 2 {
		key.Namespace = parts[0]
	}
	return key, len(parts) <= 2 && !slices.Contains(parts, "")
}

// parseSource takes TENANT/NAMESPACE/NAME or TENANT/NAME, or either with the | that the agent prints after the tenant.
func parseSource(text string) (key object.Key, valid bool) {
	tenant, rest, found := strings.Cut(strings.Replace(text, "|", "/", 1), "/")
	key, valid = parseKey(rest)
	key.Tenant = tenant
	return key, valid && found && tenant != ""
}

// open connects, and returns the agent's definitions.
func (a *agent) open(ctx context.Context) ([]*definition, error) {
	if err := a.connect(ctx); err != nil {
		return nil, err
	}
	if a.undiscovered != nil && a.clusters[a.tenant].Registration == nil { // The tenant may well be a workspace.
		return nil, a.errUndiscovered()
	}
	if err := a.identify(ctx); err != nil {
		return nil, err
	}
	if _, err := a.tenantNamed(ctx, ""); err != nil {
		return nil, err
	}
	all, err := a.definitions(ctx, a.selector)
	return slices.DeleteFunc(all, a.runByOthers), err
}

func (i *installation) identity() string { return i.namespace + "/" + i.name }
