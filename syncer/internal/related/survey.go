package related

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/copier"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// A wantedUse is a use whose original is there to be copied.
type wantedUse struct {
	link.Use

	entry    *plan.Entry
	original *kube.Object
}

// findings is what a primary should be using.
type findings struct {
	wanted []wantedUse
	// uses is the list to record: the wanted ones, and the earlier ones in their new states.
	uses []link.Use
}

func sameObjects(a, b link.Use) bool {
	return a.Entry == b.Entry && sameCopy(a, b)
}

func includes(uses []link.Use, use link.Use) bool {
	return slices.ContainsFunc(uses, func(other link.Use) bool { return sameObjects(use, other) })
}

// survey writes nothing.
func (p *pass) survey(ctx context.Context) findings {
	var (
		found   findings
		located []link.Use
	)
	for _, entry := range p.Plan.Related {
		uses, wanted, err := p.surveyEntry(ctx, entry)
		if entry.Rules.Mode == merge.Follow && entry.Selects() { // A rewrite can read the Secret.
			err = copier.Redact(err)
		}
		p.fail(entry.ID, err)
		located, found.wanted = append(located, uses...), append(found.wanted, wanted...)
	}
	for _, wanted := range found.wanted {
		found.uses = append(found.uses, wanted.Use)
	}
	found.uses = append(found.uses, p.abandoned(located)...)
	for _, use := range p.recordedUses() {
		if includes(found.uses, use) {
			continue
		}
		if state, keep := p.fate(use, located); keep {
			use.State = state
			found.uses = append(found.uses, use)
		}
	}
	return found
}

func (p *pass) surveyEntry(ctx context.Context, entry *plan.Entry) (located []link.Use, wanted []wantedUse, err error) {
	if err := p.granted(entry.On(v1alpha1.SideKCP)); err != nil {
		return nil, nil, err
	}
	if p.InSync {
		located, err = p.locate(ctx, entry)
	} else {
		located = slices.DeleteFunc(p.recordedUses(), func(use link.Use) bool { return use.State != link.Active || p.entryOf(use) != entry })
	}
	if err != nil {
		return nil, nil, err
	}
	for _, use := range located {
		original, err := p.View.Get(originalOf(use), use.Original.Namespace, use.Original.Name)
		if err != nil {
			return nil, nil, err
		}
		if original != nil && !leavesKCP(use, original) {
			wanted = append(wanted, wantedUse{use, entry, original})
		}
	}
	return located, wanted, nil
}

// leavesKCP reports whether a tenant has deleted an original.
func leavesKCP(use link.Use, original *kube.Object) bool {
	return use.Origin == v1alpha1.SideKCP && original.Terminating()
}

// locate pairs namespaces, and then names within each pair.
func (p *pass) locate(ctx context.Context, entry *plan.Entry) ([]link.Use, error) {
	originals := view.Resource{Side: entry.Origin, GroupVersionResource: entry.Original}
	from, err := p.View.Cache(originals)
	if err != nil {
		return nil, err
	}
	into, err := p.View.Cache(view.Resource{Side: plan.Opposite(entry.Origin), GroupVersionResource: entry.Copy})
	if err != nil {
		return nil, err
	}
	namespaces := []plan.Pair{{Original: p.On(entry.Origin).Namespace, Copy: p.On(plan.Opposite(entry.Origin)).Namespace}}
	if entry.Namespaces != nil {
		if entry.Namespaces.Selects() && entry.Origin == v1alpha1.SideKCP {
			if err := p.granted(kube.Namespaces); err != nil {
				return nil, err
			}
		}
		if namespaces, err = entry.Namespaces.Locate(p.Primaries, p.finder(ctx, namespacesOn(entry.Origin), "")); err != nil {
			return nil, err
		}
	}

	var uses []link.Use
	for _, namespace := range namespaces {
		if namespace, err = withinScope(namespace, from.Type(), into.Type()); err != nil {
			return nil, err
		}
		names, err := entry.Names.Locate(p.Primaries, p.finder(ctx, originals, namespace.Original))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			use := link.Use{
				Entry: entry.ID, Origin: entry.Origin, Cleanup: entry.Cleanup,
				Original: link.NewRef(entry.Original, namespace.Original, name.Original),
				Copy:     link.NewRef(entry.Copy, namespace.Copy, name.Copy),
			}
			if !includes(uses, use) {
				uses = append(uses, use)
			}
		}
		if len(uses) > plan.LocatedLimit {
			return nil, plan.ErrTooMany
		}
	}
	return uses, nil
}

func namespacesOn(side v1alpha1.Side) view.Resource {
	return view.Resource{Side: side, GroupVersionResource: kube.Namespaces}
}

// withinScope drops the namespace of a kind that has none.
func withinScope(namespaces plan.Pair, from, into kube.Type) (plan.Pair, error) {
	if from.Namespaced && namespaces.Original == "" || into.Namespaced && namespaces.Copy == "" {
		return namespaces, errNoNamespace
	}
	if !from.Namespaced {
		namespaces.Original = ""
	}
	if !into.Namespaced {
		namespaces.Copy = ""
	}
	return namespaces, nil
}

func (p *pass) finder(ctx context.Context, resource view.Resource, namespace string) plan.Finder {
	return func(selector labels.Selector, whole bool) ([]*kube.Object, error) {
		found, err := p.View.Select(resource, namespace, selector)
		if err != nil || !whole || len(found) > plan.LocatedLimit {
			return found, err
		}
		cache, err := p.View.Cache(resource)
		for i := 0; err == nil && i < len(found); i++ {
			found[i], err = cache.Whole(ctx, found[i])
		}
		return found, err
	}
}
