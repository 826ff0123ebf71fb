package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file finds out whether each object may be adopted. It writes nothing.

const (
	resultDue     = "due"
	resultAdopted = "adopted"
	resultLinked  = "linked already"
	resultRefused = "refused"
	resultFailed  = "failed"
)

// An adoptee is one object in a run of adopt.
type adoptee struct {
	Definition string `json:"definition"`
	Object     string `json:"object"`
	To         string `json:"to"`
	Result     string `json:"result"`
	Cause      string `json:"cause,omitempty"`
	// Source is what will be created. It is left out for a Secret.
	Source      map[string]any `json:"source,omitempty"`
	Differences []impact.Field `json:"differences,omitempty"`
	Notes       []string       `json:"notes,omitempty"`

	wish     wish
	adoption adoption.Adoption
	// tenant reaches the source as the agent does, and creator makes it.
	tenant, creator *apiserver.Server
	// source is as it is stored or expected. content is set if it is to be created.
	source         *object.Object
	content        map[string]any
	lacksNamespace bool
	// premises are the notes that no rehearsal changes.
	premises []string
}

func dueOf(cases []*adoptee) []*adoptee {
	return slices.DeleteFunc(slices.Clone(cases), func(c *adoptee) bool { return c.Result != resultDue })
}

func (c *adoptee) headline() string {
	text := fmt.Sprintf("%s %s -> %s", c.Definition, c.Object, c.To)
	if c.Result != resultDue {
		text += ": " + c.Result
	}
	return strings.TrimSuffix(text+": "+c.Cause, ": ")
}

// end gives the adoptee a result if there is an error, and reports whether there is.
func (c *adoptee) end(result string, err error) bool {
	if err != nil {
		c.Result, c.Cause = result, failure.Shorten(err.Error(), 2*failure.MessageLimit)
	}
	return err != nil
}

func (a *adopting) holdingsOf(ctx context.Context, def *definition) (*inventory, error) {
	if a.holdings[def.Name] == nil {
		found, err := a.emptyInventory(ctx, def)
		if err == nil {
			found.copies, err = a.listCopies(ctx, found, metadataOnly)
		}
		if err != nil {
			return nil, err
		}
		a.holdings[def.Name] = &found
	}
	return a.holdings[def.Name], nil
}

func (a *adopting) plan(command *cobra.Command, wishes []wish) (cases []*adoptee) {
	ctx, report := command.Context(), begin(command, "Checking", len(wishes))
	defer report.stop()
	cases, taken := []*adoptee{}, sets.New[string]()
	for _, w := range wishes {
		c := &adoptee{Definition: w.definition, Object: w.object.String(), To: w.to.String(), Result: resultDue, wish: w}
		cases = append(cases, c)
		if !c.end(resultRefused, a.inspect(ctx, c)) {
			kind := c.adoption.Rules.Plan.Service.GroupResource().String()
			if taken.Has(kind+c.Object) || taken.Has(c.Definition+c.To) {
				c.end(resultRefused, errors.New("an earlier item has the same object, or the same source"))
			}
			taken.Insert(kind+c.Object, c.Definition+c.To)
		}
		report.advance()
	}
	// One object can name another of the same run, or share a related one with it, so each refusal can cause more.
	for again := true; again && ctx.Err() == nil; {
		again = a.rehearse(ctx, dueOf(cases))
	}
	return cases
}

// inspect reads the object and both of its sources.
func (a *adopting) inspect(ctx context.Context, c *adoptee) (err error) {
	def, to := definitionNamed(a.all, c.Definition), c.wish.to
	if def == nil {
		return fmt.Errorf("the agent %s has no such PublishedResource", a.identity())
	}
	found, err := a.holdingsOf(ctx, def)
	if err != nil {
		return err
	}
	p := found.plan
	if to.Tenant, err = a.tenantNamed(ctx, to.Tenant); err != nil {
		return err
	}
	c.To = to.String()
	if c.tenant, err = a.reach(to.Tenant); err != nil {
		return err
	}
	c.adoption = adoption.Adoption{
		Rules: draft.Rules{Plan: p, Keeper: found.keeper}, To: to, Tenant: a.namesOf(p, to.Tenant, nil),
	}
	if err := a.checkPlace(def, c); err != nil {
		return err
	}
	if c.adoption.Object, err = a.Get(ctx, p.Service.GroupVersionResource, c.wish.object); err != nil {
		return err
	}
	if err := cmp.Or(c.adoption.Check(), a.checkFormer(ctx, def, c)); err != nil {
		return err
	}
	if err := c.checkAlone(found.copies); err != nil {
		return err
	}

	c.source, err = c.tenant.Get(ctx, p.Tenant.GroupVersionResource, to)
	switch {
	case err != nil:
		return ignoreNotFound(err)
	case c.source.Terminating():
		return errors.New("that source is being deleted")
	case found.keeper.Elsewhere(c.source) != "":
		return errors.New("that source is served in another region, by the agent " + found.keeper.Elsewhere(c.source))
	case c.adoption.Former() == to && !c.adoption.Begun():
		c.Result = resultLinked
	}
	return nil
}

