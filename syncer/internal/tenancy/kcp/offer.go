package kcp

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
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
	if next, err := p.edit(e, offer, mode); err != nil || next.change.Empty() {
		return err
	}
	if err := retry.RetryOnConflict(conflictBackoff, func() error { return p.write(ctx, e, offer, mode) }); err != nil {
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

func (p *Provider) write(ctx context.Context, e *export, offer tenancy.Offer, mode tenancy.Mode) error {
	next, err := p.patch(ctx, e, offer, mode)
	if err != nil || mode == tenancy.Rehearse {
		return err
	}

	post := func(warning bool, reason, message string) {
		e.server.Record(ctx, apiserver.Event{
			Kind: e.exports.Type().GroupVersionKind(), Key: next.base.Key, UID: next.base.UID,
			Component: "syncagent-apiexport", Warning: warning, Reason: reason, Message: message,
		})
	}
	if next.displaced != offer.Serve {
		post(false, "AddingResourceSchemas", "Added "+offer.Serve+".")
		if next.displaced != "" {
			post(true, "RemovingResourceSchemas", "Removed "+next.displaced+".")
		}
	}
	if len(next.claimed) > 0 {
		post(false, "AddingPermissionClaims", "Claimed "+strings.Join(next.claimed, ", ")+".")
	}
	return nil
}

// patch blocks while another of our definitions writes the export.
func (p *Provider) patch(ctx context.Context, e *export, offer tenancy.Offer, mode tenancy.Mode) (edit, error) {
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return edit{}, err
	}
	defer p.writing.Release(1)
	next, err := p.edit(e, offer, mode)
	if err == nil {
		_, err = e.exports.Patch(ctx, next.base, next.change)
	}
	return next, err
}

// An edit is a planned write to the export.
type edit struct {
	base      *object.Object
	change    object.Change
	displaced string
	claimed   []string
}

func (p *Provider) edit(e *export, offer tenancy.Offer, mode tenancy.Mode) (next edit, err error) {
	next.base, err = e.current()
	if err != nil {
		return next, err
	}
	var displaced []plan.Need
	next.change = next.base.Edit(func(content map[string]any) {
		edited := document(content)
		next.displaced = edited.schemaFor(plan.ResourceOf(offer.Serve))
		edited.offer(offer.Serve)
		next.claimed, displaced = edited.claim(offer.Needs)
		edited.sign(p.agent, next.displaced != offer.Serve || len(next.claimed) > 0)
	})
	next.change.DryRun = mode == tenancy.Rehearse

	rival := e.schemas.Get(object.Key{Name: next.displaced})
	if mode == tenancy.Repair && next.displaced != offer.Serve && rival != nil {
		if offer.Shared && rival.Annotation(definitionAnnotation) == offer.Definition {
			err = conditions.Because(v1alpha1.ReasonReplacing, fmt.Errorf(
				"the APIExport offers %s, to which another of the definition's agents may have moved on; "+
					"if none has, restart this one", rival.Name))
		} else if agent := rival.Label(record.AgentKey); agent != "" && agent != p.agent {
			err = conditions.Because(v1alpha1.ReasonExportConflict, fmt.Errorf(
				"the agent %s has put %s into the APIExport for the same resource; let only one definition publish it",
				agent, rival.Name))
		}
	}
	for _, claim := range displaced {
		// In a repair it was ours until someone changed it. Changing it back would never end.
		if mode == tenancy.Repair || offer.OthersNeed(claim) {
			err = conditions.Because(v1alpha1.ReasonExportConflict, fmt.Errorf(
				"the APIExport claims %s with the identityHash %q for another definition; give them all the same",
				claim.GroupResource, claim.IdentityHash))
		}
	}
	return next, err
}

// classify gives a refusal its reason, and calls any other failure an outage.
func classify(refusal string, err error) error {
	if !failure.IsRefusal(err) && !apierrors.IsRequestEntityTooLargeError(err) {
		refusal = conditions.ReasonOf(err, v1alpha1.ReasonKCPUnavailable)
	}
	return conditions.Because(refusal, err)
}
