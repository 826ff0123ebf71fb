package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/dispatch"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/split"
	"github.com/syncvisor/syncvisor/syncer/internal/takeover"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// offerBackoff spaces the offers to the tenancy. It grows while they fail.
var offerBackoff = apiserver.Backoff(200*time.Millisecond, 15*time.Second)

// A child publishes one revision of a definition, and syncs its objects.
type child struct {
	agent       *agent
	definition  *definition
	plan        *plan.Plan
	sourceUID   types.UID
	fingerprint string
	syncs       bool
	// doubtfulRights warns of rights that may be missing in some namespaces.
	doubtfulRights []string
	seeds          []schema.GroupVersionResource

	// Warm may change plan, and sets or changes the fields below.

	// revision is the one that tenants are to have. It is empty if that is left to others.
	revision string
	// held says why that is still the old one.
	held       error
	dispatcher *dispatch.Dispatcher
	// former is what tenants had when the child was warmed.
	former formerSchema
	// moved is set if the child takes another kind or resource than its predecessor.
	moved *move

	mu         sync.Mutex // guards the fields below, once Run has been called
	warnings   []string
	served     tenancy.Served
	offered    bool
	publishErr error
	// displacedBy is the revision that has last been found in the place of ours, at displacedAt.
	displacedBy string
	displacedAt time.Time
}

func newChild(a *agent, def *definition, compiled *plan.Plan, sourceUID types.UID) *child {
	c := &child{agent: a, definition: def, plan: compiled, sourceUID: sourceUID}
	c.syncs, c.revision = compiled.Sync && a.enabled(PartSync), compiled.Publication.Revision
	if !a.enabled(PartSchemas) {
		c.revision = def.Status.ResourceSchemaName
	}
	c.fingerprint = compiled.Fingerprint + "/" + c.revision
	return c
}

func (c *child) publishes() bool { return c.revision != "" && c.agent.enabled(PartExport) }

func (c *child) resource() schema.GroupResource { return c.plan.Tenant.GroupResource() }

// Fingerprint implements supervisor.Child.
func (c *child) Fingerprint() string { return c.fingerprint + strings.Join(c.doubtfulRights, "") }

// Warm implements supervisor.Child.
func (c *child) Warm(ctx context.Context) error {
	if !c.agent.enabled(PartSchemas) && !c.syncs {
		return nil
	}
	served, err := c.agent.tenancy.Served(ctx, c.resource())
	if err != nil {
		return supervisor.Transient(err)
	}
	c.served = served
	if err := c.followSchema(ctx); err != nil {
		return err
	}
	return c.warmWatches(ctx)
}

func (c *child) warmWatches(ctx context.Context) error {
	if !c.syncs {
		return nil
	}
	a, served := c.agent, c.served
	legacy := takeover.Reader{Service: a.service, Namespace: a.Namespace, Plan: c.plan}
	c.dispatcher = dispatch.New(dispatch.Config{
		Config: primary.Config{
			Settings: primary.Settings{
				AdoptUnlinked: a.AdoptUnlinked, AllEvents: a.AllEvents,
				ForeignKinds: !a.enabled(PartSchemas) || !a.enabled(PartExport),
			},
			Plan: c.plan,
			Keeper: record.NewKeeper(a.Namespace, a.Name, served.TenancyID, c.resource()).
				Within(a.directory.own().UID, c.plan.Region),
			Inherit: legacy.For, WasOriginal: legacy.Originals().Has, Suspension: a.directory.suspension,
			Meter: meter{a.metrics, c.definition.Name}, MayBePrimary: a.directory.mayBePrimary, Seeds: c.seeds,
			Roster: func() split.Roster { return a.roster(c.definition.Name) },
		},
		Service: a.service, Tenancy: a.tenancy, Definition: c.definition.Name,
		Workers: a.Workers, ResyncPeriod: a.ResyncPeriod, Gate: &a.namespaces,
		ServiceEpoch: string(c.sourceUID), TenantEpoch: c.revision, Memory: a.memory, Demand: c.demand(),
		Generation: c.definition.Generation, Failures: func() []v1alpha1.ObjectFailure {
			return split.Own(a.directory.status(c.definition.Name), a.identity()).Failures
		},
	})
	return conditions.Because(v1alpha1.ReasonWatchFailed, c.dispatcher.Warm(ctx, c.isServed(served)))
}

func (c *child) demand() tenancy.Demand {
	demand := tenancy.Demand{Resource: c.resource(), Needs: c.plan.Needs(), Paths: c.plan.TenantPaths}
	if c.publishes() {
		demand.Revision = c.revision
	}
	return demand
}

// isServed reports whether tenants have the revision that the child is to sync by.
func (c *child) isServed(served tenancy.Served) bool {
	return served.Revision == c.revision || !c.publishes()
}

