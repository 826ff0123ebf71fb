package syncer

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/supervisor/lease"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/memory"
	"github.com/syncvisor/syncvisor/syncer/internal/namespaces"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

type (
	definition       = v1alpha1.PublishedResource
	definitionStatus = v1alpha1.PublishedResourceStatus
	childSupervisor  = supervisor.Supervisor[*definition, *child]
)

// agent is what the children of one process share.
type agent struct {
	Options

	service *apiserver.Server
	tenancy tenancy.Tenancy
	// kcp is nil unless workspaces are served.
	kcp *kcp.Provider
	// clusters is nil unless plain clusters are served. clusterWriter is also nil in a dry run.
	clusters      *cluster.Registry
	clusterWriter *clusterWriter
	// reserved tells the labels and annotations that are the tenancy's own.
	reserved    record.Reserved
	directory   *directory
	resources   resourceLocks
	supervisor  *childSupervisor
	statuses    *statusWriter
	metrics     *metrics
	memory      *memory.Budget
	namespaces  namespaces.Gate
	connections map[object.Side]connection
	dryRun      *apiserver.DryRun
}

// setUp adds the agent's parts to a manager. provider is nil if there is no kcp.
func (a *agent) setUp(ctx context.Context, mgr *lease.Manager, provider *kcp.Provider) (err error) {
	a.reserved, a.memory = kcp.OwnsKey, memory.NewBudget()
	settings := apiserver.Settings{Index: record.Terms, Owner: record.TenantOf, DryRun: a.dryRun}
	if a.service, err = apiserver.New(mgr.GetConfig(), mgr.GetHTTPClient(), settings); err != nil {
		return err
	}
	if a.directory, err = newDirectory(ctx, mgr.GetCache()); err != nil {
		return err
	}
	a.connections = map[object.Side]connection{
		object.ServiceSide: {a.directory.ready, &apiserver.Pulse{Server: a.service, Resource: apiserver.CRDs, Name: ownCRD}},
	}
	a.supervisor, err = supervisor.New(supervisor.Options[*definition, *child]{
		Definitions:  a.directory.definitionEvents,
		Validate:     a.validate,
		LastValid:    lastValid,
		Observe:      func(key client.ObjectKey, event supervisor.Event) { a.metrics.observe(key.Name, event) },
		Elected:      mgr.Elected(),
		DrainTimeout: a.DrainTimeout,
	})
	if err != nil {
		return err
	}
	if a.statuses, err = newStatusWriter(mgr, a, ctx.Done()); err != nil {
		return err
	}
	if a.metrics, err = newMetrics(a); err != nil {
		return err
	}
	if provider != nil {
		err = a.addKCP(mgr, provider)
	}
	if a.Election != nil {
		err = errors.Join(err, mgr.Add(a.flagPublisher(mgr)), mgr.Add(a.namesakeCheck(mgr)))
	}
	if a.TenantClusters {
		err = errors.Join(err, a.addClusters(mgr))
	}
	return errors.Join(err,
		a.directory.notify(a.recheck, a.followSchemaName),
		a.followSuspensions(),
		a.followAgents(),

		mgr.Add(a.supervisor),
		mgr.AddHealthzCheck("children", a.supervisor.Checker()),
		mgr.AddReadyzCheck("service-cluster", a.connections[object.ServiceSide].check),
	)
}

func (a *agent) enabled(part string) bool { return !slices.Contains(a.Disabled, part) }

func (a *agent) recheck(name string) { a.supervisor.Recheck(client.ObjectKey{Name: name}) }

// followSchemaName lets a standby warm its watch, and an agent that leaves schemas to others take up the new one.
func (a *agent) followSchemaName(name string) {
	state, _ := a.supervisor.Status(client.ObjectKey{Name: name})
	named := a.directory.status(name).ResourceSchemaName
	if state.Child == nil || !a.enabled(PartSchemas) || state.Child.revision != named {
		a.recheck(name)
	}
}

// lastValid returns a definition as it was when it was last prepared.
func lastValid(current *definition) (*definition, bool) {
	if current.Status.LastValid == nil {
		return nil, false
	}
	previous := *current
	previous.Spec, previous.Generation = current.Status.LastValid.Spec, current.Status.LastValid.Generation
	return &previous, true
}
