package kcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// kcp looks at every binding after each write to the export. So the offers that come in during one go out together.

// A wish is an offer that waits for a write. Only the holder of [Provider.writing] touches its outcome.
type wish struct {
	tenancy.Offer
	mode tenancy.Mode

	// granted is set once another's write has taken it along. alone is set if such a write has failed.
	granted, alone bool
}

func (w *wish) rehearses() bool { return w.mode == tenancy.Rehearse }

// write blocks while another of our definitions writes the export.
func (p *Provider) write(ctx context.Context, e *export, own *wish) error {
	e.wishes.Store(own, true)
	defer e.wishes.Delete(own)
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writing.Release(1)
	if own.granted {
		return nil
	}
	own.granted = true // Nobody is to take it along from now on.

	var others []*wish
	for waiting := range e.wishes.Range {
		if w := waiting.(*wish); !own.alone && !w.granted && !w.alone && w.rehearses() == own.rehearses() {
			others = append(others, w)
		}
	}
	taken, err := p.patch(ctx, e, own, others)
	for _, w := range taken {
		w.granted, w.alone = err == nil, err != nil && !failure.IsStale(err)
	}
	if len(taken) > 0 && err != nil && !failure.IsStale(err) { // The fault may be another's.
		_, err = p.patch(ctx, e, own, nil)
	}
	return err
}

// patch returns those of the other wishes that it has sent too.
func (p *Provider) patch(ctx context.Context, e *export, own *wish, others []*wish) (taken []*wish, _ error) {
	current, err := e.current()
	if err != nil {
		return nil, err
	}
	next, err := p.edit(e, edit{content: current.content}, own)
	if err != nil {
		return nil, err
	}
	for _, w := range others {
		if with, err := p.edit(e, next, w); err == nil {
			next, taken = with, append(taken, w)
		}
	}
	change := object.Diff(current.content, next.content)
	change.DryRun = own.rehearses()
	if _, err := e.exports.Patch(ctx, current.Object, change); err != nil || own.rehearses() {
		return taken, err
	}

	post := func(warning bool, reason, verb string, names []string) {
		if len(names) > 0 {
			e.server.Record(ctx, apiserver.Event{
				Kind: e.exports.Type().GroupVersionKind(), Key: current.Key, UID: current.UID, Component: "syncagent-apiexport",
				Warning: warning, Reason: reason,
				Message: verb + " " + strings.Join(slices.Sorted(slices.Values(names)), ", ") + ".",
			})
		}
	}
	post(false, "AddingResourceSchemas", "Added", next.added)
	post(true, "RemovingResourceSchemas", "Removed", next.removed)
	post(false, "AddingPermissionClaims", "Claimed", next.claimed)
	return taken, nil
}

// An edit is the export as some wishes would have it, with the schemas and claims that this changes.
type edit struct {
	content                 document
	added, removed, claimed []string
}

// edit returns an edit with one more wish in it. It fails if that would displace what is another's.
func (p *Provider) edit(e *export, next edit, w *wish) (edit, error) {
	next.content = runtime.DeepCopyJSON(next.content)
	former := next.content.schemaFor(plan.ResourceOf(w.Serve))
	next.content.offer(w.Serve)
	claimed, displaced := next.content.claim(w.Needs)
	next.content.sign(p.agent, former != w.Serve || len(claimed) > 0)
	next.claimed = append(next.claimed, claimed...)

	for _, claim := range displaced {
		// In a repair it was ours until someone changed it. Changing it back would never end.
		if w.mode == tenancy.Repair || w.OthersNeed(claim) {
			return next, conditions.Because(v1alpha1.ReasonExportConflict, fmt.Errorf(
				"the APIExport claims %s with the identityHash %q for another definition; give them all the same",
				claim.GroupResource, claim.IdentityHash))
		}
	}
	if former == w.Serve {
		return next, nil
	}
	if next.added = append(next.added, w.Serve); former != "" {
		next.removed = append(next.removed, former)
	}
	return next, p.yield(e.schemas.Get(object.Key{Name: former}), w)
}

// yield fails if a repair is to leave a schema, which may be nil, in the place of the wish's own.
func (p *Provider) yield(rival *object.Object, w *wish) error {
	if rival == nil || w.mode != tenancy.Repair {
		return nil
	}
	peers := w.YieldsTo != nil && rival.Annotation(definitionAnnotation) == w.Definition
	switch agent := rival.Label(record.AgentKey); {
	case peers && w.YieldsTo(rival.Name):
		return conditions.Because(v1alpha1.ReasonReplacing,
			fmt.Errorf("the APIExport offers %s, to which another of the definition's agents may have moved on", rival.Name))
	case !peers && agent != "" && agent != p.agent:
		return conditions.Because(v1alpha1.ReasonExportConflict, fmt.Errorf(
			"the agent %s has put %s into the APIExport for the same resource; let only one definition publish it",
			agent, rival.Name))
	}
	return nil
}
