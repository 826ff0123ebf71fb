package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// rollOut wakes each source when its turn has come, until ctx ends.
func (d *Dispatcher) rollOut(ctx context.Context) {
	line, interval := d.syncer.Line, d.config.Plan.Rollout.Interval
	if !apiserver.Sleep(ctx, interval) { // Whoever ran before may just have written.
		return
	}
	for pause := min(max(interval/4, 50*time.Millisecond), time.Second); apiserver.Sleep(ctx, pause); {
		for _, source := range line.Call(time.Now(), func() bool { return d.unwell() == "" }) {
			for _, e := range d.holding(source) {
				d.queue.wake(task{at: e, key: source})
			}
		}
	}
}

// firstTenants returns both readings of each name, of which at most one exists.
func firstTenants(names ...string) (tenants []string) {
	for _, name := range names {
		tenants = append(tenants, name, object.ClusterPrefix+name)
	}
	return tenants
}

// unwell is [Dispatcher.unwellFirstTenant], for the tenants of other agents too.
func (d *Dispatcher) unwell() string {
	why := d.unwellFirstTenant()
	if peer := d.config.Roster().AwaitedPeer(d.config.Generation); peer != "" && len(d.config.Plan.Rollout.First) > 0 {
		return cmp.Or(why, "the agent "+peer+" has not finished with those that it has")
	}
	return why
}

// unwellFirstTenant says which of the first tenants cannot vouch for the rules, and why. It returns "" if all can.
func (d *Dispatcher) unwellFirstTenant() string {
	doubted, realms := d.doubted(), d.realms()
	for _, tenant := range firstTenants(d.config.Plan.Rollout.First...) {
		endpoints := realms[realmOf(tenant)]
		unchecked := func(e *endpoint) bool { return !e.site.Ledger.CompleteFor(tenant) && !e.servesNobody() }
		switch {
		case object.IsCluster(tenant) && doubted.Has(tenant):
			return tenant + " is out of sight"
		case slices.ContainsFunc(endpoints, unchecked):
			return "not all of their objects have been checked"
		case slices.ContainsFunc(endpoints, func(e *endpoint) bool { return e.site.Ledger.Fails(tenant) }):
			return tenant + " has an object that fails"
		}
	}
	return ""
}

// dropUnseen takes the sources out of the line that no pass will, since their endpoint has gone.
func (d *Dispatcher) dropUnseen() {
	if line := d.syncer.Line; line != nil {
		for _, source := range line.Sources() {
			if len(d.holding(source)) == 0 {
				line.Leave(source)
			}
		}
	}
}

func (d *Dispatcher) addRollout(health *conditions.Sync) {
	policy := d.config.Plan.Rollout
	if policy == nil {
		return
	}
	well := health.Counted && d.unwellFirstTenant() == "" // This comes first, since a pass joins the line before it ends.
	health.Rollout = &conditions.Rollout{Progress: d.syncer.Line.Progress(), Halt: policy.Halt, Unwell: d.unwell()}
	health.Rollout.FirstDone = well && health.Rollout.First == 0
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, name := range policy.First {
		known := func(tenant string) bool { return len(d.homes[tenant]) > 0 || d.unseen.Has(tenant) }
		if health.Counted && !slices.ContainsFunc(firstTenants(name), known) {
			health.Warnings = append(health.Warnings, fmt.Sprintf(
				"%s%d]: no tenant %s has an object, so nobody waits for it", conditions.UnknownFirstTenant, i, name))
		}
	}
}
