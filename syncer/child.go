package syncer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/engine"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/publish"
	"github.com/syncvisor/syncvisor/syncer/internal/report"
)

// Writes to the export are spaced by a delay that doubles between these, while they fail.
const (
	firstPublishDelay   = 200 * time.Millisecond
	longestPublishDelay = 15 * time.Second
)

// A child publishes one revision of a definition, and syncs its objects.
type child struct {
	agent       *agent
	definition  *definition
	plan        *plan.Plan
	sourceUID   types.UID
	fingerprint string
	syncs       bool

	// Warm may change plan, and sets or changes the fields below.

	// schema is the name of the schema to offer. It is empty if that is left to others.
	schema string
	// held says why that is still the old one.
	held     error
	warnings []string
	engine   *engine.Engine

	mu         sync.Mutex // guards the two below
	offered    bool
	publishErr error
}

func newChild(a *agent, def *definition, compiled *plan.Plan, sourceUID types.UID) *child {
	c := &child{agent: a, definition: def, plan: compiled, sourceUID: sourceUID, schema: compiled.Schema.Name, syncs: compiled.Sync && a.enabled(PartSync)}
	if !a.enabled(PartSchemas) {
		c.schema = def.Status.ResourceSchemaName
	}
	c.fingerprint, c.warnings = compiled.Fingerprint+"/"+c.schema, slices.Clone(compiled.Warnings)
	return c
}

func (c *child) exports() bool { return c.schema != "" && c.agent.enabled(PartExport) }

// Fingerprint implements supervisor.Child.
func (c *child) Fingerprint() string { return c.fingerprint }

// Warm implements supervisor.Child.
func (c *child) Warm(ctx context.Context) error {
	a := c.agent
	a.provider.AwaitAnswer(ctx)
	if err := c.reviewSchemaChange(ctx); err != nil || !c.syncs {
		return err
	}
	exportUID, err := a.publisher.ExportUID()
	if err != nil {
		return supervisor.Transient(err)
	}
	c.engine = engine.New(engine.Config{
		Settings: engine.Settings{
			Agent: a.Name, Namespace: a.Namespace, Workers: a.Workers, ResyncPeriod: a.ResyncPeriod, AdoptUnlinked: a.AdoptUnlinked, AllEvents: a.AllEvents,
			ForeignSchemas: !a.enabled(PartSchemas) || !a.enabled(PartExport),
		},
		Plan: c.plan, Owner: link.NewOwner(a.Namespace, a.Name, exportUID),
		Service: a.service, Tenants: a.provider, Meter: a.metrics.of(c.definition.Name),
		ServiceEpoch: string(c.sourceUID), TenantEpoch: c.schema, MayBePrimary: a.directory.mayBePrimary,
	})
	return report.Because(v1alpha1.ReasonWatchFailed, c.engine.Warm(ctx, c.served()))
}

// served reports whether kcp has the schema that the child is to sync by.
func (c *child) served() bool {
	name, _ := c.agent.publisher.Served(c.plan.Tenant.GroupResource())
	return name == c.schema || !c.exports()
}

// Prepare implements supervisor.Child.
func (c *child) Prepare(ctx context.Context) error {
	if err := c.publish(ctx, publish.Rehearse); err != nil {
		return err
	}
	return c.agent.statuses.saveLastValid(ctx, c.definition)
}

func (c *child) publish(ctx context.Context, mode publish.Mode) error {
	if c.agent.enabled(PartSchemas) {
		if err := c.agent.publisher.EnsureSchema(ctx, c.plan.Schema); err != nil {
			return err
		}
	}
	if !c.exports() {
		return nil
	}
	claims := slices.DeleteFunc(c.plan.Claims(), func(claim plan.Claim) bool { return c.agent.directory.provides(claim.GroupResource) })
	return c.agent.publisher.Merge(ctx, publish.Offer{Schema: c.schema, Claims: claims}, mode)
}

// Run implements supervisor.Child.
func (c *child) Run(ctx context.Context, drain <-chan struct{}) error {
	unlock, locked := c.agent.resources.lock(c.plan.Tenant.GroupResource(), drain)
	if !locked {
		return nil
	}
	defer unlock()

	publishing, stopPublishing := context.WithCancel(ctx)
	served, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		c.keepPublished(publishing, sync.OnceFunc(func() { close(served) }))
	}()
	defer func() {
		stopPublishing()
		<-stopped
	}()

	select {
	case <-served:
		if c.syncs {
			c.engine.Run(c.agent.metrics.countingWrites(ctx, c.definition.Name), drain)
		}
	case <-drain:
	}
	<-drain
	return nil
}

// keepPublished swaps the child's schema into the export, which tears down the
// old API and so had to wait for the drain. It then mends the export until ctx ends.
func (c *child) keepPublished(ctx context.Context, served func()) {
	changed := kube.NewSignal()
	defer c.agent.provider.Subscribe(changed.Raise)()

	mode, delay := publish.Swap, firstPublishDelay
	for {
		err := c.publish(ctx, mode)
		if ctx.Err() != nil {
			return
		}
		if err == nil || c.served() {
			served()
		}
		if err == nil {
			mode, delay = publish.Repair, firstPublishDelay
		} else {
			delay = min(2*delay, longestPublishDelay)
		}
		c.notePublished(err)
		if !kube.Sleep(ctx, delay) || err == nil && !changed.Wait(ctx) {
			return
		}
	}
}

func (c *child) notePublished(err error) {
	c.mu.Lock()
	c.offered = c.offered || err == nil
	if c.publishErr = err; err == nil && c.exports() {
		c.publishErr = cmp.Or(c.agent.publisher.CheckSchemas(), c.held)
	}
	c.mu.Unlock()
	c.agent.statuses.refresh(c.definition.Name)
}

// Close implements supervisor.Child.
func (c *child) Close() {
	if c.engine != nil {
		c.engine.Close()
	}
}

// report may be called at any time after Run has been.
func (c *child) report() *report.Child {
	state := &report.Child{Publishes: c.exports(), Syncs: c.syncs, Warnings: c.warnings}
	if c.syncs {
		state.Sync = c.engine.Health()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if state.PublishErr = c.publishErr; c.offered {
		state.Schema = c.schema
	}
	return state
}
