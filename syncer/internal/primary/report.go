package primary

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// report notes a pass's outcome, and tells the provider and the tenant of each new failure once.
func (p *pass) report(ctx context.Context, key object.Key, outcome decide.Outcome) {
	if outcome.State == decide.Missing && p.site.Ledger.state(key) != decide.Missing {
		p.warn(ctx, "CopyMissing", "The provider's copy has vanished. "+
			"To have a new, empty one made, annotate the object with "+record.RecreateAnnotation+"=true.")
	}
	newCause, newExplanation := p.site.Ledger.Note(key, outcome)
	if outcome.State == decide.Failing {
		p.syncer.Meter.Failed()
	}
	if newCause != "" {
		logr.FromContextOrDiscard(ctx).Info("An object does not sync", "cause", newCause)
	}
	if newExplanation != "" && !p.syncer.toldOfFight(p.facts.Source, outcome) {
		p.post(ctx, true, "ReconcilingError", "The object does not sync: "+newExplanation+".")
	}
}

// fightMemory outlasts the longest pause in a fight.
const fightMemory = 10 * time.Minute

// toldOfFight keeps a fight to one event, although its source counts as synced between the rounds of a slow one.
func (s *Syncer) toldOfFight(source *object.Object, outcome decide.Outcome) bool {
	if slices.ContainsFunc(outcome.Failures, func(err error) bool { return !errors.As(err, new(*failure.Fight)) }) {
		return false
	}
	last := s.fought.Get(source.UID)
	s.fought.Put(source.UID, time.Now())
	return time.Since(last) < fightMemory
}

// warn tells the tenant and the provider of something that does not stop the sync. The details are only logged.
func (p *pass) warn(ctx context.Context, reason, message string, details ...any) {
	logr.FromContextOrDiscard(ctx).WithValues("reason", reason).Info(message, details...)
	p.post(ctx, true, reason, message)
}

func (p *pass) event(ctx context.Context, reason, message string) {
	logr.FromContextOrDiscard(ctx).V(1).Info(message, "reason", reason)
	if p.syncer.Settings.AllEvents {
		p.post(ctx, false, reason, message)
	}
}

func (p *pass) post(ctx context.Context, warning bool, reason, message string) {
	p.site.Endpoint.Server().Record(ctx, apiserver.Event{
		Kind: p.syncer.Plan.Tenant.GroupVersionKind(), Key: p.facts.Source.Key, UID: p.facts.Source.UID,
		Component: "syncagent-sync", Warning: warning, Reason: reason, Message: message,
	})
}
