package related

import (
	"context"
	"errors"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
)

// unmarked reports whether an object could be a related copy that api-syncagent made.
func unmarked(object *kube.Object) bool {
	_, err := link.Read(object)
	return errors.Is(err, link.ErrNoRecord) && object.Label(link.ClusterLabel) == ""
}

// takeOver reports whether api-syncagent has synced a use's original for this
// primary, which makes an unmarked object at the copy's name ours.
func (p *pass) takeOver(ctx context.Context, use link.Use, kind string, mode merge.Mode) (sent merge.Fields, ours bool, err error) {
	state, err := p.State(ctx)
	original := p.View.Key(use.Origin, use.Original.Namespace, use.Original.Name)
	if err != nil || !state.Has(original) {
		return nil, false, err
	}
	sent, err = state.Sent(original, kind, mode)
	return sent, true, err
}

// abandoned returns the uses whose original was deleted before the takeover,
// and still has the finalizer that api-syncagent put on it.
func (p *pass) abandoned(located []link.Use) []link.Use {
	var uses []link.Use
	for _, use := range located {
		original, _ := p.View.Get(originalOf(use), use.Original.Namespace, use.Original.Name)
		if original != nil && leavesKCP(use, original) && original.Annotation(link.HoldersAnnotation) == "" && !includes(p.Record.Uses, use) &&
			p.holdsOn(use.Original.GroupVersionResource().GroupResource(), original).Has(p.holder()) {
			use.State = link.Leaving
			uses = append(uses, use)
		}
	}
	return uses
}

// discover locates the uses of a primary that was deleted before the takeover, and so has recorded none.
func (p *pass) discover(ctx context.Context) ([]link.Use, error) {
	var uses []link.Use
	for _, entry := range p.Plan.Related {
		located, err := p.locate(ctx, entry)
		if errors.Is(err, kube.ErrFilling) {
			return nil, err
		}
		if err != nil {
			p.fail(entry.ID, errNotLocated)
		}
		uses = slices.Concat(uses, located)
	}
	return uses, nil
}
