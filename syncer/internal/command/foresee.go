package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file takes an edit through the objects that exist, for diff.

// An affected is one pair with what an edit does to it.
type affected struct {
	pair
	effects []impact.Effect
	wants   quota.Amounts
}

func (d *differ) foresee(
	command *cobra.Command, live *definition, next compiled, newCRD bool, found *difference,
) error {
	ctx := command.Context()
	all, err := d.survey(command, live, true)
	if err != nil {
		return err
	}
	before, after := all.plan, next.plan
	moves := before.Tenant.GroupResource() != after.Tenant.GroupResource() || before.Tenant.Kind != after.Tenant.Kind ||
		before.Service.GroupResource() != after.Service.GroupResource()
	if moves {
		found.Gains = []string{"the kind " + after.Tenant.GroupVersionKind().GroupKind().String()}
		if found.Refusal = d.rivalOf(next); len(all.copies) > 0 {
			found.Refusal = fmt.Sprintf("the kind, group and plural cannot change while there are copies (%d)", len(all.copies))
		}
		return nil
	}

	served, revision := before.AsServed(), cmp.Or(live.Status.ResourceSchemaName, before.Publication.Revision)
	after = after.Succeeding(served)
	edit := impact.Edit{Reshapes: after.Publication.Revision != revision, NewCRD: newCRD}
	if edit.Reshapes {
		change := after.ChangeFrom(revision, served)
		found.NewSchema, found.Gains, found.Loses = change.To, change.Added, change.Breaking
		if held := change.Hold(&next.definition.Spec); held != nil {
			found.Held = held.Error()
		}
	}
	var beforeErr, afterErr, serviceErr error
	named := d.newReferents(ctx)
	edit.Before, beforeErr = d.rules(ctx, before, all.keeper, named)
	edit.After, afterErr = d.rules(ctx, after, all.keeper, named, d.edits...)
	if !after.BuiltIn {
		edit.Service, serviceErr = admission.Enforce(next.source, after.Service.Version)
	}
	if err := cmp.Or(beforeErr, afterErr, serviceErr); err != nil {
		return fmt.Errorf("%s: %w", live.Name, err)
	}

	results := d.simulate(command, edit, all, found)
	if !newCRD { // The server would judge by the CRD that it has.
		d.try(command, after, results, found)
	}
	found.sumUp(results, after)
	records := make([]record.Record, 0, len(all.copies))
	for _, copied := range all.copies {
		records = append(records, copied.Record)
	}
	found.Notes = slices.Concat(found.Notes, d.overdrawn(ctx, after, results),
		edit.Notes(&inForce(live).Spec, &next.definition.Spec, records))
	return ctx.Err()
}

func (d *differ) simulate(command *cobra.Command, edit impact.Edit, all survey, found *difference) []affected {
	ctx, results := command.Context(), make([]affected, len(all.pairs))
	namespaces := map[object.Key]labels.Set{}
	if edit.Before.Plan.NamespaceFilter != nil || edit.After.Plan.NamespaceFilter != nil {
		namespaces = namespacesOf(ctx, all.pairs, found)
	}
	report := begin(command, "Comparing "+found.Definition, len(results))
	defer report.stop()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < len(results) && ctx.Err() == nil; start += batch {
		group.Go(func() error {
			for i := start; i < min(start+batch, len(results)); i++ {
				p := all.pairs[i]
				subject := impact.Subject{
					Source: p.source.Object, Copy: p.copied.Object, Edition: p.copied.Record.Edition,
					Tenant:    d.allNamesOf(p.key.Tenant, p.copied.Object),
					Namespace: namespaces[object.Key{Tenant: p.key.Tenant, Name: p.key.Namespace}],
				}
				results[i].pair = p
				results[i].effects, results[i].wants = edit.On(ctx, subject)
				report.advance()
			}
			return nil
		})
	}
	_ = group.Wait()
	return results
}

// batch spares a goroutine, and the growth of its stack, for each object.
const batch = 100

