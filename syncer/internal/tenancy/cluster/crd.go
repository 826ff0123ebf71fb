package cluster

import (
	"context"
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// revisionAnnotation names the schema that a CRD, or the copy that the agent keeps of it, was made from.
const revisionAnnotation = record.Prefix + "schema"

// Mark returns a published CRD as a tenant's cluster has it. Its label lets the agent update it, and sync its objects.
func Mark(published *object.CRD, revision, agent string) *object.CRD {
	crd := published.DeepCopy()
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec)
	crd.Labels = map[string]string{record.AgentKey: agent}
	if crd.Annotations == nil {
		crd.Annotations = map[string]string{}
	}
	crd.Annotations[revisionAnnotation] = revision
	return crd
}

// A verdict is how a cluster's CRD stands. With neither a problem nor usable set, it is still to be established.
type verdict struct {
	// usable is set if the kind's objects are to be synced, and absent if there can be none.
	usable, absent bool
	problem        error
}

// judge decides on a CRD that exists. It decodes no schema, which a tenant can make costly.
func judge(live *object.Object, wanted *object.CRD, ours bool) (v verdict, differs bool) {
	condition := func(kind, field string) string {
		return live.Field(fmt.Sprintf("status.conditions.#(type==%q).%s", kind, field)).Str
	}
	because := func(reason, format string, arguments ...any) error {
		return conditions.Because(reason, fmt.Errorf("the CRD "+live.Name+" "+format, arguments...))
	}
	agent := wanted.Labels[record.AgentKey]
	switch {
	case !ours:
		v.problem = because(v1alpha1.ReasonCRDForeign, "is not this agent's, so neither it nor its objects are touched; "+
			"to hand it over, give it the label %s=%s", record.AgentKey, agent)
		return v, false
	case live.Terminating(): // Its objects wait for us.
		return verdict{usable: true, problem: because(v1alpha1.ReasonCRDTerminating,
			"is being deleted; the copies of its objects are retained")}, false
	case condition("Established", "status") == "True":
		v.usable = true
	case condition("NamesAccepted", "status") == "False":
		v.problem = because(v1alpha1.ReasonCRDRejected, "clashes with another: %s", condition("NamesAccepted", "message"))
	}
	return v, isOutdated(live, wanted) || live.Label(record.AgentKey) != agent ||
		live.Field("spec").Raw != string(object.Encode(wanted.Spec))
}

func isOutdated(live *object.Object, wanted *object.CRD) bool {
	return live.Annotation(revisionAnnotation) != wanted.Annotations[revisionAnnotation]
}

// publish brings the cluster's CRD in line with an offer, as far as the agent may. After an error, nothing is known.
func (e *endpoint) publish(ctx context.Context, o *offer) (verdict, error) {
	live, err := e.server.Get(ctx, apiserver.CRDs, object.Key{Name: o.crd.Name})
	switch {
	case apierrors.IsForbidden(err): // Whoever has granted the kind and not its CRD looks after that.
		if _, err := e.server.Discover(ctx, o.resource); !apierrors.IsNotFound(err) {
			return verdict{usable: true}, err
		}
		return verdict{problem: e.askToApply(v1alpha1.ReasonCRDMissing, "does not serve "+o.crd.Name)}, nil
	case failure.IsGone(err, o.crd.Name):
		_, err := e.server.Create(ctx, apiserver.CRDs, object.Key{}, o.crd)
		return e.afterWrite(verdict{absent: true}, err, v1alpha1.ReasonCRDMissing, "lacks the CRD "+o.crd.Name)
	case err != nil:
		return verdict{}, fmt.Errorf("read the CRD %s: %w", o.crd.Name, err)
	}

	registry, ours := e.member.registry, e.owns(o, live)
	if peer := live.Label(record.AgentKey); !ours && registry.Roster(o.definition).HasPeer(peer) {
		return verdict{problem: conditions.Because(v1alpha1.ReasonCRDForeign, fmt.Errorf("the agents %s and %s both "+
			"select the cluster, and only the first serves it; correct its labels, or their --tenant-cluster-selector",
			peer, registry.Agent))}, nil
	}
	v, differs := judge(live, o.crd, ours)
	if !differs {
		return v, nil
	}
	change := live.EditMetadata(record.Marks{Labels: o.crd.Labels, Annotations: o.crd.Annotations}.Apply)
	change.Operations = append(change.Operations, object.Operation{Op: "add", Path: "/spec", Value: o.crd.Spec})
	_, err = e.server.Patch(ctx, apiserver.CRDs, live, change)
	if failure.IsUnauthorized(err) && !isOutdated(live, o.crd) {
		return v, nil // It may only be an older server, which stores less. The agent holds objects to the schema anyway.
	}
	return e.afterWrite(v, err, v1alpha1.ReasonCRDOutdated, "has an outdated CRD "+o.crd.Name)
}

const errOtherRevision = failure.Public("the cluster's CRD is not the published one, and may hide some of its " +
	"fields; the copy stays as it is until that is mended, or the object is edited")

func (e *endpoint) CheckRevision(ctx context.Context, resource schema.GroupResource) error {
	live, err := e.server.GetMetadata(ctx, apiserver.CRDs, object.Key{Name: resource.String()})
	switch o := e.member.registry.offerOf(resource); {
	case apierrors.IsForbidden(err):
		return nil
	case err != nil:
		return fmt.Errorf("read the CRD %s: %w", resource, err)
	case o != nil && isOutdated(live, o.crd):
		e.member.doubt(resource)
		return errOtherRevision
	}
	return nil
}

// afterWrite takes the verdict from before a write, and what is wrong if the agent has no right to it.
func (e *endpoint) afterWrite(v verdict, err error, reason, lack string) (verdict, error) {
	switch {
	case failure.IsUnauthorized(err):
		v.problem = e.askToApply(reason, lack)
	case failure.IsRefusal(err), apierrors.IsRequestEntityTooLargeError(err):
		v.problem = conditions.Because(v1alpha1.ReasonCRDRejected, fmt.Errorf("the cluster refuses the CRD: %w", err))
	case err != nil:
		return v, fmt.Errorf("write the CRD: %w", err)
	}
	return v, nil
}

func (e *endpoint) askToApply(reason, lack string) error {
	return conditions.Because(reason, errors.New("the cluster "+lack+", and the agent may not write it; have the tenant "+
		"apply the output of: syncvisor join "+e.member.Name+" --namespace "+e.member.Namespace))
}
