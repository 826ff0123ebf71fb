package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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

// GroupVersionKind returns the type's kind with its group and version.
func (t Type) GroupVersionKind() schema.GroupVersionKind { return t.GroupVersion().WithKind(t.Kind) }

// Dress returns a copy of some content as an object of a kind at a key.
func Dress(content map[string]any, kind schema.GroupVersionKind, key Key) map[string]any {
	object := unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return object.Object
}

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

// Versions returns the versions of an API group, the preferred one first.
func (s *Server) Versions(ctx context.Context, group string) ([]string, error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	body, err := send(ctx, s.at(http.MethodGet, "", schema.GroupVersion{Group: group}))
	if err != nil {
		return nil, fmt.Errorf("discover the group %s: %w", group, err)
	}
	var versions []string
	for _, version := range gjson.GetBytes(body, "versions.#.version").Array() {
		versions = append(versions, version.Str)
	}
	return versions, nil
}

// Document reads a JSON document that is not an object, such as an OpenAPI description.
func (s *Server) Document(ctx context.Context, into any, path ...string) error {
	body, err := send(ctx, s.client.Get().AbsPath(path...))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
