package syncer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// seedResources returns the resource of each seed. It fails for one that could not be made, since no order would pass.
func (a *agent) seedResources(
	ctx context.Context, seeds []plan.Seed,
) (resources []schema.GroupVersionResource, _ error) {
	for _, seed := range seeds {
		typ, err := a.service.DiscoverKind(ctx, seed.Kind)
		if errors.Is(err, apiserver.ErrNoKind) || err == nil && !typ.Namespaced {
			return nil, conditions.Because(v1alpha1.ReasonInvalidSpec, fmt.Errorf(
				"%s: the service cluster has no namespaced kind %s in %s", seed.At, seed.Kind.Kind, seed.Kind.GroupVersion()))
		} else if err != nil {
			return nil, supervisor.Transient(err)
		}
		switch missing, err := a.service.MissingVerbs(ctx, typ.GroupResource(), "", plan.Verbs.Seeds); {
		case err != nil:
			return nil, supervisor.Transient(err)
		case len(missing) > 0:
			return nil, conditions.Because(v1alpha1.ReasonMissingRights, fmt.Errorf(
				"%s: the agent may not create %s; grant that in a ClusterRole", seed.At, typ.GroupResource()))
		}
		resources = append(resources, typ.GroupVersionResource)
	}
	return resources, nil
}
