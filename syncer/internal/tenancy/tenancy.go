// Package tenancy is all that the core knows of where tenants live. Its subpackages implement it.
package tenancy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
)

// Tenancy is a system in which tenants keep their objects. Its errors carry the reason for a condition.
type Tenancy interface {
	// Endpoints returns the servers that hold a definition's sources. None is normal.
	Endpoints(definition string) []Endpoint
	// Unseen returns the tenants that should have an endpoint of their own for a definition, and have none for now.
	Unseen(definition string) sets.Set[string]
	// Subscribe calls a listener, which must not block, when the endpoints or what is served may have changed.
	Subscribe(listener func()) (cancel func())
	// Offer makes a kind available to tenants. It sends nothing if it already is.
	Offer(ctx context.Context, offer Offer, mode Mode) error
	// Served says what tenants are offered for a resource. It blocks only while the agent starts.
	Served(ctx context.Context, resource schema.GroupResource) (Served, error)
}

// Offer is what one definition wants tenants to have.
type Offer struct {
	Definition string
	// Plan is for the revision that is to be served.
	Plan *plan.Plan
	// Store is kept under its revision, whether or not that is served. It is nil if others do that.
	Store *plan.Publication
	// Serve is the revision that tenants get. It is empty if others choose it.
	Serve string
	Needs []plan.Need
	// OthersNeed reports whether another definition asks for something, which the offer must then not displace.
	OthersNeed func(need plan.Need) bool
	// Paths is set if [Tenant.Path] will be called.
	Paths bool
	// YieldsTo is set if other agents run the definition too. It says which of its revisions a [Repair] leaves alone.
	YieldsTo func(revision string) bool
}

// Mode says how far [Tenancy.Offer] goes.
type Mode int

const (
	// Rehearse asks whether the offer would be taken, and changes nothing that tenants see.
	Rehearse Mode = iota
	// Swap replaces whichever revision is served for the resource.
	Swap
	// Repair is like Swap, but yields to a revision that another agent has put there.
	Repair
)

// Served is what tenants are offered for one resource.
type Served struct {
	// Revision is empty if nothing is.
	Revision string
	// Load reads the CRD of this revision or an earlier one. It is nil if it has been lost.
	Load func(ctx context.Context, revision string) (*object.CRD, error)
	// Identity stands for where tenants' objects are stored. If it changes, they are out of sight.
	Identity string
	// Warnings say how what is served falls short of what was offered.
	Warnings []string
	// TenancyID tells this tenancy from another in the records on copies.
	TenancyID string
	// Fault is why new tenants cannot use it.
	Fault error
	// Outage is why tenants' objects cannot be reached, although the rest is known.
	Outage error
}

// Last returns the revision that tenants have. If the tenancy has lost it, that is the one which a
// definition has last published for the resource, since tenants' objects still follow it. crd is nil if there is none.
func (s Served) Last(
	ctx context.Context, def *v1alpha1.PublishedResource, resource schema.GroupResource,
) (revision string, crd *object.CRD, err error) {
	revision = cmp.Or(s.Revision, def.Status.ResourceSchemaName)
	if plan.ResourceOf(revision) == resource {
		crd, err = s.Load(ctx, revision)
	}
	return revision, crd, err
}

// Endpoint is one server with any number of tenants.
type Endpoint interface {
	Server() *apiserver.Server
	// Sole returns the tenant that has the server to itself, or "". Whatever befalls such a server is its tenant's
	// affair, and not a definition's.
	Sole() string
	// Tenant returns the tenant that a reader is confined to.
	Tenant(reader Reader) Tenant
	// Bindings answers from memory.
	Bindings(demand Demand) Bindings
	// MayOmitFields reports whether the watches on a resource may be delivering incomplete objects.
	MayOmitFields(resource schema.GroupResource) bool
	// Enforced returns the published schema of a resource, unless it has none or the server can be trusted with it.
	Enforced(resource schema.GroupVersionResource) (*admission.Schema, error)
	// CheckRevision asks the server whether it has the published revision of a resource. Another may hide fields.
	CheckRevision(ctx context.Context, resource schema.GroupResource) error
	// KindDeleted asks the server whether a deleted object has gone only because its whole kind has.
	KindDeleted(ctx context.Context, resource schema.GroupVersionResource, deleted *object.Object) (bool, error)
}

// Reader reads one tenant's objects from caches. A change to what was read wakes whoever asked.
type Reader interface {
	Get(resource object.Resource, namespace, name string) (*object.Object, error)
	Select(resource object.Resource, namespace string, selector labels.Selector) ([]*object.Object, error)
}

// Tenant answers from memory. Its errors tell the tenant what to do.
type Tenant interface {
	// Path returns the tenant's readable name.
	Path() (string, error)
	// InSight reports whether the endpoint is known to show the tenant's objects.
	InSight() (bool, error)
	// Granted fails unless the tenant lets the agent see a resource.
	Granted(resource schema.GroupResource) error
	// Limits says how the tenant has narrowed what it grants.
	Limits(resource schema.GroupResource) Limits
}

// Limits are a tenant's restrictions on one resource. The zero value restricts nothing.
type Limits struct {
	// Verbs and Selector are set if only some requests, or some objects, are allowed. They say how to lift that.
	Verbs, Selector error
	ReadOnly        bool
}

// Holdable reports whether a finalizer can be put on an object, and is sure to come off again.
// An object that stops matching a selector is out of our sight, and would never finish being deleted.
func (l Limits) Holdable() bool { return !l.ReadOnly && l.Selector == nil }

// Explain returns the limit that is likely to have caused a failure on the tenant's side, or else the failure.
func (l Limits) Explain(err error) error {
	taken, _ := errors.AsType[*failure.Taken](err)
	switch {
	case errors.Is(err, failure.ErrOutOfSight) && l.Selector != nil:
		return failure.Public(err.Error() + ": " + l.Selector.Error())
	case taken != nil && taken.Unreadable:
		return cmp.Or(l.Selector, l.Verbs, err)
	case failure.IsUnauthorized(err):
		return cmp.Or(l.Verbs, l.Selector, err)
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return err
	case apierrors.IsForbidden(err) && l.Selector != nil:
		return fmt.Errorf("%w (%w)", l.Selector, err)
	}
	return err
}