// checkAlone fails if one of some copies is the source's already.
func (c *adoptee) checkAlone(copies []linkedCopy) error {
	for _, other := range copies {
		if other.Source == c.adoption.To && other.UID != c.adoption.Object.UID {
			return fmt.Errorf("that source has the copy %s; choose another name or, if that copy holds nothing, "+
				"suspend the tenant and delete it", other.Key)
		}
	}
	return nil
}

// checkPlace also chooses who creates the source.
func (a *adopting) checkPlace(def *definition, c *adoptee) error {
	p, to := c.adoption.Rules.Plan, c.adoption.To
	scope := map[bool]string{true: "has a namespace", false: "has no namespace"}
	id, plain := to.Tenant, a.clusters[to.Tenant]
	if plain.Registration != nil {
		id = plain.Spec.ClusterID
	}
	c.creator = cmp.Or(a.asTenant, c.tenant)
	switch {
	case !p.Sync:
		return errors.New("the definition has sync switched off")
	case (c.wish.object.Namespace != "") != p.Service.Namespaced:
		return fmt.Errorf("a %s in the service cluster %s", p.Service.Kind, scope[p.Service.Namespaced])
	case (to.Namespace != "") != p.Tenant.Namespaced:
		return fmt.Errorf("a tenant's %s %s", p.Tenant.Kind, scope[p.Tenant.Namespaced])
	case plain.Registration != nil && !plain.syncs(def):
		return errors.New("the cluster has left, or its definitionSelector leaves the definition out")
	case !c.tenant.Reaches(to.Namespace):
		return fmt.Errorf("the namespace %s is not in spec.namespaces of the TenantCluster", to.Namespace)
	case p.TenantPaths && c.adoption.Tenant.ClusterPath == "":
		return errors.New("the workspace's APIBinding must accept the permission claim on logicalclusters")
	case a.asTenant != nil && a.tenantID != id:
		return errors.New("--tenant-kubeconfig leads to another cluster or workspace")
	}
	return nil
}

// checkFormer refuses to take an object from a source that exists, or that may.
func (a *adopting) checkFormer(ctx context.Context, def *definition, c *adoptee) error {
	former, p := c.adoption.Former(), c.adoption.Rules.Plan
	if former.Name == "" || former == c.adoption.To {
		return nil
	}
	plain := a.clusters[former.Tenant]
	server, err := a.reach(former.Tenant)
	switch {
	case !a.covers(former.Tenant):
		return fmt.Errorf("it is the copy of %s, whose tenant these flags do not reach", former)
	case errors.Is(err, errNoTenant), plain.Registration != nil && plain.Leaving() && err != nil:
		// A shard that is missing from the slice looks the same as a workspace that is gone.
		if a.from == "" && !a.unbound && c.adoption.Object.Annotation(record.RetainedAnnotation) == "" {
			return fmt.Errorf("it is the copy of %s, whose tenant is out of sight; "+
				"if that is really gone, add --include-unbound", former)
		}
		c.premises = append(c.premises, fmt.Sprintf("It was the copy of %s, whose tenant is gone or out of sight.", former))
		return nil
	case err == nil:
		_, err = server.GetMetadata(ctx, p.Tenant.GroupVersionResource, former)
	}
	switch {
	case err == nil && (plain.Registration == nil || plain.syncs(def)):
		return fmt.Errorf("it is the copy of %s, which exists", former)
	case err == nil, failure.IsGone(err, former.Name), failure.IsNamespaceMissing(err):
		c.premises = append(c.premises, fmt.Sprintf("It was the copy of %s.", former))
		return nil
	}
	return fmt.Errorf("it is the copy of %s, which may still exist: %w", former, err)
}
