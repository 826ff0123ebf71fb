package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// ruleCostLimit is what a server allows one rule by its estimate.
const ruleCostLimit = 10_000_000

// CheckSchema returns the commonest reasons for which a server refuses the schema of a CRD.
// The library's complete check is not used, since it links all that a webhook needs.
func CheckSchema(root *object.Schema) field.ErrorList {
	shape, _, err := structure(root)
	if err != nil {
		return field.ErrorList{{Type: field.ErrorTypeInvalid, BadValue: field.OmitValueType{}, Detail: err.Error()}}
	}
	if faults := structural.ValidateStructural(nil, shape); len(faults) > 0 {
		return faults
	}
	if faults := compileRules(nil, shape, true); len(faults) > 0 {
		return faults
	}
	faults, _ := defaulting.ValidateDefaults(context.Background(), nil, shape, true, true) // It fails only by its context.
	return faults
}

func compileRules(at *field.Path, shape *structural.Structural, isRoot bool) (faults field.ErrorList) {
	if shape == nil {
		return nil
	}
	refuse := func(cause any) {
		faults = append(faults, field.Invalid(at.Child("x-kubernetes-validations"), field.OmitValueType{}, fmt.Sprint(cause)))
	}
	if len(shape.XValidations) > 0 {
		results, err := cel.Compile(shape, model.SchemaDeclType(shape, isRoot || shape.XEmbeddedResource),
			celconfig.PerCallLimit, environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()),
			cel.NewExpressionsEnvLoader())
		if err != nil {
			refuse(err)
		}
		for _, result := range results {
			switch {
			case result.Error != nil:
				refuse(result.Error)
			case result.MessageExpressionError != nil:
				refuse(result.MessageExpressionError)
			case result.Program == nil:
				refuse("a rule is empty")
			case result.MaxCost > ruleCostLimit:
				refuse("a rule could cost too much; bound what it reads with maxItems, maxLength or maxProperties")
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shape.Properties)) {
		faults = append(faults, compileRules(at.Child("properties").Key(name), new(shape.Properties[name]), false)...)
	}
	if values := shape.AdditionalProperties; values != nil {
		faults = append(faults, compileRules(at.Child("additionalProperties"), values.Structural, false)...)
	}
	return append(faults, compileRules(at.Child("items"), shape.Items, false)...)
}
