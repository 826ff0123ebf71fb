package command

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/reference"
)

// This file follows references among the definitions that validate and render are given.

// compileAll compiles definitions, each with those that its references name.
func (c *compiler) compileAll(ctx context.Context, documents []manifest.Document) (all []compiled, _ error) {
	for _, document := range documents {
		result, err := c.compile(ctx, document)
		if err != nil {
			return nil, err
		}
		all = append(all, result)
	}
	for i, result := range all {
		if result.plan == nil {
			continue
		}
		all[i].plan = result.plan.Linked(func(name string) *plan.Referent {
			if other := c.named(ctx, all, name); other.source != nil {
				return plan.ReferentOf(&other.definition.Spec, other.source)
			}
			return nil
		})
	}
	return all, nil
}

// named looks in the cluster for a definition that the files lack, unless they stand in for a cluster.
// What it cannot find is empty, and gets a warning.
func (c *compiler) named(ctx context.Context, all []compiled, name string) compiled {
	isIt := func(other compiled) bool { return other.definition != nil && other.definition.Name == name }
	if i := slices.IndexFunc(all, isIt); i >= 0 {
		return all[i]
	}
	if len(c.crds) > 0 || c.service.connect() != nil {
		return compiled{}
	}
	found, err := c.service.definitions(ctx, "", name)
	if err != nil {
		return compiled{}
	}
	result := compiled{definition: found[0]}
	result.source, _ = c.service.Describe(ctx, plan.KindOf(&found[0].Spec))
	result.plan, _ = c.service.plan(ctx, found[0])
	return result
}

// guessReferences rewrites the names in a payload by the naming rules, since there are no copies to go by.
// It returns where the copy would then go.
func (r *renderer) guessReferences(
	command *cobra.Command, p *plan.Plan, source *object.Object, payload map[string]any, key object.Key,
) (object.Key, error) {
	ctx, home := command.Context(), ""
	err := reference.Rewrite(p.References, payload, func(by plan.Reference, named record.Place) (record.Place, error) {
		other := r.named(ctx, r.all, by.Definition).plan
		if other == nil {
			command.PrintErrf("%s is left as it is, since the definition %s is not at hand.\n", by.Path, by.Definition)
			return named, nil
		}
		referent := object.TenantSide.Key(source.Tenant, "", named.Name)
		if other.Tenant.Namespaced {
			referent.Namespace = cmp.Or(named.Namespace, source.Namespace)
		}
		copied, err := other.PlaceByName(ctx, referent, r.namesOf(other, source.Tenant))
		if err != nil {
			command.PrintErrf("%s is left as it is, since the name of that copy rests on more than a name.\n", by.Path)
			return named, nil //nolint:nilerr // The rest is still worth showing.
		}
		command.PrintErrf("%s names the copy of %s, taken to be %s.\n", by.Path, named.Name, copied)
		if named.Namespace == "" && key.Namespace != "" {
			home = cmp.Or(home, copied.Namespace)
		}
		return record.PlaceOf(copied), nil
	})
	key.Namespace = cmp.Or(home, key.Namespace)
	return key, err
}
