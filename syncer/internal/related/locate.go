package related

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

var errNoNamespace = errors.New(
	"object.namespace is needed, because the primary is cluster-scoped and the related kind is not")

// locate pairs namespaces, and then names within each pair. A selector
// that finds more than listLimit objects yields a set for each pair instead.
func (p *Pass) locate(ctx context.Context, entry *plan.Entry, listLimit int) (uses []record.Use, _ error) {
	namespaces, err := p.namespaces(ctx, entry, p.Primary.Primaries)
	switch {
	case err != nil:
		return nil, err
	case entry.Names.Selects():
		return p.selectFrom(ctx, entry, namespaces, listLimit)
	}
	names, err := entry.Names.Locate(ctx, p.Primary.Primaries, nil)
	if len(names)*len(namespaces) > plan.LocatedLimit {
		return nil, plan.ErrTooMany
	}
	for _, within := range namespaces {
		for _, name := range names {
			if use := entry.Use(within, name); !slices.Contains(uses, use) {
				uses = append(uses, use)
			}
		}
	}
	return uses, err
}

// namespaces returns distinct pairs, each empty on a side whose kind has none.
// With an error it returns what it can, so that one bad namespace hides no other from [Pass.Admit].
func (p *Pass) namespaces(
	ctx context.Context, entry *plan.Entry, primaries plan.Primaries,
) (distinct []plan.Pair, err error) {
	from, fromErr := p.scope.View.Cache(entry.From())
	into, intoErr := p.scope.View.Cache(entry.Into())
	if entry.Namespaces.Selects() && entry.Origin == object.TenantSide {
		err = p.granted(object.Namespaces)
	}
	if err := cmp.Or(fromErr, intoErr, err); err != nil {
		return nil, err
	}
	pairs := []plan.Pair{{
		Original: primaries.On(entry.Origin).Namespace, Copy: primaries.On(entry.Origin.Opposite()).Namespace,
	}}
	if entry.Namespaces != nil {
		pairs, err = entry.Namespaces.Locate(ctx, primaries, p.finder(entry.Origin.Resource(object.Namespaces), ""))
		if err != nil && !entry.Namespaces.Selects() {
			pairs = entry.Namespaces.Named(ctx, primaries)
		}
	}
	for _, pair := range pairs {
		if !from.Type().Namespaced {
			pair.Original = ""
		}
		if !into.Type().Namespaced {
			pair.Copy = ""
		}
		if from.Type().Namespaced && pair.Original == "" || into.Type().Namespaced && pair.Copy == "" {
			err = cmp.Or(err, errNoNamespace)
		}
		if !slices.Contains(distinct, pair) {
			distinct = append(distinct, pair)
		}
	}
	return distinct, err
}

func (p *Pass) selectFrom(
	ctx context.Context, entry *plan.Entry, namespaces []plan.Pair, listLimit int,
) (uses []record.Use, _ error) {
	selection, err := entry.Names.Select(ctx, p.Primary.Primaries)
	if selection == nil {
		return nil, err
	}
	// What has once been a set stays one, so that its members are not counted on every pass.
	many, count := slices.ContainsFunc(p.facts().Followed(entry), record.Use.IsHeader), 0
	found := make([][]*object.Object, len(namespaces))
	for i := 0; i < len(namespaces) && !many; i++ {
		if found[i], err = p.scope.View.Select(entry.From(), namespaces[i].Original, selection); err != nil {
			return nil, err
		}
		count += len(found[i])
		many = count > listLimit
	}
	for i, within := range namespaces {
		if many {
			header := entry.Use(within, plan.Pair{})
			header.Set = selection.Identity(within)
			uses, p.selections[header.Set] = append(uses, header), selection
			continue
		}
		for _, original := range found[i] {
			use, err := p.name(ctx, entry.Use(within, plan.Pair{Original: original.Name}), selection, original)
			if err != nil {
				return nil, err
			} else if use.Copy.Name != "" {
				uses = append(uses, use)
			}
		}
	}
	return uses, nil
}

// A naming is what a rewrite has made of one version of a Secret.
type naming struct {
	name  string
	err   error
	known bool
}

// name completes the use of a selected original with the name of its copy, which stays empty if it is to have none.
func (p *Pass) name(
	ctx context.Context, use record.Use, selection *plan.Selection, original *object.Object,
) (_ record.Use, err error) {
	_, delivered := p.syncer.Keeper.Related(original)
	switch {
	case use.Supplied() && delivered, !fate.IsOriginal(use, original, p.scope.Name):
		return use, nil
	case selection.NeedsBody && !object.IsSecret(use.Original.GroupVersionResource()):
		if original, err = p.whole(ctx, use.Origin.Resource(use.Original.GroupVersionResource()), original); err != nil {
			return use, err
		}
		fallthrough
	case !selection.NeedsBody:
		use.Copy.Name, err = selection.CopyName(ctx, original)
		return use, err
	}

	// A Secret's body is read once for each version, and not even that if a copy says what came of it.
	inputs := object.Digest([]string{selection.Inputs, string(original.UID), original.Version})
	result := p.syncer.rewrites.Get(inputs)
	if !result.known {
		result = p.provenName(use, inputs)
	}
	if !result.known {
		_, from, _ := p.cached(use, use.Origin)
		whole, err := from.WithBody(ctx, original)
		if err == nil {
			err = p.scope.Memory.Reserve(ctx, whole.Weight())
		}
		if err != nil {
			return use, err
		}
		name, err := selection.CopyName(ctx, whole)
		if err != nil && failure.Lasting(err) == nil { // It was cut short.
			return use, err
		}
		result = naming{name, failure.Lasting(err), true}
	}
	p.syncer.rewrites.Put(inputs, result)
	use.Copy.Name = result.name
	if !selection.Personal || use.Set != "" { // Otherwise the primaries that share a copy would each write their own.
		p.namings[use] = inputs
	}
	return use, result.err
}

func (p *Pass) provenName(use record.Use, inputs string) naming {
	_, into, _ := p.cached(use, use.Origin.Opposite())
	for _, copied := range into.Find(p.source().OriginTerm(use)) {
		rec, _ := record.Related(copied)
		if slices.ContainsFunc(rec.Users, func(user record.User) bool { return user.Naming == inputs }) {
			return naming{name: copied.Name, known: true}
		}
	}
	return naming{}
}
