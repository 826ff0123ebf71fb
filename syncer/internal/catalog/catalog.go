// Package catalog answers what validation asks of the service cluster: what a
// kind looks like, and whether the agent may work with it.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

// ErrNoKind means that the service cluster certainly does not serve a kind.
var ErrNoKind = errors.New("the service cluster does not serve this kind")

var crds = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// CRD reads a CustomResourceDefinition that is ready for use.
func CRD(ctx context.Context, server *kube.Server, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	object, err := server.Get(ctx, crds, kube.Key{Name: name})
	if kube.IsGone(err, name) {
		return nil, ErrNoKind
	}
	if err != nil {
		return nil, fmt.Errorf("read the CRD %s: %w", name, err)
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := object.Into(crd); err != nil {
		return nil, fmt.Errorf("read the CRD %s: %w", name, err)
	}
	if crd.DeletionTimestamp != nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return nil, ErrNoKind
	}
	return crd, nil
}

// Describe finds a kind through discovery. It returns the kind's CRD, or for a
// built-in or aggregated kind one that is derived from the OpenAPI description.
func Describe(ctx context.Context, server *kube.Server, kind schema.GroupKind) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd, err := discover(ctx, server, kind)
	if err != nil {
		return nil, err
	}
	if strings.Contains(kind.Group, ".") {
		if _, err := server.Get(ctx, crds, kube.Key{Name: crd.Name}); !apierrors.IsNotFound(err) {
			return CRD(ctx, server, crd.Name)
		}
	}
	for i := range crd.Spec.Versions {
		v := &crd.Spec.Versions[i]
		derived, err := deriveSchema(ctx, server, kind.WithVersion(v.Name))
		if err != nil {
			return nil, fmt.Errorf("derive the schema of %s: %w", kind.WithVersion(v.Name), err)
		}
		v.Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: derived}
	}
	return crd, nil
}

// discover returns a CRD for a kind, complete but for its schemas.
func discover(ctx context.Context, server *kube.Server, kind schema.GroupKind) (*apiextensionsv1.CustomResourceDefinition, error) {
	versions, err := server.Versions(ctx, kind.Group)
	if apierrors.IsNotFound(err) {
		return nil, ErrNoKind
	}
	if err != nil {
		return nil, err
	}

	crd := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: kind.Group}}
	for _, v := range versions {
		served, err := server.Resources(ctx, schema.GroupVersion{Group: kind.Group, Version: v})
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
		if i >= 0 {
			addVersion(crd, v, served[i], kube.ServesStatus(served, served[i].Name))
		}
	}
	if len(crd.Spec.Versions) == 0 {
		return nil, ErrNoKind
	}
	slices.SortFunc(crd.Spec.Versions, func(a, b apiextensionsv1.CustomResourceDefinitionVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Name, b.Name)
	})
	return crd, nil
}

func addVersion(crd *apiextensionsv1.CustomResourceDefinition, name string, resource metav1.APIResource, hasStatus bool) {
	v := apiextensionsv1.CustomResourceDefinitionVersion{
		Name: name, Served: true, Storage: len(crd.Spec.Versions) == 0,
		Subresources: &apiextensionsv1.CustomResourceSubresources{},
	}
	if hasStatus {
		v.Subresources.Status = &apiextensionsv1.CustomResourceSubresourceStatus{}
	}
	crd.Spec.Versions = append(crd.Spec.Versions, v)
	if !v.Storage {
		return
	}
	crd.Name = resource.Name + "." + crd.Spec.Group
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{
		Kind: resource.Kind, ListKind: resource.Kind + "List", Plural: resource.Name, Singular: strings.ToLower(resource.Kind),
		ShortNames: resource.ShortNames, Categories: resource.Categories,
	}
	crd.Spec.Scope = apiextensionsv1.ClusterScoped
	if resource.Namespaced {
		crd.Spec.Scope = apiextensionsv1.NamespaceScoped
	}
}
