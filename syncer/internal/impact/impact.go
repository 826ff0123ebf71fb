// Package impact foresees what an edit of a definition, or of its CRD, does to the objects that exist. It is pure.
package impact

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/copier/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/quota"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A Kind is a way in which an object is affected.
type Kind string

// The kinds.
const (
	// Refused sources would fail, by a rule or by the service cluster's word.
	Refused Kind = "refused"
	Changed Kind = "changed"
	// Created sources would get their first copy.
	Created Kind = "created"
	// Deselected sources would leave the filter, and their copies take no edits.
	Deselected Kind = "deselected"
	// Misfit sources would break tenants' new schema.
	Misfit Kind = "misfit"
)

// An Effect is one consequence for one object.
type Effect struct {
	Kind   Kind
	Fields []Field
	Cause  string
	// Change is the agent's write, if it makes one.
	Change object.Change
}

// An Edit is a definition before and after.
type Edit struct {
	Before, After draft.Rules
	// Reshapes is set if tenants get another schema.
	Reshapes bool
	// Service is the schema of the copies afterwards, or nil for a built-in kind. NewCRD is set if that is another.
	Service *admission.Schema
	NewCRD  bool
}

// A Subject is a source, a copy, or both.
type Subject struct {
	Source, Copy *object.Object
	// Edition is the one in the copy's record.
	Edition string
	// Tenant has the path even if the rules do not get it.
	Tenant plan.TenantNames
	// Namespace has the labels of the source's, or is nil if they are unknown.
	Namespace labels.Set
}

func (s Subject) names(p *plan.Plan) plan.TenantNames {
	if !p.TenantPaths {
		s.Tenant.ClusterPath = ""
	}
	return s.Tenant
}

func (s Subject) selectedBy(p *plan.Plan) bool {
	if s.Source == nil || s.Source.Terminating() || !p.Sync || !p.ResourceFilter.Matches(s.Source.Labels()) {
		return false
	}
	return p.NamespaceFilter == nil || s.Namespace == nil || p.NamespaceFilter.Matches(s.Namespace)
}

// On returns the effects on a subject, and what its copy would then take of each quota, or nil.
func (e Edit) On(ctx context.Context, s Subject) (effects []Effect, wants quota.Amounts) {
	if s.Copy != nil && s.Copy.Terminating() {
		return nil, nil
	}
	next := s
	if e.Reshapes && s.Source != nil && plan.CheckSize(s.Source) == nil {
		next.Source = e.After.Published.Conform(s.Source, nil)
		err := e.After.Published.Check(ctx, next.Source, nil)
		if err != nil && e.Before.Published.Check(ctx, s.Source, nil) == nil {
			effects = append(effects, e.failure(Misfit, err))
		}
	}
	if e.NewCRD {
		next.Copy = e.conform(s.Copy)
	}

	var write merge.Write
	switch selected := next.selectedBy(e.After.Plan); {
	case selected:
		var err error
		if write, wants, err = pass(ctx, e.After, next); err != nil {
			if _, _, former := pass(ctx, e.Before, s); former == nil || !s.selectedBy(e.Before.Plan) {
				effects = append(effects, e.failure(Refused, err))
			}
			return effects, wants
		}
		if s.Copy == nil {
			return append(effects, e.onOrder(ctx, s)...), wants
		}
		write = e.withoutTenantsEdit(ctx, s, write)
	case s.Copy != nil && e.After.Plan.Sync && s.selectedBy(e.Before.Plan):
		effects = append(effects, Effect{Kind: Deselected})
	}
	if s.Copy != nil {
		effects = append(effects, e.onCopy(ctx, s.Copy, next.Copy, write)...)
	}
	return effects, wants
}

func (e Edit) conform(copied *object.Object) *object.Object {
	if copied == nil {
		return nil
	}
	return e.Service.Conform(copied, nil)
}

// pass plans no write for a source without a copy, nor for a copy that has not been taken over.
func pass(ctx context.Context, rules draft.Rules, s Subject) (write merge.Write, wants quota.Amounts, err error) {
	var d draft.Draft
	switch in := rules.For(s.Source, s.Copy, s.names(rules.Plan)); {
	case s.Copy != nil && in.Record.Source != nil:
		write, d, err = in.Revise(ctx, decide.Update)
	case s.Copy == nil:
		if in.Key, err = rules.Plan.Place(ctx, in.Source, in.Tenant); err == nil {
			d, err = in.Draft(ctx)
		}
	}
	return write, d.Wants, cmp.Or(err, failure.Pruned(d.Pruned))
}

// onOrder takes a source without a copy that the new rules have no fault with.
func (e Edit) onOrder(ctx context.Context, s Subject) []Effect {
	if _, _, former := pass(ctx, e.Before, s); former == nil && s.selectedBy(e.Before.Plan) {
		return nil // Something else holds it up.
	}
	return []Effect{{Kind: Created}}
}

// withoutTenantsEdit takes out of a write what is due already, since the source has an edit that the copy lacks.
func (e Edit) withoutTenantsEdit(ctx context.Context, s Subject, write merge.Write) merge.Write {
	if s.Edition == record.EditionOf(s.Source) || len(write.Visible()) == 0 || !s.selectedBy(e.Before.Plan) {
		return write
	}
	write.Result = nil
	former, _, _ := pass(ctx, e.Before, s)
	write.Change.Operations = slices.DeleteFunc(write.Change.Operations, func(operation object.Operation) bool {
		return slices.ContainsFunc(former.Visible(), func(due object.Operation) bool { return object.Equal(due, operation) })
	})
	return write
}

// onCopy takes the copy as it is, and as the new CRD would show it.
func (e Edit) onCopy(ctx context.Context, present, shown *object.Object, write merge.Write) []Effect {
	changed := Effect{Kind: Changed, Change: write.Change}
	operations := write.Visible()
	if len(operations) == 0 && !e.NewCRD {
		return nil
	}
	err := e.Service.CheckUpdate(ctx, shown, write.Change, write.Result)
	if err == nil && e.NewCRD {
		final := e.conform(shown.With(write.Change))
		operations = merge.Write{Change: object.Diff(withoutStatus(present), withoutStatus(final))}.Visible()
		err = e.Service.Check(ctx, final, nil)
	}
	if err != nil {
		return []Effect{e.failure(Refused, err)}
	}
	for _, operation := range operations {
		changed.Fields = append(changed.Fields, FieldOf(present, operation, e.secret()))
	}
	if len(operations) == 0 {
		return nil
	}
	return []Effect{changed}
}

func withoutStatus(obj *object.Object) map[string]any {
	content := obj.Content()
	delete(content, "status")
	return content
}

func (e Edit) secret() bool { return e.After.Plan.Rules.Mode == record.Follow }

func (e Edit) failure(kind Kind, err error) Effect {
	if e.secret() {
		err = failure.Redact(err)
	}
	return Effect{Kind: kind, Cause: failure.Shorten(err.Error(), failure.MessageLimit)}
}
