package kcp

import (
	"cmp"
	"maps"
	"strconv"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

const (
	sourceGenerationAnnotation = record.Prefix + "source-generation"
	// definitionAnnotation names the definition that a schema was first made for, and outlives it.
	definitionAnnotation = record.Prefix + "published-resource"
)

var schemas = apisv1alpha1.SchemeGroupVersion.WithResource("apiresourceschemas")

// Schema returns the APIResourceSchema that an agent creates for a publication.
func Schema(from *plan.Publication, agent string) *apisv1alpha1.APIResourceSchema {
	spec := from.CRD.Spec
	result := &apisv1alpha1.APIResourceSchema{}
	result.SetGroupVersionKind(schemas.GroupVersion().WithKind("APIResourceSchema"))
	result.Name, result.Labels = from.Revision, map[string]string{record.AgentKey: agent}
	result.Annotations = map[string]string{
		record.AgentKey:                           agent,
		definitionAnnotation:                      from.Definition,
		sourceGenerationAnnotation:                strconv.FormatInt(from.SourceGeneration, 10),
		apiextensionsv1.KubeAPIApprovedAnnotation: from.CRD.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation],
	}
	maps.DeleteFunc(result.Annotations, func(_, value string) bool { return value == "" })

	result.Spec = apisv1alpha1.APIResourceSchemaSpec{Group: spec.Group, Names: spec.Names, Scope: spec.Scope}
	if len(spec.Versions) > 1 {
		result.Spec.Conversion = &apisv1alpha1.CustomResourceConversion{Strategy: "None"}
	}
	for _, v := range spec.Versions {
		content := ptr.Deref(v.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema
		result.Spec.Versions = append(result.Spec.Versions, apisv1alpha1.APIResourceVersion{
			Name: v.Name, Served: v.Served, Storage: v.Storage,
			Deprecated: v.Deprecated, DeprecationWarning: v.DeprecationWarning,
			Schema:                   runtime.RawExtension{Raw: object.Encode(content)},
			Subresources:             ptr.Deref(v.Subresources, apiextensionsv1.CustomResourceSubresources{}),
			AdditionalPrinterColumns: v.AdditionalPrinterColumns,
		})
	}
	return result
}

// crdOf is the reverse of [Schema].
func crdOf(stored *object.Object) (*object.CRD, error) {
	var from apisv1alpha1.APIResourceSchema
	err := stored.Into(&from)
	crd := &object.CRD{}
	crd.Spec.Group, crd.Spec.Names, crd.Spec.Scope = from.Spec.Group, from.Spec.Names, from.Spec.Scope
	for _, v := range from.Spec.Versions {
		content, contentErr := v.GetSchema()
		err = cmp.Or(err, contentErr)
		crd.Spec.Versions = append(crd.Spec.Versions, object.CRDVersion{
			Name: v.Name, Served: v.Served, Storage: v.Storage, Subresources: &v.Subresources,
			Deprecated: v.Deprecated, DeprecationWarning: v.DeprecationWarning,
			Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: content},
			AdditionalPrinterColumns: v.AdditionalPrinterColumns,
		})
	}
	restoreRules(crd, stored)
	return crd, err
}