// Prepare implements supervisor.Child.
func (c *child) Prepare(ctx context.Context) error {
	err := c.offer(ctx, tenancy.Rehearse)
	if conditions.ReasonOf(err, "") == v1alpha1.ReasonSchemaRejected {
		err = c.outliveRejection(ctx, err)
	}
	if err != nil {
		return err
	}
	return c.agent.statuses.saveLastValid(ctx, c.definition)
}

func (c *child) offer(ctx context.Context, mode tenancy.Mode) error {
	provided := func(need plan.Need) bool { return c.agent.directory.Provides(need.GroupResource) }
	offer := tenancy.Offer{Needs: slices.DeleteFunc(c.plan.Needs(), provided), Paths: c.plan.TenantPaths}
	offer.Definition, offer.Plan = c.definition.Name, c.plan
	if c.agent.roster(c.definition.Name).Splits() {
		offer.YieldsTo = c.yieldsTo
	}
	offer.OthersNeed = func(need plan.Need) bool {
		return slices.ContainsFunc(c.agent.directory.definitions(), func(other *definition) bool {
			return other.Name != c.definition.Name && plan.Asks(&other.Spec, need)
		})
	}
	if c.agent.enabled(PartSchemas) && conditions.ReasonOf(c.held, "") != v1alpha1.ReasonSchemaRejected {
		offer.Store = c.plan.Publication
	}
	if c.publishes() {
		offer.Serve = c.revision
	}
	return c.agent.tenancy.Offer(ctx, offer, mode)
}

// Run implements supervisor.Child.
func (c *child) Run(ctx context.Context, drain <-chan struct{}) error {
	unlock, locked := c.agent.resources.lock(c.resource(), drain)
	if !locked {
		return nil
	}
	defer unlock()
	c.checkMoveAgain(ctx)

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
			c.dispatcher.Run(c.agent.metrics.countingWrites(ctx, c.definition.Name), drain)
		}
	case <-drain:
	}
	<-drain
	return nil
}

// keepPublished gives tenants the child's revision, which tears down the old API and so had to
// wait for the drain. It then repeats the offer after each change, until ctx ends.
func (c *child) keepPublished(ctx context.Context, begin func()) {
	changed := apiserver.NewSignal()
	defer c.agent.tenancy.Subscribe(changed.Raise)()

	mode, backoff := tenancy.Swap, offerBackoff
	for {
		err := c.offer(ctx, mode)
		served, servedErr := c.agent.tenancy.Served(ctx, c.resource())
		if ctx.Err() != nil {
			return
		}
		if err == nil || c.isServed(served) {
			begin()
		}
		if err == nil {
			mode, backoff = tenancy.Repair, offerBackoff
		}
		c.noteOffer(served, err, cmp.Or(servedErr, served.Fault, c.held))
		if !apiserver.Sleep(ctx, backoff.Step()) || err == nil && !changed.Wait(ctx) {
			return
		}
	}
}

// noteOffer takes what is served after an offer, the offer's error, and what is wrong even if it has none.
func (c *child) noteOffer(served tenancy.Served, err, fault error) {
	c.mu.Lock()
	c.served = served
	c.offered, c.publishErr = c.offered || err == nil, err
	if err == nil {
		c.displacedBy = ""
	}
	if err == nil && c.publishes() {
		c.publishErr = fault
	}
	c.mu.Unlock()
	c.agent.supervisor.Announce(client.ObjectKeyFromObject(c.definition))
}

// Close implements supervisor.Child.
func (c *child) Close() {
	if c.dispatcher != nil {
		c.dispatcher.Close()
	}
}

func (c *child) hasNoCopy() bool { return c.syncs && !c.dispatcher.HasCopies() }

// confusableTenants warns of a clash that workspaces cannot have, since their names are all of one length.
func (c *child) confusableTenants() []string {
	if c.agent.clusters == nil || !c.plan.Naming.JoinsTenantText() {
		return nil
	}
	shorter, longer := c.agent.clusters.Confusable()
	if shorter == "" {
		return nil
	}
	return []string{fmt.Sprintf("spec.naming.namespace: %s can choose a text that leads into a namespace of %s. "+
		"Use a digest of .ClusterName, such as sha3short gives.", shorter, longer)}
}

// report may be called at any time after Run has been.
func (c *child) report() *conditions.Child {
	state := &conditions.Child{Publishes: c.publishes(), Syncs: c.syncs}
	if c.syncs {
		state.Sync = c.dispatcher.Health()
		state.Sync.Warnings = append(state.Sync.Warnings, c.confusableTenants()...)
	}
	if c.agent.KCPKubeconfig == "" {
		state.Sync.Bindings = nil
	}
	state.Sync.Warnings = append(state.Sync.Warnings, c.agent.withoutEntries()...)
	c.mu.Lock()
	defer c.mu.Unlock()
	state.Sync.Err = cmp.Or(c.served.Outage, state.Sync.Err)
	state.PublishErr, state.Identity = c.publishErr, c.served.Identity
	state.Warnings = slices.Concat(c.plan.Warnings, c.doubtfulRights, c.warnings, c.served.Warnings)
	if c.offered {
		state.Schema = c.revision
	}
	return state
}
