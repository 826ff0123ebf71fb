// Package admission does to objects what an API server does by their CRD. It is pure.
package admission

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

// Schema is one version of a CRD, compiled.
type Schema struct {
	crd       *object.CRD
	shape     *structural.Structural
	validator validation.SchemaValidator
	rules     *cel.Validator
}

func served(crd *object.CRD, version string) *object.CRDVersion {
	isIt := func(v object.CRDVersion) bool { return v.Name == version && v.Served }
	if i := slices.IndexFunc(crd.Spec.Versions, isIt); i >= 0 {
		return &crd.Spec.Versions[i]
	}
	return nil
}

func structure(schema *object.Schema) (shape *structural.Structural, _ *apiextensions.JSONSchemaProps, err error) {
	internal := &apiextensions.JSONSchemaProps{}
	err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, internal, nil)
	if err == nil {
		shape, err = structural.NewStructural(internal)
	}
	return shape, internal, err
}

func compile(crd *object.CRD, schema *object.Schema) (*Schema, error) {
	shape, internal, err := structure(schema)
	s := &Schema{crd: crd, shape: shape}
	if err == nil {
		s.validator, _, err = validation.NewSchemaValidator(internal)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema of %s is not one that a server takes: %w", crd.Name, err)
	}
	s.rules = cel.NewValidator(s.shape, true, celconfig.PerCallLimit)
	return s, nil
}

// fit drops the fields that are unknown, which it returns, and adds the defaults.
func (s *Schema) fit(content map[string]any, tellDropped bool) (dropped []string) {
	if !s.crd.Spec.PreserveUnknownFields {
		options := structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: tellDropped}
		dropped = pruning.PruneWithOptions(content, s.shape, true, options)
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(content, s.shape)
	defaulting.Default(content, s.shape)
	return dropped
}

func (s *Schema) checkValues(ctx context.Context, content map[string]any) field.ErrorList {
	return slices.Concat(
		validation.ValidateCustomResource(nil, content, s.validator),
		objectmeta.Validate(ctx, nil, content, s.shape, false),
		listtype.ValidateListSetsAndMaps(nil, s.shape, content),
	)
}

// checkRules may take the types for granted.
func (s *Schema) checkRules(ctx context.Context, content map[string]any) field.ErrorList {
	faults, _ := s.rules.Validate(ctx, nil, s.shape, content, nil, celconfig.RuntimeCELCostBudget)
	return faults
}

// Create does to some content what happens when it is created in a version of a CRD: it drops the fields that are
// unknown, which it returns, adds the defaults, and validates the result.
func Create(
	ctx context.Context, content map[string]any, crd *object.CRD, version string,
) (dropped []string, faults field.ErrorList, _ error) {
	v := served(crd, version)
	if v == nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("apiVersion"), version, "this version is not served")}, nil
	}
	s, err := compile(crd, v.Schema.OpenAPIV3Schema)
	if err != nil {
		return nil, nil, err
	}
	metadata, _, dropped, err := objectmeta.GetObjectMetaWithOptions(content,
		objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("metadata"), field.OmitValueType{}, err.Error())}, nil
	}
	dropped = append(dropped, s.fit(content, true)...)
	if v.Subresources != nil && v.Subresources.Status != nil {
		delete(content, "status")
	}

	namespaced := crd.Spec.Scope == apiextensionsv1.NamespaceScoped
	faults = append(
		metavalidation.ValidateObjectMeta(metadata, namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		s.checkValues(ctx, content)...)
	if len(faults) == 0 {
		faults = s.checkRules(ctx, content)
	}
	return dropped, faults, nil
}
