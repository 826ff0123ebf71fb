package syncer

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// reviewSchemaChange compares the child's schema with the one that tenants have.
// If the change can break them it adds a warning, and may keep the child on the old schema.
func (c *child) reviewSchemaChange(ctx context.Context, served tenancy.Served) error {
	theirs, err := served.Displaced(ctx, c.revision)
	if err != nil {
		return supervisor.Transient(err)
	}
	if theirs == nil {
		return nil
	}
	changes := strings.Join(c.plan.BreakingChanges(theirs), "; ")
	if changes == "" {
		return nil
	}
	c.warnings = append(c.warnings,
		fmt.Sprintf("Going from the schema %s to %s can break tenants: %s.", served.Revision, c.revision, changes))
	spec, last := c.definition.Spec, c.definition.Status.LastValid
	if spec.SchemaUpdates != v1alpha1.SchemaUpdatesHoldBreaking || spec.ApprovedSchema == c.revision {
		return nil
	}
	c.held = conditions.Because(v1alpha1.ReasonSchemaHeld, fmt.Errorf(
		"tenants stay on %s until spec.approvedSchema is set to %s, because %s", served.Revision, c.revision, changes))
	// If the projection was edited, that edit is what breaks. So the last valid spec keeps running.
	if last != nil && !equality.Semantic.DeepEqual(last.Spec.Projection, spec.Projection) {
		return c.held
	}
	c.revision, c.plan = served.Revision, c.plan.Serving(theirs)
	return nil
}
