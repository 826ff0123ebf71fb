package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

// findCopy looks in the cache for the source's copy, wherever it was once placed.
func (p *pass) findCopy() error {
	identity, owner := p.identity(), p.Owner.Of(p.source)
	var found []*kube.Object
	for _, candidate := range p.copies.Find(identity.Term()) {
		if record, _ := link.Read(candidate); record.Owner.Matches(owner) {
			found, p.record = append(found, candidate), record
		}
	}
	if len(found) == 0 {
		var err error
		if found, err = p.unrecordedCopies(); err != nil {
			return err
		}
	}

	switch len(found) {
	case 0:
		p.copy, p.record = nil, link.Record{}
		if uses, lost := p.lostUses.Get(p.key); lost {
			p.record.Uses = uses.([]link.Use)
		}
	case 1:
		p.copy = found[0]
		p.unanswered.Remove(p.key)
	default:
		slices.SortFunc(found, func(a, b *kube.Object) int { return strings.Compare(a.String(), b.String()) })
		return fmt.Errorf("both %s and %s claim to be the copy; remove the %s labels and annotations from the one that is not",
			found[0].Key, found[1].Key, link.Prefix)
	}
	return nil
}

// unrecordedCopies finds a copy by its marks: one that api-syncagent made, or
// whose record was lost. Operators pass labels on to the objects that they make,
// so those alone count only if an agent wrote them, or the name is the copy's.
func (p *pass) unrecordedCopies() ([]*kube.Object, error) {
	var marked []*kube.Object
	for _, candidate := range p.copies.Find(p.identity().LabelTerm()) {
		if candidate.Label(link.AgentKey) != p.Agent {
			continue
		}
		if _, err := link.Read(candidate); errors.Is(err, link.ErrFutureFormat) {
			return nil, err
		}
		if key, err := p.Plan.Place(p.source, p.workspace); candidate.LabelledByAgent() || err == nil && key == candidate.Key {
			return []*kube.Object{candidate}, nil
		}
		if link.MarkedSource(candidate) == p.key && !candidate.Field("metadata.ownerReferences.#(controller==true)").Exists() {
			marked = append(marked, candidate)
		}
	}
	return marked, nil
}

// findCopyOnServer is for when a miss in the cache would be acted on.
func (p *pass) findCopyOnServer(ctx context.Context) error {
	if _, err := p.copies.Select(ctx, link.Selector(p.key)); err != nil {
		return err
	}
	return p.findCopy()
}

// place decides where a source without a copy gets one.
func (p *pass) place(ctx context.Context, order *copier.Order, heldBefore bool) (err error) {
	if order.Key, err = p.Plan.Place(p.source, p.workspace); err != nil {
		return err
	}
	occupant := p.copies.Get(order.Key)
	if occupant != nil {
		// The copy may have reached the cache since we looked.
		if err := p.findCopy(); err != nil || p.copy != nil {
			return err
		}
		if why := p.refusal(occupant); why != "" {
			p.view.Await(p.copiesResource(), order.Key)
			return &copier.TakenError{Key: order.Key, Why: why}
		}
	}

	// The finalizer always comes before the copy. If it was there already, or an
	// earlier leader's writes may not have reached the cache, there could be a
	// copy that we do not know of, under a name from other rules.
	if heldBefore || !p.copyHorizon.Passed() {
		if err := p.findCopyOnServer(ctx); err != nil || p.copy != nil {
			return err
		}
	}
	p.copy, order.Adopt = occupant, occupant != nil
	return nil
}

// refusal says why an object that has the copy's name cannot become the copy, or "".
func (p *pass) refusal(occupant *kube.Object) string {
	record, err := link.Read(occupant)
	switch {
	case err == nil && record.Source != nil && *record.Source == p.identity():
		return "is the copy of a namesake in another kcp"
	case err == nil && record.Source != nil:
		return fmt.Sprintf("is the copy of the %s %s", record.Source.Resource, record.Source.Key())
	case !errors.Is(err, link.ErrNoRecord), occupant.Label(link.ClusterLabel) != "":
		return "is linked to another source, or was made by another agent"
	case occupant.Terminating():
		return "is being deleted"
	case !p.AdoptUnlinked:
		return "is not linked to any source; run with --adopt-unlinked to take it over"
	}
	return ""
}
