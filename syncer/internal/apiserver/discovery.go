package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// types lists what one group version serves. Asking for no more than that
// keeps an unrelated aggregated API from getting in the way.
func (s *Server) types(ctx context.Context, version schema.GroupVersion) (served []servedType, err error) {
	var answer metav1.APIResourceList
	if err := s.read(ctx, s.at(http.MethodGet, "", version), &answer); err != nil {
		return nil, fmt.Errorf("discover %s: %w", version, err)
	}
	names := sets.New[string]()
	for _, resource := range answer.APIResources {
		names.Insert(resource.Name)
	}
	for _, resource := range answer.APIResources {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		has := func(subresource string) bool { return names.Has(resource.Name + "/" + subresource) }
		served = append(served, servedType{object.Type{
			GroupVersionResource: version.WithResource(resource.Name), Kind: resource.Kind,
			Namespaced: resource.Namespaced, HasStatus: has("status"),
		}, resource.ShortNames, resource.Categories, resource.Verbs, has("scale")})
	}
	return served, nil
}

type servedType struct {
	object.Type

	shortNames, categories, verbs []string
	scales                        bool
}

// Discover describes a resource. It fails with NotFound if that is not served.
func (s *Server) Discover(ctx context.Context, resource schema.GroupVersionResource) (object.Type, error) {
	served, err := s.types(ctx, resource.GroupVersion())
	for _, candidate := range served {
		if candidate.Resource == resource.Resource {
			return candidate.Type, nil
		}
	}
	return object.Type{}, cmp.Or[error](err, &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
		Message: fmt.Sprintf("%s does not serve %s", resource.GroupVersion(), resource.Resource),
	}})
}

// DiscoverKind describes a kind in one version. It fails with [ErrNoKind] if that is not served.
func (s *Server) DiscoverKind(ctx context.Context, kind schema.GroupVersionKind) (object.Type, error) {
	served, err := s.types(ctx, kind.GroupVersion())
	if i := slices.IndexFunc(served, func(t servedType) bool { return t.Kind == kind.Kind }); i >= 0 {
		return served[i].Type, nil
	}
	return object.Type{}, cmp.Or(client.IgnoreNotFound(err), ErrNoKind)
}

// NamespacedResources returns each that a namespace takes along when it is deleted, in one version.
// It fails if any group cannot be asked.
func (s *Server) NamespacedResources(ctx context.Context) (resources []schema.GroupVersionResource, _ error) {
	var answer metav1.APIGroupList
	if err := s.read(ctx, s.client.Get().AbsPath("apis"), &answer); err != nil {
		return nil, fmt.Errorf("discover the API groups: %w", err)
	}
	versions, seen := []schema.GroupVersion{{Version: "v1"}}, sets.New[schema.GroupResource]()
	for _, group := range answer.Groups {
		for _, version := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	for _, version := range versions {
		served, err := s.types(ctx, version)
		if err != nil {
			return nil, err
		}
		for _, t := range served {
			stored := slices.Contains(t.verbs, "list") && slices.Contains(t.verbs, "delete")
			if t.Namespaced && stored && !seen.Has(t.GroupResource()) {
				resources, seen = append(resources, t.GroupVersionResource), seen.Insert(t.GroupResource())
			}
		}
	}
	return resources, nil
}

// Versions returns the versions of an API group, the preferred one first.
func (s *Server) Versions(ctx context.Context, group string) (versions []string, err error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	var answer metav1.APIGroup
	if err := s.read(ctx, s.at(http.MethodGet, "", schema.GroupVersion{Group: group}), &answer); err != nil {
		return nil, fmt.Errorf("discover the group %s: %w", group, err)
	}
	for _, served := range answer.Versions {
		versions = append(versions, served.Version)
	}
	return versions, nil
}

// TakesNew reports whether objects of a resource can be created. They cannot while its CRD is being deleted.
func (s *Server) TakesNew(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	served, err := s.types(ctx, resource.GroupVersion())
	return slices.ContainsFunc(served, func(t servedType) bool {
		return t.Resource == resource.Resource && slices.Contains(t.verbs, "create")
	}), client.IgnoreNotFound(err)
}
