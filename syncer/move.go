package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A move is an edit that gives a definition another kind or published resource.
// The copies that it has would get a second one beside them, or lose their sources.
type move struct {
	from     schema.GroupKind
	resource schema.GroupResource
}

// refuseMove fails if the child's definition has moved, and has copies from before.
func (c *child) refuseMove(ctx context.Context, source *object.CRD) error {
	a, next := c.agent, plan.Contend(c.definition, &source.Spec.Names)
	previous, found := lastValid(c.definition)
	if status, _ := a.supervisor.Status(client.ObjectKeyFromObject(c.definition)); status.Child != nil {
		previous, found = status.Child.definition, true
	}
	if !found {
		return nil
	}
	former := a.directory.contender(previous)
	if plan.KindOf(&previous.Spec) == plan.KindOf(&next.Spec) {
		former = plan.Contend(previous, &source.Spec.Names)
	}
	if !next.Moves(former) {
		return nil
	}
	c.moved = &move{plan.KindOf(&previous.Spec), cmp.Or(former.Resource, plan.ResourceOf(next.Status.ResourceSchemaName))}
	count, err := a.countCopies(ctx, *c.moved)
	if apierrors.IsForbidden(err) && !c.syncs { // The agent need have no rights on a kind that it does not sync.
		return nil
	}
	if counts := next.Status.Objects; counts != nil {
		count += int(counts.Missing) // Their sources wait for them, and would be left with our finalizer.
	}
	if count > 0 {
		err = conditions.Because(v1alpha1.ReasonCopiesExist, fmt.Errorf(
			"spec: the kind, group and plural cannot change while there are copies of %s for %s (%d); "+
				"take the edit back, and publish the new kind with a definition of its own", c.moved.from, c.moved.resource, count))
	}
	return err
}

// checkMoveAgain runs after the drain, since the predecessor has taken orders until then.
func (c *child) checkMoveAgain(ctx context.Context) {
	if c.moved == nil {
		return
	}
	if count, _ := c.agent.countCopies(ctx, *c.moved); count > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.warnings = append(c.warnings, fmt.Sprintf("Copies of %s for %s (%d) were made while the definition changed, "+
			"and are left behind. Edit it back to resume them.", c.moved.from, c.moved.resource, count))
	}
}

func (a *agent) countCopies(ctx context.Context, of move) (count int, _ error) {
	served, err := a.tenancy.Served(ctx, of.resource)
	if err != nil {
		return 0, supervisor.Transient(err)
	}
	kind, err := a.describe(ctx, of.from)
	if errors.Is(err, apiserver.ErrNoKind) {
		return 0, nil
	} else if err != nil {
		return 0, supervisor.Transient(err)
	}
	query := apiserver.Query{Resource: plan.StoredResource(kind), MetadataOnly: true}
	candidates, _, err := a.service.List(ctx, query, of.from.Kind)
	keeper := record.NewKeeper(a.Namespace, a.Name, served.TenancyID, of.resource)
	for _, candidate := range candidates {
		if _, ours := keeper.Ours(candidate); ours {
			count++
		}
	}
	return count, failure.Wrap(err, "look for the copies of the former kind")
}
