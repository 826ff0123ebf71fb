package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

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
	refers := slices.ContainsFunc(due, func(c *adoptee) bool { return len(c.adoption.Rules.Plan.References) > 0 })
	for _, c := range due {
		again = c.end(resultRefused, a.rehearseOne(ctx, c)) && refers || again
	}
	return again
}

func (a *adopting) rehearseOne(ctx context.Context, c *adoptee) error {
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
	c.Differences = c.adoption.Differences(link)
	c.Notes = slices.Concat(notes, c.adoption.Notes(ctx, c.source, link, present))
	return a.checkHandovers(ctx, c, link.Handovers)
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

// checkHandovers refuses to take a related copy from the former tenant's other objects.
func (a *adopting) checkHandovers(ctx context.Context, c *adoptee, handovers []adoption.Handover) error {
	former := c.adoption.Former().Tenant
	server, _ := a.reach(former)
	for _, h := range handovers {
		copies, err := a.copiesUnder(ctx, h.From)
		if err != nil {
			return err
		}
		for _, copied := range copies {
			ref, concerned := c.adoption.Original(h, copied)
			if !concerned || server == nil {
				continue
			}
			original, err := server.GetMetadata(ctx, ref.GroupVersionResource(), ref.Key(object.TenantSide, former))
			if err == nil && slices.Contains(original.Finalizers(), record.Finalizer) {
				return fmt.Errorf("it uses %s, the copy of %s, which that tenant still supplies", copied.Key, original.Key)
			}
		}
	}
	return nil
}

// copiesUnder returns what may be the copy of a supplied use, or the members of its set.
func (a *adopting) copiesUnder(ctx context.Context, use record.Use) ([]*object.Object, error) {
	found, _, err := a.List(ctx, apiserver.Query{
		Resource: use.Copy.GroupVersionResource(), Namespace: use.Copy.Namespace, Name: use.Copy.Name, MetadataOnly: true,
	}, "")
	return found, ignoreNotFound(err)
}

// create makes the source, and its namespace if need be. In a trial it stops at a namespace that is missing.
func (c *adoptee) create(ctx context.Context) error {
	p, to := c.adoption.Rules.Plan, c.adoption.To
	if p.Rules.Mode == record.Follow {
		ctx = apiserver.CarryingSecrets(ctx)
	}
	makeNamespace := func() error {
		key := object.Key{Tenant: to.Tenant, Name: to.Namespace}
		content := object.Named(nil, corev1.SchemeGroupVersion.WithKind("Namespace"), key)
		if _, err := c.creator.Create(ctx, object.Namespaces, key, content); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("the tenant has no namespace %s; have them create it, or set --tenant-kubeconfig: %w",
				to.Namespace, err)
		}
		return nil
	}
	if c.lacksNamespace {
		if err := makeNamespace(); err != nil {
			return err
		}
	}
	_, err := c.creator.Create(ctx, p.Tenant.GroupVersionResource, to, c.content)
	switch {
	case failure.IsNamespaceMissing(err) && apiserver.IsTrial(ctx):
		c.lacksNamespace = true
		return makeNamespace()
	case apierrors.IsNotFound(err) && !failure.IsNamespaceMissing(err):
		return fmt.Errorf("the tenant does not have the kind; see syncvisor status %s: %w", c.Definition, err)
	case failure.IsUnauthorized(err) && c.creator == c.tenant:
		return fmt.Errorf("have the tenant apply the output of syncvisor join again, or set --tenant-kubeconfig: %w", err)
	}
	return failure.Wrap(err, "create the source")
}

// carryOut links every object before it creates any source, since one may name another.
func (a *adopting) carryOut(command *cobra.Command, due []*adoptee) {
	ctx, report := command.Context(), begin(command, "Adopting", 2*len(due))
	defer report.stop()
	for _, step := range []func(context.Context, *adoptee) error{a.linkPaused, a.createAndResume} {
		for _, c := range due {
			if c.Result == resultDue {
				c.end(resultFailed, step(ctx, c))
			}
			report.advance()
		}
	}
}

// amend writes a change that is worked out from the object's latest version, unless that has changed hands.
func (a *adopting) amend(ctx context.Context, c *adoptee, change func() (object.Change, error)) error {
	keeper, resource := c.adoption.Rules.Keeper, c.adoption.Rules.Plan.Service.GroupVersionResource
	return retry.RetryOnConflict(patientBackoff, func() error {
		known := c.adoption.Object
		latest, err := a.Get(ctx, resource, known.Key)
		if err != nil {
			return err
		}
		was, is := keeper.Whose(known), keeper.Whose(latest)
		if latest.UID != known.UID || latest.Terminating() || was.Source != is.Source || was.Record.Owner != is.Record.Owner {
			return errors.New("it has been deleted or linked since it was read")
		}
		c.adoption.Object = latest
		next, err := change()
		if err == nil {
			latest, err = a.Patch(ctx, resource, latest, next)
		}
		if err == nil {
			c.adoption.Object = latest
		}
		return err
	})
}

// patientBackoff outlasts an operator that writes a status often.
var patientBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1, Steps: 12}

func (a *adopting) linkPaused(ctx context.Context, c *adoptee) error {
	if !c.adoption.Begun() || c.content != nil { // Otherwise the tenant may have edited the source since.
		err := a.amend(ctx, c, func() (object.Change, error) {
			link, err := c.adoption.Begin(ctx, c.source)
			for _, h := range link.Handovers {
				if err == nil {
					err = a.amendRelated(ctx, h.From, func(copied *object.Object) (object.Change, error) {
						return c.adoption.HandOver(h, copied)
					})
				}
			}
			return link.Change, err
		})
		if err != nil {
			return err
		}
	}
	// The object's record keeps its related copies alive from here on.
	for _, use := range c.adoption.Rules.Keeper.Whose(c.adoption.Object).Record.Uses {
		if !use.Supplied() {
			continue
		}
		err := a.amendRelated(ctx, use, func(copied *object.Object) (object.Change, error) {
			if _, concerned := c.adoption.Original(adoption.Handover{From: use}, copied); !concerned {
				return object.Change{}, nil
			}
			return copied.EditMetadata(adoption.Resume(copied).Apply), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *adopting) amendRelated(
	ctx context.Context, use record.Use, change func(*object.Object) (object.Change, error),
) error {
	return retry.RetryOnConflict(patientBackoff, func() error {
		copies, err := a.copiesUnder(ctx, use)
		for i := 0; i < len(copies) && err == nil; i++ {
			var next object.Change
			if next, err = change(copies[i]); err == nil {
				_, err = a.Patch(ctx, use.Copy.GroupVersionResource(), copies[i], next)
			}
		}
		return err
	})
}

func (a *adopting) createAndResume(ctx context.Context, c *adoptee) error {
	if c.content != nil {
		if err := c.create(ctx); err != nil {
			return err
		}
	}
	source, err := c.tenant.Get(ctx, c.adoption.Rules.Plan.Tenant.GroupVersionResource, c.adoption.To)
	if err == nil {
		err = a.amend(ctx, c, func() (object.Change, error) { return c.adoption.Finish(ctx, source) })
	}
	if err == nil {
		c.Result = resultAdopted
	}
	return err
}
