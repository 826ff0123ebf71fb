package apiserver

import (
	"context"
	"errors"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

type props = apiextensionsv1.JSONSchemaProps

// components are the named schemas of an OpenAPI v3 document.
type components map[string]component

type component struct {
	props

	Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

func (s *Server) deriveSchema(ctx context.Context, kind schema.GroupVersionKind) (*props, error) {
	var document struct {
		Components struct{ Schemas components }
	}
	if err := s.read(ctx, s.client.Get().AbsPath("openapi/v3", groupPath(kind.GroupVersion())), &document); err != nil {
		return nil, err
	}
	for name, candidate := range document.Components.Schemas {
		if slices.Contains(candidate.Kinds, metav1.GroupVersionKind(kind)) {
			root := document.Components.Schemas.structural(candidate.props, []string{name})
			if root.Properties != nil {
				root.Properties["metadata"] = props{Type: "object"}
			}
			if status, found := root.Properties["status"]; found { // Whatever the service cluster reports must fit.
				object.WalkSchema(&status, nil, func(_ *field.Path, schema *props) { schema.XListType = nil })
				root.Properties["status"] = status
			}
			return &root, nil
		}
	}
	return nil, errors.New("the OpenAPI v3 description lacks the kind")
}

// structural inlines references, and keeps only what a CRD may say.
//
// Defaults are dropped, since the service cluster applies the real ones.
func (c components) structural(in props, enclosing []string) props {
	anything := props{Description: in.Description, XPreserveUnknownFields: new(true)}
	if name := referenceOf(in); name != "" {
		target, found := c[name]
		if !found || slices.Contains(enclosing, name) {
			return anything
		}
		if strings.HasSuffix(name, ".meta.v1.ObjectMeta") {
			return embeddedMetadata
		}
		out := c.structural(target.props, append(slices.Clip(enclosing), name))
		if in.Description != "" {
			out.Description = in.Description
		}
		return out
	}

	out := props{Type: in.Type, Format: in.Format, Description: in.Description, Enum: in.Enum, Required: in.Required}
	switch {
	case slices.ContainsFunc(in.OneOf, func(choice props) bool { return choice.Type == "number" }):
		return anything // It is a Quantity, and a CRD has no type for "a string or any number".
	case in.Format == "int-or-string", len(in.OneOf) == 2 && in.Type == "":
		either := []props{{Type: "integer"}, {Type: "string"}}
		return props{Description: in.Description, XIntOrString: true, AnyOf: either}
	case in.Type == "array" && in.Items != nil && in.Items.Schema != nil:
		out.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(c.structural(*in.Items.Schema, enclosing))}
		out.XListMapKeys = in.XListMapKeys
		c.enforceKeys(&out, referenceOf(*in.Items.Schema))
	case len(in.Properties) > 0:
		out.Properties = make(map[string]props, len(in.Properties))
		for name, property := range in.Properties {
			out.Properties[name] = c.structural(property, enclosing)
		}
	case in.AdditionalProperties != nil && in.AdditionalProperties.Schema != nil:
		values := c.structural(*in.AdditionalProperties.Schema, enclosing)
		out.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &values}
	case in.Type == "", in.Type == "array":
		return anything
	case in.Type == "object":
		out.XPreserveUnknownFields = new(true)
	}
	out.Nullable = in.Format == "date-time" // Go writes an unset time as null.
	return out
}

func referenceOf(in props) string {
	if len(in.AllOf) == 1 {
		in = in.AllOf[0]
	}
	return strings.TrimPrefix(ptr.Deref(in.Ref, ""), "#/components/schemas/")
}

// repeatable are the items of which Kubernetes takes two with one key. A CRD's list map would refuse those.
var repeatable = []string{"EnvVar", "ContainerPort", "HostAlias", "LocalObjectReference", "ObjectReference"}

// enforceKeys makes a list with keys a list map, so that tenants' server-side apply merges it by item.
// For that, each key must be required or have a default. Any other list keeps its keys only for the agent's merging.
func (c components) enforceKeys(list *props, item string) {
	declared, derived := c[item], list.Items.Schema
	optional := func(key string) bool { return !slices.Contains(derived.Required, key) }
	unusable := func(key string) bool {
		fallback := declared.Properties[key].Default // "" is only Go's zero value, which Kubernetes would refuse.
		_, known := derived.Properties[key]
		return !known || optional(key) && (fallback == nil || string(fallback.Raw) == `""`)
	}
	if len(list.XListMapKeys) == 0 || slices.ContainsFunc(list.XListMapKeys, unusable) ||
		slices.Contains(repeatable, item[strings.LastIndex(item, ".")+1:]) {
		return
	}
	list.XListType = new("map")
	for _, key := range list.XListMapKeys {
		if property := derived.Properties[key]; optional(key) {
			property.Default = declared.Properties[key].Default
			derived.Properties[key] = property
		}
	}
}

// embeddedMetadata is what matters of the metadata in, say, a pod template.
var embeddedMetadata = func() props {
	text := props{Type: "string"}
	texts := props{Type: "object"}
	texts.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &text}
	return props{Type: "object", XPreserveUnknownFields: new(true), Properties: map[string]props{
		"name": text, "namespace": text, "labels": texts, "annotations": texts,
	}}
}()
