package primary

import (
	"cmp"
	"context"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/feedback"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// carryStatus gives the source its copy's status.
func (p *pass) carryStatus(ctx context.Context, step decide.Step) error {
	s, f := p.syncer, &p.facts
	related, version, err := p.related(step).LookUp(ctx)
	if err != nil {
		return err
	}
	scope := expr.Scope{Tenant: p.names, Other: cmp.Or(p.draft.Mutated, p.conformed().JSON), Related: related}
	status, err := s.Plan.Rules.Status(ctx, f.Copy, scope)
	if err == nil {
		err = p.inputs(f.Copy, f.Copy.Key).Resolver().Up(status)
	}
	if err != nil {
		return err
	}
	// A restored copy starts counting again, so it can be younger than its record says.
	since := min(f.Record.Since, f.Copy.Generation())
	seenLatest := func(observed int64) bool { return step.InSync && len(p.draft.Pruned) == 0 && observed >= since }
	return p.writeStatus(ctx, copier.StatusOrder{
		Cause: f.Copy.Version + version,
		Status: func(generation int64) any {
			return merge.TranslateStatus(status, f.Source.Status(), generation, seenLatest)
		},
		Confirm: func() (err error) {
			if step.Confirm {
				err = p.confirm(ctx)
			}
			if err == nil && !p.site.CopyHorizon.Passed() {
				err = s.copies.Confirm(ctx, f.Copy)
			}
			return err
		},
	})
}

// giveVerdict writes the feedback condition by itself, if the pass has not got as far as writing a status.
// It also takes away one that the definition no longer has, since no copy's status will replace that.
func (p *pass) giveVerdict(ctx context.Context) error {
	f := &p.facts
	if p.gaveStatus || f.Source == nil || f.Source.Partial || f.Deleted() {
		return nil
	}
	hasVerdict := p.syncer.Plan.Feedback.Condition != "" && f.Verdict().Reason != ""
	if !hasVerdict && !f.OnlyComplaints() {
		return nil
	}
	status := f.Source.Status()
	if fields, isMap := status.(map[string]any); isMap && f.OnlyComplaints() {
		status = feedback.WithoutComplaint(fields)
	}
	return p.writeStatus(ctx, copier.StatusOrder{
		Status: func(int64) any { return status }, Confirm: func() error { return nil },
	})
}

// writeStatus completes an order, and adds the feedback condition to its status.
func (p *pass) writeStatus(ctx context.Context, order copier.StatusOrder) error {
	s, f := p.syncer, &p.facts
	typ := s.Plan.Tenant
	if s.Settings.ForeignKinds {
		typ = p.site.Sources.Type()
	}
	order.Into, order.Object, order.Subresource, p.gaveStatus = p.site.Sources, f.Source, typ.HasStatus, true
	if kind, rest := s.Plan.Feedback.Condition, order.Status; kind != "" && (f.Selected || f.Copy != nil) {
		verdict := f.Verdict()
		order.Cause += verdict.Reason // A message that differs each time is no cause, and is slowed like any loop.
		order.Status = func(generation int64) any {
			return verdict.Stamp(rest(generation), f.Source.Status(), kind, generation, f.Now)
		}
	}
	source, err := s.copier.SyncStatus(ctx, order)
	if source != f.Source {
		p.advance(source)
		p.wrote = true
		p.event(ctx, "ObjectStatusSynced", "The status has been updated.")
	}
	return err
}

// quote lets the tenant read why the service cluster has refused their copy, if the provider has chosen that.
func (p *pass) quote(refusal error, copied object.Key) error {
	words := failure.Judgement(refusal)
	if words == "" || !p.syncer.Plan.Feedback.AdmissionMessages {
		return refusal
	}
	words = feedback.InTenantsNames(words, p.facts.Source.Key, copied, p.draft.References)
	return &failure.Quoted{Err: refusal, Words: words}
}
