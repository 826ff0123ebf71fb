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
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file makes the writes of adopt.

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
	created, err := c.creator.Create(ctx, p.Tenant.GroupVersionResource, to, c.content)
	switch {
	case err == nil && !apiserver.IsTrial(ctx):
		c.source, created.Tenant = created, to.Tenant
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

// carryOut finishes one object before it pauses the next, unless one may name another. All are then linked first.
func (a *adopting) carryOut(command *cobra.Command, due []*adoptee) {
	ctx, report := command.Context(), begin(command, "Adopting", len(due))
	defer report.stop()
	size := 1
	if slices.ContainsFunc(due, func(c *adoptee) bool { return len(c.adoption.Rules.Plan.References) > 0 }) {
		size = len(due)
	}
	for together := range slices.Chunk(due, size) {
		for _, c := range together {
			if ctx.Err() == nil {
				c.end(resultFailed, a.linkPaused(ctx, c))
			}
		}
		for _, c := range dueOf(together) {
			if ctx.Err() == nil {
				c.end(resultFailed, a.createAndResume(ctx, c))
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

// checkAgain notices what the tenant has ordered while the user was being asked.
func (a *adopting) checkAgain(ctx context.Context, c *adoptee) error {
	p, to := c.adoption.Rules.Plan, c.adoption.To
	source, err := c.tenant.GetMetadata(ctx, p.Tenant.GroupVersionResource, to)
	if err := ignoreNotFound(err); err != nil {
		return err
	}
	if (source == nil) != (c.content != nil) || source != nil && (source.UID != c.source.UID || source.Terminating()) {
		return errors.New("the tenant has created or deleted that source since the preview")
	}
	labelled := apiserver.Query{Labels: record.Selector(to), MetadataOnly: true}
	copies, err := a.listCopies(ctx, *a.holdings[c.Definition], labelled)
	return cmp.Or(err, c.checkAlone(copies))
}

func (a *adopting) linkPaused(ctx context.Context, c *adoptee) error {
	if !c.adoption.Begun() || c.content != nil { // Otherwise the tenant may have edited the source since.
		if err := a.checkAgain(ctx, c); err != nil {
			return err
		}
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
	err := a.amend(ctx, c, func() (object.Change, error) { return c.adoption.Finish(ctx, c.source, c.content != nil) })
	if err == nil {
		c.Result = resultAdopted
	}
	return err
}
