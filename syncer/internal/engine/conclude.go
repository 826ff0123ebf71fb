package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/related"
)

// quietRetries is how many times in a row a source may meet a stale read before that counts as a failure.
const quietRetries = 10

// conclude reports a pass's failures once each, and schedules the next pass if one is needed.
func (p *pass) conclude(ctx context.Context, t task) {
	var (
		reported         []error
		retry, unsettled bool
	)
	for _, err := range p.failures {
		var fight *copier.FightError
		switch {
		case errors.Is(err, kube.ErrFilling): // Its filling sets off a sweep.
			unsettled = true
		case p.paused && errors.Is(err, copier.ErrPaused): // Its resumption is a change to the copy, which wakes us.
		case copier.IsStale(err) && p.queue.NumRequeues(t) < quietRetries:
			retry, unsettled = true, true
		case errors.As(err, &fight):
			reported, p.retryIn = append(reported, err), fight.RetryIn
		default:
			reported, retry = append(reported, err), true
		}
	}

	switch {
	case len(reported) > 0:
		p.Meter.Failed()
		p.report(ctx, reported)
	case unsettled:
	case p.paused:
		p.ledger.note(p.key, statePaused, "")
	case p.counted:
		p.ledger.note(p.key, stateSynced, "")
	default:
		p.ledger.forget(p.key)
	}

	if !unsettled || slices.Contains(p.failures, errTakingOver) {
		p.ledger.visit(p.key)
	}

	if retry {
		p.queue.AddRateLimited(t)
	} else {
		p.queue.Forget(t)
	}
	if p.retryIn > 0 {
		p.queue.AddAfter(t, p.retryIn)
	}
}

func (p *pass) report(ctx context.Context, failures []error) {
	causes, explanations := make([]string, len(failures)), make([]string, len(failures))
	for i, err := range failures {
		causes[i], explanations[i] = err.Error(), explain(err)
	}
	cause, explanation := kube.Shorten(strings.Join(causes, "; "), kube.MessageLimit), strings.Join(explanations, "; ")
	if p.ledger.note(p.key, stateFailing, cause) {
		logr.FromContextOrDiscard(ctx).Info("An object does not sync", "cause", cause)
	}
	if p.ledger.tell(p.key, explanation) {
		p.post(ctx, true, "ReconcilingError", "The object does not sync: "+explanation+".")
	}
}

func explain(err error) string {
	if entry := new(related.EntryError); errors.As(err, &entry) {
		return fmt.Sprintf("for the related object %q, %s", entry.Entry, copier.Explain(entry.Err))
	}
	return copier.Explain(err)
}

func (p *pass) announceCopy(ctx context.Context, outcome copier.Outcome, relinked bool) {
	switch {
	case relinked:
		p.warn(ctx, "ObjectRelinked", "The object has been linked to the copy of an earlier object with its name.", nil)
	case outcome == copier.Created:
		p.event(ctx, "ObjectPlaced", "The provider has made its copy.")
	default:
		p.event(ctx, "ObjectSynced", "The provider has updated its copy.")
	}
}

// warn tells the tenant and the provider of something that does not stop the sync.
func (p *pass) warn(ctx context.Context, reason, message string, cause error) {
	log := logr.FromContextOrDiscard(ctx).WithValues("reason", reason)
	if cause != nil {
		log = log.WithValues("cause", cause.Error())
	}
	log.Info(message)
	p.post(ctx, true, reason, message)
}

func (p *pass) event(ctx context.Context, reason, message string) {
	logr.FromContextOrDiscard(ctx).V(1).Info(message, "reason", reason)
	if p.AllEvents {
		p.post(ctx, false, reason, message)
	}
}

func (p *pass) post(ctx context.Context, warning bool, reason, message string) {
	p.endpoint.Record(ctx, kube.Event{
		Kind: p.Plan.Tenant.GroupVersionKind(), Key: p.key, UID: p.source.UID,
		Component: "syncagent-sync", Warning: warning, Reason: reason, Message: message,
	})
}

func isFight(err error) bool { return errors.As(err, new(*copier.FightError)) }
