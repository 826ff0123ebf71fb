package primary

import (
	"context"

	"github.com/go-logr/logr"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
)

// report notes a pass's outcome. The provider is told of each new failure once, and the tenant for as long as it lasts.
func (p *pass) report(ctx context.Context, key object.Key, outcome decide.Outcome) {
	log, was := logr.FromContextOrDiscard(ctx), p.site.Ledger.state(key)
	if cause := p.site.Ledger.Note(key, outcome); cause != "" {
		log.Info("An object does not sync", "cause", cause)
	}
	switch outcome.State {
	case decide.Undecided:
	case decide.Failing:
		p.syncer.Meter.Failed()
		p.site.Notices.Pin(p.eventOf(true, "ReconcilingError", decide.Complaint(outcome.Failures...)))
	case decide.Waiting, decide.Suspended:
		if was != outcome.State {
			log.Info("An object waits", "reason", outcome.Waiting.Reason, "cause", outcome.Waiting.For)
		}
		p.site.Notices.Pin(p.eventOf(true, outcome.Waiting.Reason, decide.Complaint(outcome.Waiting)))
	case decide.Missing:
		if was != decide.Missing {
			log.Info(decide.CopyMissing, "reason", "CopyMissing")
		}
		p.site.Notices.Pin(p.eventOf(true, "CopyMissing", decide.CopyMissing))
	default:
		p.site.Notices.Unpin(key)
	}
}

// warn tells the tenant and the provider of something that does not stop the sync. The details are only logged.
func (p *pass) warn(ctx context.Context, reason, message string, details ...any) {
	logr.FromContextOrDiscard(ctx).WithValues("reason", reason).Info(message, details...)
	p.site.Notices.Post(p.eventOf(true, reason, message))
}

func (p *pass) event(ctx context.Context, reason, message string) {
	logr.FromContextOrDiscard(ctx).V(1).Info(message, "reason", reason)
	if p.syncer.Settings.AllEvents {
		p.site.Notices.Post(p.eventOf(false, reason, message))
	}
}

func (p *pass) eventOf(warning bool, reason, message string) apiserver.Event {
	return apiserver.Event{
		Kind: p.syncer.Plan.Tenant.GroupVersionKind(), Key: p.facts.Source.Key, UID: p.facts.Source.UID,
		Component: "syncagent-sync", Warning: warning, Reason: reason, Message: message,
	}
}
