package syncer

import (
	"context"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// A formerSchema is the one that tenants have, or last had. crd is nil if there is none.
type formerSchema struct {
	revision string
	crd      *object.CRD
}

// followSchema fits the child to the schema that tenants have. It reports what would
// change for them, and keeps the child on that schema if the change is to be held.
func (c *child) followSchema(ctx context.Context) (err error) {
	served, stores := c.served, c.agent.enabled(PartSchemas)
	// Where agents split the work, the definition's status leads, and the export follows it.
	if !stores && c.revision != "" || stores && !c.publishes() {
		served.Revision = ""
	}
	if served.Revision == c.plan.Publication.Revision {
		return nil
	}
	c.former.revision, c.former.crd, err = served.Last(ctx, c.definition, c.resource())
	switch {
	case err != nil:
		return supervisor.Transient(err)
	case c.former.crd == nil:
		return nil
	case !stores:
		c.plan = c.plan.Succeeding(c.former.crd).Serving(c.former.crd)
		return nil
	}
	c.plan = c.plan.Succeeding(c.former.crd)
	c.revision = c.plan.Publication.Revision
	if c.revision == c.former.revision {
		return nil
	}
	change := c.plan.ChangeFrom(c.former.revision, c.former.crd)
	c.warnings = change.Warnings()
	if err := change.Hold(&c.definition.Spec); err != nil {
		return c.hold(conditions.Because(v1alpha1.ReasonSchemaHeld, err))
	}
	return nil
}

// hold keeps the child on the former schema. It returns the cause if the child cannot run on that.
func (c *child) hold(cause error) error {
	if c.former.crd == nil || plan.EditsSchema(c.definition) {
		return cause
	}
	c.held, c.revision, c.plan = cause, c.former.revision, c.plan.Serving(c.former.crd)
	return nil
}

// outliveRejection goes on with the former schema after the new one has been refused,
// so that an operator's upgrade does not keep the next leader from syncing.
func (c *child) outliveRejection(ctx context.Context, rejection error) error {
	if failure.IsUnauthorized(rejection) { // A grant cures that, and only a failure is tried again.
		return rejection
	}
	if err := c.hold(rejection); err != nil {
		return err
	}
	if former := c.dispatcher; former != nil {
		defer former.Close()
	}
	c.warnings, c.dispatcher = nil, nil
	if err := c.warmWatches(ctx); err != nil {
		return err
	}
	return c.offer(ctx, tenancy.Rehearse)
}
