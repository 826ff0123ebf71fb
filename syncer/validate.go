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
	"github.com/syncvisor/syncvisor/syncer/internal/catalog"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/report"
)

const validateTimeout = 30 * time.Second

// validate builds the child for a definition. It writes nothing.
func (a *agent) validate(ctx context.Context, def *definition) (*child, error) {
	ctx, cancel := context.WithTimeout(ctx, validateTimeout)
	defer cancel()

	kind := kindOfSpec(&def.Spec)
	source, sourceErr := a.describe(ctx, kind)
	compiled, faults := plan.Compile(def, source)
	noKind := errors.Is(sourceErr, catalog.ErrNoKind)
	if noKind && kind.Kind != "" {
		sourceErr = fmt.Errorf("spec.resource: the service cluster has no kind %s; install its CRD, or correct the name", kind)
	}
	switch {
	case len(faults) > 0:
		message := describeFaults(faults)
		if noKind && kind.Kind != "" {
			message += "; " + sourceErr.Error()
		}
		return nil, supervisor.Permanent(report.Because(v1alpha1.ReasonInvalidSpec, errors.New(message)))
	case noKind:
		return nil, supervisor.Withdrawn(report.Because(v1alpha1.ReasonKindNotFound, sourceErr))
	case sourceErr != nil:
		return nil, sourceErr
	}

	if err := a.directory.checkRivals(def, compiled); err != nil {
		return nil, supervisor.Withdrawn(report.Because(v1alpha1.ReasonResourceConflict, err))
	}
	c := newChild(a, def, compiled, source.UID)
	if c.syncs {
		resource := compiled.Service.GroupResource()
		missing, err := catalog.MissingVerbs(ctx, a.service, resource)
		if err != nil {
			return nil, supervisor.Transient(err)
		}
		if len(missing) > 0 {
			return nil, report.Because(v1alpha1.ReasonMissingRights, fmt.Errorf(
				"spec.resource: the agent may not %s %s in the service cluster; grant that in a ClusterRole", strings.Join(missing, ", "), resource))
		}
	}
	return c, nil
}

// describe returns a kind's CRD, or one derived from the API server's description.
func (a *agent) describe(ctx context.Context, kind schema.GroupKind) (*crd, error) {
	if outline := a.directory.crdOf(kind); outline != nil {
		return catalog.CRD(ctx, a.service, outline.Name)
	}
	// Discovery lists a deleted CRD's kind for a moment longer, and it must not pass for a built-in one.
	if _, custom := a.directory.customGroups.Load(kind.Group); custom && !builtin.Scheme.IsGroupRegistered(kind.Group) {
		return nil, catalog.ErrNoKind
	}
	return catalog.Describe(ctx, a.service, kind)
}

func describeFaults(faults field.ErrorList) string {
	messages := make([]string, len(faults))
	for i, fault := range faults {
		messages[i] = fault.Field + ": " + fault.Detail
	}
	return strings.Join(messages, "; ")
}
