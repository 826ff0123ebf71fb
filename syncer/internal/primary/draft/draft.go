// Package draft works out what a source's copy is to get. It is pure, so that the commands can foresee a pass.
package draft

import (
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/reference"
)

// Inputs are all that a copy's content rests on.
type Inputs struct {
	Plan   *plan.Plan
	Keeper record.Keeper
	Tenant plan.TenantNames
	// Source is as the published schema has it. Enforced is set if its own server cannot be trusted with that schema.
	Source   *object.Object
	Enforced bool
	// Copy is nil if there is none yet. Key is where it is, or will be.
	Copy      *object.Object
	Key       object.Key
	Record    record.Record
	Referents reference.Copies
}

// A Draft is what is sent to a copy, and what was found out on the way.
type Draft struct {
	Payload map[string]any
	// Mutated is the JSON of the source after the spec mutations.
	Mutated string
	// Pruned holds the fields of the source that the copy cannot have.
	Pruned []string
	// Wants is what the copy takes of each quota.
	Wants      quota.Amounts
	References []record.Renaming

	amounts, fixed map[string]string
}

// Note adds to a record what has come with the payload.
func (d *Draft) Note(rec *record.Record) {
	rec.References, rec.Amounts, rec.Fixed = d.References, d.amounts, d.fixed
}

func (in Inputs) facts() *decide.Facts {
	return &decide.Facts{Policy: decide.Policy{Keeper: in.Keeper}, Source: in.Source, Record: in.Record}
}

// Resolver returns the one for the source's references.
func (in Inputs) Resolver() reference.Resolver {
	return reference.Resolver{
		References: in.Plan.References, Keeper: in.Keeper, Copies: in.Referents,
		Source: in.Source.Key, Copy: in.Key, Earlier: in.Record.References,
	}
}

// Draft runs the rules. With an error it returns what it has got.
func (in Inputs) Draft(ctx context.Context) (d Draft, err error) {
	target := plan.Target{Tenant: in.Tenant, Copy: in.Copy, Type: in.Plan.Service, Key: in.Key}
	if d.Payload, d.Mutated, err = in.Plan.Rules.Payload(ctx, in.Source, target); err != nil {
		return d, err
	}
	d.Pruned = in.Plan.Fit(d.Payload, in.Source)

	resolver := in.Resolver()
	if len(resolver.References) > 0 && in.Copy != nil && in.Record.References == nil && in.facts().Unedited() {
		resolver.Earlier = resolver.Recall(d.Payload, in.Copy.Content())
	}
	if d.References, err = resolver.Down(d.Payload); err != nil {
		return d, err
	}
	if d.fixed, err = in.immutables(); err != nil {
		return d, err
	}
	err = in.measure(ctx, &d)
	return d, err
}

// immutables returns what to record of them. A namesake that takes over a copy starts afresh.
func (in Inputs) immutables() (map[string]string, error) {
	switch {
	case !in.Enforced:
		return nil, nil
	case in.Record.Owner.UID != in.Keeper.For(in.Source).Owner.UID:
		return in.Plan.Fixed(in.Source, nil)
	default:
		return in.Plan.Fixed(in.Source, in.Record.Fixed)
	}
}

func (in Inputs) measure(ctx context.Context, d *Draft) (err error) {
	d.Wants, d.amounts = make(quota.Amounts, len(in.Plan.Quotas)), map[string]string{}
	for i, q := range in.Plan.Quotas {
		if d.Wants[i], err = q.Amount.Of(ctx, d.Mutated, in.Tenant); err != nil {
			return in.Plan.Rules.Withhold(err)
		}
		if q.Key != "" {
			d.amounts[q.Key] = d.Wants[i].String()
		}
	}
	return nil
}

// Goal returns the copy as a creation, an adoption or an update is to leave it, but for its content.
func (in Inputs) Goal(action decide.Action) merge.Goal {
	goal := in.facts().Goal(action, in.Tenant.ClusterPath)
	goal.Mode, goal.Version = in.Plan.Rules.Mode, in.Plan.Rules.Version(in.Source)
	goal.Shape, goal.Basis = in.Plan.Shape, in.Plan.Basis(in.Source)
	return goal
}

// Revise plans the adoption or the update of the copy, as a pass would.
func (in Inputs) Revise(ctx context.Context, action decide.Action) (merge.Write, Draft, error) {
	d, err := in.Draft(ctx)
	if err != nil {
		return merge.Write{}, d, err
	}
	goal := in.Goal(action)
	d.Note(&goal.Record)
	write, err := goal.Revise(in.Copy, d.Payload)
	return write, d, err
}

// Rules are a definition as a command sees it.
type Rules struct {
	Plan      *plan.Plan
	Keeper    record.Keeper
	Referents reference.Copies
	// Published is the schema that tenants have under the plan.
	Published *admission.Schema
}

// For returns the inputs of a pass over a source and its copy, which may be nil.
func (r Rules) For(source, copied *object.Object, tenant plan.TenantNames) Inputs {
	in := Inputs{Plan: r.Plan, Keeper: r.Keeper, Referents: r.Referents, Tenant: tenant, Source: source, Copy: copied}
	if object.IsCluster(source.Tenant) && plan.CheckSize(source) == nil {
		in.Source, in.Enforced = r.Published.Conform(source, r.Plan.Rules.Reserved), true
	}
	if copied != nil {
		in.Key = copied.Key
		in.Record, _ = record.Read(copied)
	}
	return in
}
