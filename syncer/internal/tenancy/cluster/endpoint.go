package cluster

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy"
)

// discoveryLag is how long a server gets to show in its discovery that a CRD is being deleted.
const discoveryLag = 2 * time.Second

// An endpoint is a member's connection with one kubeconfig. It is also its one tenant.
type endpoint struct {
	member     *member
	server     *apiserver.Server
	kubeconfig string // a digest
	hangUp     func()
	checking   singleflight.Group
}

func (e *endpoint) Server() *apiserver.Server             { return e.server }
func (e *endpoint) Sole() string                          { return e.member.Tenant() }
func (e *endpoint) Tenant(tenancy.Reader) tenancy.Tenant  { return e }
func (*endpoint) MayOmitFields(schema.GroupResource) bool { return false }
func (e *endpoint) Path() (string, error)                 { return e.Sole(), nil }
func (*endpoint) InSight() (bool, error)                  { return true, nil }

// Granted and Limits pass, since a cluster says so when it refuses a request.
func (*endpoint) Granted(schema.GroupResource) error         { return nil }
func (*endpoint) Limits(schema.GroupResource) tenancy.Limits { return tenancy.Limits{} }

// Bindings counts the cluster as served, since it is listed only for the kinds that it has.
func (*endpoint) Bindings(tenancy.Demand) tenancy.Bindings {
	return tenancy.Bindings{Bindings: v1alpha1.Bindings{Total: 1}, Served: 1}
}

func (e *endpoint) Enforced(resource schema.GroupVersionResource) (*admission.Schema, error) {
	return e.member.registry.enforced(resource)
}

// confirm gives the endpoint up unless it still leads to the registered cluster.
func (e *endpoint) confirm() error {
	_, err, _ := e.checking.Do("", func() (any, error) {
		err := e.member.verify(e.member.life, e.server, e.member.serviceID)
		if err != nil {
			e.member.lose(e, err)
		}
		return nil, err
	})
	return err
}

// vet runs before each list. A watch breaks when its server is replaced, and when its CRD is edited or deleted, so
// neither needs a watch of its own.
func (e *endpoint) vet(_ context.Context, resource schema.GroupResource) error {
	e.member.doubt(resource)
	return e.confirm()
}

// KindDeleted asks after the object's deletion has been confirmed. If a CRD's deletion has caused that, the CRD is
// still there to say so, since it waits for our finalizer.
func (e *endpoint) KindDeleted(
	ctx context.Context, resource schema.GroupVersionResource, deleted *object.Object,
) (bool, error) {
	if resource.Group == "" {
		return false, nil
	}
	name := resource.GroupResource().String()
	crd, err := e.server.GetMetadata(ctx, apiserver.CRDs, object.Key{Name: name})
	switch {
	case err == nil && e.hasDisowned(resource.GroupResource(), crd):
		e.member.doubt(resource.GroupResource()) // An edit of a CRD's labels breaks no watch.
		return false, failure.Public("the CRD " + name + " is no longer this agent's")
	case err == nil:
		// A CRD that was forced away leaves its objects in etcd, and the next one shows them again.
		return crd.Terminating() || deleted.Terminating() && crd.CreatedAt().After(deleted.DeletedAt()), nil
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return false, fmt.Errorf("read the CRD %s: %w", name, err)
	case !apiserver.Sleep(ctx, discoveryLag):
		return false, ctx.Err()
	}
	// The kind may be a built-in one, or the agent may have no right to its CRD.
	open, err := e.server.TakesNew(ctx, resource)
	return !open, failure.Wrap(err, "find out whether the CRD %s is being deleted", name)
}

func (e *endpoint) hasDisowned(resource schema.GroupResource, crd *object.Object) bool {
	o := e.member.registry.offerOf(resource)
	return o != nil && !e.owns(o, crd)
}

// owns reports whether a cluster's CRD has our label, or that of an agent which has left the cluster to us.
func (e *endpoint) owns(o *offer, crd *object.Object) bool {
	registry, agent := e.member.registry, crd.Label(record.AgentKey)
	return agent == registry.Agent || registry.Roster(o.definition).HandsOver(agent, e.Sole())
}
