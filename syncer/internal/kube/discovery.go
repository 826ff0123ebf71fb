package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Type is what discovery says about a resource.
type Type struct {
	schema.GroupVersionResource

	Kind       string
	Namespaced bool
	// HasStatus is set if status is a subresource.
	HasStatus bool
}

// IsSecret reports whether the type's content must be kept out of caches, records and messages.
func (t Type) IsSecret() bool { return t.GroupResource() == Secrets.GroupResource() }

// Resources lists what one group version serves. Asking for no more than that
// keeps an unrelated aggregated API from getting in the way.
func (s *Server) Resources(ctx context.Context, version schema.GroupVersion) ([]metav1.APIResource, error) {
	body, err := send(ctx, s.at(http.MethodGet, "", version))
	if err != nil {
		return nil, fmt.Errorf("discover %s: %w", version, err)
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("discover %s: %w", version, err)
	}
	return list.APIResources, nil
}

// Discover describes a resource. It fails with NotFound if that is not served.
func (s *Server) Discover(ctx context.Context, resource schema.GroupVersionResource) (Type, error) {
	served, err := s.Resources(ctx, resource.GroupVersion())
	if err != nil {
		return Type{}, err
	}
	for _, candidate := range served {
		if candidate.Name == resource.Resource {
			return Type{resource, candidate.Kind, candidate.Namespaced, ServesStatus(served, resource.Resource)}, nil
		}
	}
	return Type{}, &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
		Message: fmt.Sprintf("%s does not serve %s", resource.GroupVersion(), resource.Resource),
	}}
}

// ServesStatus reports whether a discovery list has a status subresource for a resource.
func ServesStatus(served []metav1.APIResource, resource string) bool {
	return slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == resource+"/status" })
}

// Document reads a JSON document that is not an object, such as an OpenAPI description.
func (s *Server) Document(ctx context.Context, into any, path ...string) error {
	body, err := send(ctx, s.client.Get().AbsPath(path...))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
