package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file works out the steps of each adoption, and has the tenant's server judge its source. It writes nothing.

// rehearse works out every step, with the objects as they will be linked. It reports whether that must be done again.
func (a *adopting) rehearse(ctx context.Context, due []*adoptee) (again bool) {
	named, rules := a.newReferents(ctx), map[string]draft.Rules{}
	for _, c := range due {
		var rulesErr error
		if found := a.holdings[c.Definition]; rules[c.Definition].Plan == nil {
			rules[c.Definition], rulesErr = a.rules(ctx, found.plan, found.keeper, named)
		}
		c.adoption.Rules = rules[c.Definition]
		linked, err := c.adoption.AsLinked()
		if c.end(resultRefused, cmp.Or(rulesErr, err)) {
			return true
		}
		named.expect(c.adoption.Rules.Plan.Service, linked)
	}
	depends := slices.ContainsFunc(due, func(c *adoptee) bool {
		return len(c.adoption.Rules.Plan.References)+len(c.adoption.Rules.Plan.Supplies()) > 0
	})
	for _, c := range due {
		again = c.end(resultRefused, a.rehearseOne(ctx, c, due)) && depends || again
	}
	return again
}

func (a *adopting) rehearseOne(ctx context.Context, c *adoptee, due []*adoptee) error {
	p, notes := c.adoption.Rules.Plan, slices.Clone(c.premises)
	if c.source == nil || c.content != nil {
		proposal, err := c.adoption.Propose(ctx, c.wish.patch)
		if err != nil {
			return err
		}
		if c.source, c.content = proposal.Expected, proposal.Content; p.Rules.Mode != record.Follow {
			c.Source = c.content
		}
		for _, path := range proposal.Guessed {
			value, _ := path.Get(c.content)
			notes = append(notes, fmt.Sprintf("%s is taken to be %s, which fits the object best.", path, object.Encode(value)))
		}
		if err := c.create(apiserver.Trying(ctx)); err != nil {
			return err
		}
	} else {
		notes = append(notes, "The source exists, and stays as it is.")
	}
	if c.lacksNamespace {
		notes = append(notes, fmt.Sprintf("The tenant gets the namespace %s.", c.adoption.To.Namespace))
	}
	if err := c.checkFilter(ctx); err != nil || c.adoption.Begun() && c.content == nil {
		c.Notes = slices.Concat(notes, []string{"An earlier run has left only the end of its pause to be done."})
		return err
	}

	link, err := c.adoption.Begin(ctx, c.source)
	if errors.As(err, new(*failure.Waiting)) || errors.As(err, new(*failure.Taken)) {
		return fmt.Errorf("%w; adopt what it names for the same tenant, first or in the same file", err)
	} else if err != nil {
		return err
	}
	var present labels.Set
	if namespace, err := a.GetMetadata(ctx, object.Namespaces, object.Key{Name: c.wish.object.Namespace}); err == nil {
		present = namespace.Labels()
	}
	if other := a.neighbourOf(c, due); other != "" {
		notes = append(notes, fmt.Sprintf("Warning: the tenant will share its namespace with the tenant %s.", other))
	}
	c.Differences = c.adoption.Differences(link)
	c.Notes = slices.Concat(notes, c.adoption.Notes(ctx, c.source, link, present))
	return a.checkHandovers(ctx, c, link, due)
}

// neighbourOf returns another tenant that will have a copy in the object's namespace, or "".
func (a *adopting) neighbourOf(c *adoptee, due []*adoptee) string {
	tenants := map[object.Key]string{}
	for _, other := range a.holdings[c.Definition].copies {
		if leaves := a.from != "" && other.Source.Tenant == c.adoption.Former().Tenant; !leaves {
			tenants[other.Key] = other.Source.Tenant
		}
	}
	for _, other := range due {
		tenants[other.wish.object] = other.adoption.To.Tenant
	}
	neighbour := ""
	for key, tenant := range tenants {
		if key.Namespace != "" && key.Namespace == c.wish.object.Namespace && tenant != c.adoption.To.Tenant {
			neighbour = max(neighbour, tenant)
		}
	}
	return neighbour
}

func (c *adoptee) checkFilter(ctx context.Context) error {
	p, to := c.adoption.Rules.Plan, c.adoption.To
	if !p.ResourceFilter.Matches(c.source.Labels()) {
		return errors.New("its source would not match spec.filter.resource; give it the labels with a patch")
	}
	if p.NamespaceFilter == nil || to.Namespace == "" {
		return nil
	}
	var present labels.Set
	namespace, err := c.tenant.GetMetadata(ctx, object.Namespaces, object.Key{Tenant: to.Tenant, Name: to.Namespace})
	if err == nil {
		present = namespace.Labels()
	}
	if err = ignoreNotFound(err); err == nil && !p.NamespaceFilter.Matches(present) {
		return fmt.Errorf("the tenant's namespace %s does not match spec.filter.namespace", to.Namespace)
	}
	return err
}

// checkHandovers refuses to take a related copy from other objects that run on it.
func (a *adopting) checkHandovers(ctx context.Context, c *adoptee, link adoption.Link, due []*adoptee) error {
	for _, h := range link.Handovers {
		copies, err := a.copiesUnder(ctx, h.From)
		if err != nil {
			return err
		}
		for _, copied := range copies {
			_, related := c.adoption.Rules.Keeper.Related(copied)
			if _, concerned := c.adoption.Original(h, copied); related && !concerned && !h.From.IsHeader() {
				return fmt.Errorf("it uses %s, which has become the copy of another object", copied.Key)
			}
		}
		if to := h.To; to != nil && !to.IsHeader() {
			key := to.Original.Key(object.TenantSide, c.adoption.To.Tenant)
			if _, err := c.tenant.GetMetadata(ctx, to.Original.GroupVersionResource(), key); err == nil {
				c.Notes = append(c.Notes, fmt.Sprintf("Warning: the tenant has %s, so its content replaces that of %s at once.",
					path.Join(key.Namespace, key.Name), path.Join(to.Copy.Namespace, to.Copy.Name)))
			}
		}
		if len(copies) > 0 {
			if err := a.checkSharers(ctx, c, h, due); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSharers fails if a copy of any definition has the related copy of a handover, and does not come along.
func (a *adopting) checkSharers(ctx context.Context, c *adoptee, h adoption.Handover, due []*adoptee) error {
	for _, def := range a.all {
		if neverRan(def) {
			continue
		}
		found, err := a.holdingsOf(ctx, def)
		if err != nil {
			return err
		}
		for _, other := range found.copies {
			comesAlong := func(next *adoptee) bool {
				return next.adoption.Object.UID == other.UID && c.adoption.Parallels(next.adoption)
			}
			if c.adoption.Shares(h, other.Link) && !slices.ContainsFunc(due, comesAlong) {
				return fmt.Errorf("it shares %s with %s; adopt both in one run, for the same tenant and namespace",
					path.Join(h.From.Copy.Namespace, h.From.Copy.Name), other.Key)
			}
		}
	}
	return nil
}
