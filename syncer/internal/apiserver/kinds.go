package apiserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// ErrNoKind means that the service cluster certainly does not serve a kind.
var ErrNoKind = errors.New("the service cluster does not serve this kind")

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// CRD reads a CustomResourceDefinition that is ready for use.
func (s *Server) CRD(ctx context.Context, name string) (*object.CRD, error) {
	crd := &object.CRD{}
	found, err := s.Get(ctx, CRDs, object.Key{Name: name})
	if err == nil {
		err = found.Into(crd)
	}
	switch {
	case err != nil && !failure.IsGone(err, name):
		return nil, fmt.Errorf("read the CRD %s: %w", name, err)
	case crd.DeletionTimestamp != nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established):
		return nil, ErrNoKind
	}
	return crd, nil
}

// Describe finds a kind through discovery. It returns the kind's CRD, or for a
// built-in or aggregated kind one that is derived from the OpenAPI description.
func (s *Server) Describe(ctx context.Context, kind schema.GroupKind) (*object.CRD, error) {
	crd, err := s.outline(ctx, kind)
	if err != nil {
		return nil, err
	}
	if strings.Contains(kind.Group, ".") {
		if _, err := s.Get(ctx, CRDs, object.Key{Name: crd.Name}); !apierrors.IsNotFound(err) {
			return s.CRD(ctx, crd.Name)
		}
	}
	for i, v := range crd.Spec.Versions {
		derived, err := s.deriveSchema(ctx, kind.WithVersion(v.Name))
		if err != nil {
			return nil, fmt.Errorf("derive the schema of %s: %w", kind.WithVersion(v.Name), err)
		}
		crd.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: derived}
		if derived.Properties["spec"].Properties["replicas"].Type != "integer" {
			v.Subresources.Scale = nil
		}
	}
	return crd, nil
}

// outline returns a CRD for a kind, complete but for its schemas.
func (s *Server) outline(ctx context.Context, kind schema.GroupKind) (*object.CRD, error) {
	versions, err := s.Versions(ctx, kind.Group)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	crd := &object.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: kind.Group}}
	for _, name := range versions {
		served, err := s.types(ctx, schema.GroupVersion{Group: kind.Group, Version: name})
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(served, func(t servedType) bool { return t.Kind == kind.Kind }); i >= 0 {
			addVersion(crd, served[i])
		}
	}
	if len(crd.Spec.Versions) == 0 {
		return nil, ErrNoKind
	}
	slices.SortFunc(crd.Spec.Versions, func(a, b object.CRDVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Name, b.Name)
	})
	return crd, nil
}

// addVersion takes the first version for the storage version, and the names from it.
func addVersion(crd *object.CRD, served servedType) {
	v := object.CRDVersion{Name: served.Version, Served: true, Storage: len(crd.Spec.Versions) == 0}
	v.Subresources = &apiextensionsv1.CustomResourceSubresources{}
	if served.HasStatus {
		v.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
	}
	if served.scales { // No server says which fields it scales, but all built-in kinds have these.
		v.Subresources.Scale = &apiextensionsv1.CustomResourceSubresourceScale{
			SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas",
		}
	}
	crd.Spec.Versions = append(crd.Spec.Versions, v)
	if !v.Storage {
		return
	}
	crd.Name, crd.Spec.Scope = served.Resource+"."+served.Group, apiextensionsv1.ClusterScoped
	if served.Namespaced {
		crd.Spec.Scope = apiextensionsv1.NamespaceScoped
	}
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{
		Kind: served.Kind, ListKind: served.Kind + "List", Plural: served.Resource,
		Singular: strings.ToLower(served.Kind), ShortNames: served.shortNames, Categories: served.categories,
	}
}
