package syncer

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/report"
)

// reviewSchemaChange compares the child's schema with the one that tenants have.
// If the change can break them it adds a warning, and may keep the child on the old schema.
func (c *child) reviewSchemaChange(ctx context.Context) error {
	if !c.exports() || !c.agent.enabled(PartSchemas) {
		return nil
	}
	served, err := c.agent.publisher.Displaced(ctx, c.schema)
	if err != nil {
		return supervisor.Transient(err)
	}
	if served == nil {
		return nil
	}
	changes := strings.Join(c.plan.BreakingChanges(served), "; ")
	if changes == "" {
		return nil
	}
	c.warnings = append(c.warnings, fmt.Sprintf("Going from the schema %s to %s can break tenants: %s.", served.Name, c.schema, changes))
	if spec := c.definition.Spec; spec.SchemaUpdates == v1alpha1.SchemaUpdatesHoldBreaking && spec.ApprovedSchema != c.schema {
		c.held = report.Because(v1alpha1.ReasonSchemaHeld, fmt.Errorf(
			"tenants stay on %s until spec.approvedSchema is set to %s, because %s", served.Name, c.schema, changes))
		// A new projection is the change itself, so none of it may take effect. The last valid spec runs on.
		if last := c.definition.Status.LastValid; last != nil && !equality.Semantic.DeepEqual(last.Spec.Projection, spec.Projection) {
			return c.held
		}
		c.schema, c.plan = served.Name, c.plan.Serving(served)
	}
	return nil
}