// namespacesOf returns the labels of those that the agent may read now.
func namespacesOf(ctx context.Context, pairs []pair, found *difference) map[object.Key]labels.Set {
	namespaces, unknown := map[object.Key]labels.Set{}, 0
	for _, p := range pairs {
		key := object.Key{Tenant: p.key.Tenant, Name: p.key.Namespace}
		if _, asked := namespaces[key]; asked || p.source.Object == nil || key.Name == "" {
			continue
		}
		if namespace, err := p.source.endpoint.GetMetadata(ctx, object.Namespaces, key); err == nil {
			namespaces[key] = namespace.Labels()
		} else {
			namespaces[key], unknown = nil, unknown+1
		}
	}
	if unknown > 0 {
		found.Notes = append(found.Notes, fmt.Sprintf(
			"Namespaces that cannot be read yet, and are taken to match spec.filter.namespace: %d.", unknown))
	}
	return namespaces
}

// try has the service cluster judge some of the writes, since only it knows its webhooks and policies.
// Each group of like writes gets its turn, and each tenant within a group.
func (d *differ) try(command *cobra.Command, p *plan.Plan, results []affected, found *difference) {
	type trial struct {
		effect *impact.Effect
		copied *object.Object
		// round counts the like writes of the same tenant before it.
		round int
	}
	var trials []trial
	seen := map[string]int{}
	for _, r := range results {
		for i, effect := range r.effects {
			if like := effect.Likeness() + r.key.Tenant; effect.Kind == impact.Changed {
				trials = append(trials, trial{&r.effects[i], r.copied.Object, seen[like]})
				seen[like]++
			}
		}
	}
	slices.SortStableFunc(trials, func(a, b trial) int { return a.round - b.round })
	chosen := trials[:min(len(trials), max(0, d.trials))]

	report := begin(command, "Trying the writes of "+found.Definition, len(chosen))
	defer report.stop()
	var group errgroup.Group
	var judged atomic.Int64
	group.SetLimit(8)
	for _, t := range chosen {
		group.Go(func() error {
			defer report.advance()
			_, err := d.Patch(apiserver.Trying(command.Context()), p.Service.GroupVersionResource, t.copied, t.effect.Change)
			switch {
			case err == nil:
			case failure.IsUnauthorized(err), !failure.IsRefusal(err) && failure.Judgement(err) == "":
				return err
			default:
				*t.effect = impact.Effect{Kind: impact.Refused, Cause: failure.Shorten(err.Error(), failure.MessageLimit)}
			}
			judged.Add(1)
			return nil
		})
	}
	if err := group.Wait(); int(judged.Load()) < len(trials) {
		why := "raise --server-dry-runs for more"
		if err != nil {
			why = failure.Shorten(err.Error(), failure.MessageLimit)
		}
		found.Notes = append(found.Notes, fmt.Sprintf("The service cluster has judged %d of the %d writes, "+
			"so its webhooks and policies may refuse others: %s.", judged.Load(), len(trials), why))
	}
}

// overdrawn names the tenants who would have more than a quota allows.
func (d *differ) overdrawn(ctx context.Context, p *plan.Plan, results []affected) (notes []string) {
	used := map[string]quota.Amounts{}
	for _, r := range results {
		if r.copied.Object != nil && len(r.wants) > 0 {
			used[r.key.Tenant] = used[r.key.Tenant].Plus(r.wants)
		}
	}
	for _, tenant := range slices.Sorted(maps.Keys(used)) {
		for i, q := range p.Quotas {
			if limit, err := q.Max.Of(ctx, "{}", d.namesOf(p, tenant, nil)); err == nil && limit.Cmp(used[tenant][i]) < 0 {
				notes = append(notes, fmt.Sprintf("%s would have %s of the %s that the quota %q allows, and get no more.",
					tenant, quota.Like(used[tenant][i], limit), &limit, q.Name))
			}
		}
	}
	return notes
}
