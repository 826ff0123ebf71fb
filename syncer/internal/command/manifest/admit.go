package manifest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/apis"

	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

type props = apiextensionsv1.JSONSchemaProps

var definitionSchema = sync.OnceValue(func() *props {
	var crd object.CRD
	utilruntime.Must(yaml.Unmarshal([]byte(apis.PublishedResourceCRD), &crd)) // It is generated, and built in.
	return crd.Spec.Versions[0].Schema.OpenAPIV3Schema
})

// AdmitDefinition returns what an API server would refuse in a PublishedResource
// under strict field validation. It removes the values that could not be decoded.
//
// Unlike [admission.Create] it covers only the keywords that this CRD uses, and for those says how to mend a fault.
func (d Document) AdmitDefinition() field.ErrorList {
	faults := &expr.Faults{}
	delete(d.Object, "status")
	admit(d.Object, definitionSchema(), nil, faults)
	if problems := validation.IsDNS1123Subdomain(d.GetName()); len(problems) > 0 && d.GetGenerateName() == "" {
		faults.Add(field.NewPath("metadata", "name"),
			"a definition needs a name of lower-case letters, digits, hyphens and dots")
	}
	return faults.List
}

// AdmitTenantCluster returns what an API server would refuse in a TenantCluster under strict field validation.
func AdmitTenantCluster(ctx context.Context, content map[string]any) field.ErrorList {
	var crd object.CRD
	utilruntime.Must(yaml.Unmarshal([]byte(apis.TenantClusterCRD), &crd))
	if metadata := (object.Path{"metadata"}).MakeMap(content); metadata["namespace"] == nil {
		metadata["namespace"] = metav1.NamespaceDefault
	}
	_, version, _ := strings.Cut(fmt.Sprint(content["apiVersion"]), "/")
	dropped, faults, err := admission.Create(ctx, content, &crd, version)
	utilruntime.Must(err)
	for _, path := range dropped {
		faults = append(faults, &field.Error{Type: field.ErrorTypeForbidden, Field: path, Detail: "there is no such field"})
	}
	return faults
}

func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64:
		return "integer"
	case nil:
		return "null"
	default:
		return "number"
	}
}

// admit reports whether a value has the schema's type.
func admit(value any, schema *props, at *field.Path, faults *expr.Faults) bool {
	switch {
	case schema.Type == "" && schema.XPreserveUnknownFields != nil:
		return true
	case schema.XIntOrString:
		schema = &props{Type: "string"}
		if number, whole := value.(int64); whole && int64(int32(number)) == number { //nolint:gosec // That is the test.
			return true
		}
	}
	if typeOf(value) != schema.Type {
		hint := ""
		if schema.Type == "string" {
			hint = "; put it in quotes"
		}
		faults.Add(at, "it must be of type %s, not %s%s", schema.Type, typeOf(value), hint)
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		admitObject(value, schema, at, faults)
	case []any:
		for i, item := range value {
			if !admit(item, schema.Items.Schema, at.Index(i), faults) {
				value[i] = nil
			}
		}
	default:
		var allowed []string
		for _, choice := range schema.Enum {
			allowed = append(allowed, string(choice.Raw))
		}
		if encoded := object.Encode(value); len(allowed) > 0 && !slices.Contains(allowed, string(encoded)) {
			faults.Add(at, "%s is not one of %s", encoded, strings.Join(allowed, ", "))
		}
	}
	return true
}

func admitObject(fields map[string]any, schema *props, at *field.Path, faults *expr.Faults) {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil }) // As the API server does.
	for _, name := range schema.Required {
		if _, present := fields[name]; !present {
			faults.Add(at.Child(name), "it is required")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, known := schema.Properties[name]
		switch {
		case known && !admit(fields[name], &property, at.Child(name), faults):
			delete(fields, name)
		case known, at.String() == "metadata":
		case schema.AdditionalProperties == nil:
			names := slices.Sorted(maps.Keys(schema.Properties))
			faults.Add(at.Child(name), "there is no such field; there are %s", strings.Join(names, ", "))
		case !admit(fields[name], schema.AdditionalProperties.Schema, at.Key(name), faults):
			delete(fields, name)
		}
	}
	for _, rule := range schema.XValidations {
		// A rule fails to run only for lack of a required field, which has been reported.
		if holds, err := expr.Holds(rule.Rule, fields); err == nil && !holds {
			faults.Add(at, "%s", rule.Message)
		}
	}
}
