package manifest

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Admit does to some content what an API server does when it is created in a version of a CRD: it drops the fields
// that are unknown, which it returns, adds the defaults, and validates the result.
func Admit(
	ctx context.Context, content map[string]any, crd *object.CRD, version string,
) (dropped []string, faults field.ErrorList, _ error) {
	i := slices.IndexFunc(crd.Spec.Versions, func(v object.CRDVersion) bool { return v.Name == version && v.Served })
	if i < 0 {
		return nil, field.ErrorList{field.Invalid(field.NewPath("apiVersion"), version, "this version is not served")}, nil
	}
	served := crd.Spec.Versions[i]
	shape, validator, err := compileSchema(served.Schema.OpenAPIV3Schema)
	if err != nil {
		return nil, nil, fmt.Errorf("the schema of %s is not one that a server takes: %w", crd.Name, err)
	}

	metadata, _, dropped, err := objectmeta.GetObjectMetaWithOptions(content,
		objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("metadata"), field.OmitValueType{}, err.Error())}, nil
	}
	if !crd.Spec.PreserveUnknownFields {
		options := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		dropped = append(dropped, pruning.PruneWithOptions(content, shape, true, options)...)
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(content, shape)
	defaulting.Default(content, shape)
	if served.Subresources != nil && served.Subresources.Status != nil {
		delete(content, "status")
	}

	namespaced := crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	faults = slices.Concat(
		metavalidation.ValidateObjectMeta(metadata, namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		validation.ValidateCustomResource(nil, content, validator),
		objectmeta.Validate(ctx, nil, content, shape, false),
		listtype.ValidateListSetsAndMaps(nil, shape, content),
	)
	if len(faults) == 0 { // Rules may take the types for granted.
		rules := cel.NewValidator(shape, true, celconfig.PerCallLimit)
		faults, _ = rules.Validate(ctx, nil, shape, content, nil, celconfig.RuntimeCELCostBudget)
	}
	return dropped, faults, nil
}

func compileSchema(schema *props) (*structural.Structural, validation.SchemaValidator, error) {
	var internal apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &internal, nil)
	if err != nil {
		return nil, nil, err
	}
	shape, err := structural.NewStructural(&internal)
	if err != nil {
		return nil, nil, err
	}
	validator, _, err := validation.NewSchemaValidator(&internal)
	return shape, validator, err
}
