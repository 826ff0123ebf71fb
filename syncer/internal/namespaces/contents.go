package namespaces

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// keeps reports whether an object keeps its namespace. A custom resource does even without
// our marks, since it can be what an operator has made for a tenant, as a scheduled backup is.
func keeps(resource schema.GroupResource, obj *object.Object) bool {
	switch {
	case resource.String() == "persistentvolumeclaims", resource.String() == "pods":
		return true
	case obj.Annotation(record.Annotation) != "", obj.Label(record.TenantLabel) != "":
		return true
	default:
		return !builtin.Scheme.IsGroupRegistered(resource.Group) && obj.Label(record.CreatedByLabel) == ""
	}
}

// A resident is an object that keeps its namespace.
type resident struct {
	resource schema.GroupVersionResource
	key      object.Key
}

func (r resident) String() string { return r.resource.GroupResource().String() + " " + r.key.Name }

// findResident asks the server for every kind that it has, since a copy can be of a definition that has gone,
// or of another agent's. It asks first for the resident that was found last, if any. With an error nothing is known.
func findResident(ctx context.Context, server *apiserver.Server, namespace string, last resident) (resident, error) {
	if last != (resident{}) {
		obj, err := server.GetMetadata(ctx, last.resource, last.key)
		if err == nil && keeps(last.resource.GroupResource(), obj) {
			return last, nil
		}
	}
	resources, err := server.NamespacedResources(ctx)
	if err != nil {
		return resident{}, err
	}
	for _, resource := range resources {
		if resource.Resource == apiserver.Events.Resource && builtin.Scheme.IsGroupRegistered(resource.Group) {
			continue
		}
		found, _, err := server.List(ctx, apiserver.Query{Resource: resource, Namespace: namespace, MetadataOnly: true}, "")
		if err != nil { // Not even a 404 is proof: a version may just have stopped being served.
			return resident{}, fmt.Errorf("look into it: %w", err)
		}
		for _, obj := range found {
			if keeps(resource.GroupResource(), obj) {
				return resident{resource, obj.Key}, nil
			}
		}
	}
	return resident{}, nil
}
