package kcp

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

var conflictBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1, Steps: 12}

// Offer implements [tenancy.Tenancy]. It creates the schema, and merges it and
// the claims into the export, which other agents and administrators also write.
func (p *Provider) Offer(ctx context.Context, offer tenancy.Offer, mode tenancy.Mode) error {
	if offer.Store == nil && offer.Serve == "" {
		return nil
	}
	e, err := p.awaitExport(ctx)
	if err != nil {
		return err
	}
	if offer.Store != nil && e.schemas.Get(object.Key{Name: offer.Store.Revision}) == nil {
		err := p.store(ctx, e, offer.Store)
		if err != nil && !apierrors.IsAlreadyExists(err) { // Its name stands for its content.
			err = fmt.Errorf("create the APIResourceSchema %s: %w", offer.Store.Revision, err)
			return classify(v1alpha1.ReasonSchemaRejected, err)
		}
	}
	if offer.Serve == "" {
		return nil
	}
	offer.Needs = withPaths(offer.Needs, offer.Paths)
	if current, err := e.current(); err != nil || current.content.has(offer) {
		return err
	}
	write := func() error { return p.write(ctx, e, &wish{Offer: offer, mode: mode}) }
	if err := retry.RetryOnConflict(conflictBackoff, write); err != nil {
		if conditions.ReasonOf(err, "") != "" {
			return err
		}
		return classify(v1alpha1.ReasonExportRejected, fmt.Errorf("update the APIExport %s: %w", e.name, err))
	}
	return nil
}

func (p *Provider) store(ctx context.Context, e *export, publication *plan.Publication) error {
	_, err := e.schemas.Create(ctx, object.Key{}, Schema(publication, p.agent))
	if !failure.IsRefusal(err) {
		return err
	}
	if lenient := withoutRefusedRules(publication, p.agent, err.Error()); lenient != nil {
		_, err = e.schemas.Create(ctx, object.Key{}, lenient)
	}
	return err
}

// classify gives a refusal its reason, and calls any other failure an outage.
func classify(refusal string, err error) error {
	if !failure.IsRefusal(err) && !apierrors.IsRequestEntityTooLargeError(err) {
		refusal = conditions.ReasonOf(err, v1alpha1.ReasonKCPUnavailable)
	}
	return conditions.Because(refusal, err)
}
