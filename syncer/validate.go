package syncer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/supervisor"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

const validateTimeout = 30 * time.Second

// validate builds the child for a definition. It writes nothing.
func (a *agent) validate(ctx context.Context, def *definition) (*child, error) {
	ctx, cancel := context.WithTimeout(ctx, validateTimeout)
	defer cancel()

	kind := plan.KindOf(&def.Spec)
	source, sourceErr := a.describe(ctx, kind)
	compiled, faults := plan.Compile(def, source, a.reserved)
	noKind := errors.Is(sourceErr, apiserver.ErrNoKind)
	if noKind && kind.Kind != "" {
		sourceErr = fmt.Errorf(
			"spec.resource: the service cluster has no kind %s; install its CRD, or correct the name", kind)
	}
	switch {
	case len(faults) > 0:
		message := describeFaults(faults)
		if noKind && kind.Kind != "" {
			message += "; " + sourceErr.Error()
		}
		return nil, supervisor.Permanent(conditions.Because(v1alpha1.ReasonInvalidSpec, errors.New(message)))
	case noKind:
		return nil, supervisor.Withdrawn(conditions.Because(v1alpha1.ReasonKindNotFound, sourceErr))
	case sourceErr != nil: // It says nothing of the definition, so no former generation may start in its place.
		return nil, supervisor.Transient(sourceErr)
	}

	if rival, resource := plan.Contend(def, &source.Spec.Names).Rival(a.directory.contenders()); rival != "" {
		return nil, supervisor.Withdrawn(conditions.Because(v1alpha1.ReasonResourceConflict, fmt.Errorf(
			"spec.projection: the older PublishedResource %s publishes %s; choose another group, or another kind and plural",
			rival, resource)))
	}
	compiled, err := a.link(ctx, def, compiled)
	if err != nil {
		return nil, err
	}
	c := newChild(a, def, compiled, source.UID)
	if c.syncs {
		if c.seeds, err = a.seedResources(ctx, compiled.Namespaces.Seeds); err != nil {
			return nil, err
		}
		if c.doubtfulRights, err = a.checkRights(ctx, compiled); err != nil {
			return nil, err
		}
	}
	if err := c.refuseMove(ctx, source); err != nil {
		return nil, err
	}
	return c, nil
}

// describe returns a kind's CRD, or one derived from the API server's description.
func (a *agent) describe(ctx context.Context, kind schema.GroupKind) (*object.CRD, error) {
	if outline := a.directory.crdOf(kind); outline != nil {
		return a.service.CRD(ctx, outline.Name)
	}
	// Discovery lists a deleted CRD's kind for a moment longer, and it must not pass for a built-in one.
	if _, custom := a.directory.customGroups.Load(kind.Group); custom && !builtin.Scheme.IsGroupRegistered(kind.Group) {
		return nil, apiserver.ErrNoKind
	}
	return a.service.Describe(ctx, kind)
}

func describeFaults(faults field.ErrorList) string {
	messages := make([]string, len(faults))
	for i, fault := range faults {
		messages[i] = fault.Field + ": " + fault.Detail
		if fault.Type == plan.Doubt {
			messages[i] += " (only a warning)"
		}
	}
	return strings.Join(messages, "; ")
}
