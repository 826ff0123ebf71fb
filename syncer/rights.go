package syncer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// checkRights fails unless the agent can make a plan's copies, and warns where that cannot be known yet.
// One watch must see every copy, wherever earlier rules have put it. Other verbs are needed only where copies go.
func (a *agent) checkRights(ctx context.Context, compiled *plan.Plan) (warnings []string, _ error) {
	resource := compiled.Service.GroupResource()
	missing, err := a.service.MissingVerbs(ctx, resource, "", plan.Verbs.Copies)
	refuse := func(where string) error {
		return conditions.Because(v1alpha1.ReasonMissingRights,
			fmt.Errorf("spec.resource: the agent may not %s %s in %s", strings.Join(missing, ", "), resource, where))
	}
	namespace := compiled.Naming.FixedNamespace()
	switch {
	case err != nil:
		return nil, supervisor.Transient(err)
	case len(missing) == 0:
		return nil, nil
	case !compiled.Service.Namespaced:
		return nil, refuse("the service cluster; grant that in a ClusterRole")
	case slices.Contains(missing, "list"), slices.Contains(missing, "watch"):
		return nil, refuse("the service cluster; grant that in a ClusterRole, or at least list and watch")
	case namespace == "":
		return []string{fmt.Sprintf("spec.resource: the agent may not %s %s in every namespace, "+
			"so an object fails unless a Role grants that where its copy goes", strings.Join(missing, ", "), resource)}, nil
	}
	missing, err = a.service.MissingVerbs(ctx, resource, namespace, missing)
	switch {
	case err != nil:
		return nil, supervisor.Transient(err)
	case len(missing) > 0:
		return nil, refuse("the namespace " + namespace + "; grant that in a Role or a ClusterRole")
	}
	return nil, nil
}
