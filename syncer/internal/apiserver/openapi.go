package apiserver

import (
	"context"
	"errors"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
			return &root, nil
		}
	}
	return nil, errors.New("the OpenAPI v3 description lacks the kind")
}

// structural inlines references, and keeps only what a CRD may say.
//
// Defaults are dropped, since the service cluster applies the real ones. So are
// list types: built-in kinds allow duplicates that a CRD's list map would refuse.
// A list's keys stay for merging, and are not published.
func (c components) structural(in props, enclosing []string) props {
	anything := props{Description: in.Description, XPreserveUnknownFields: new(true)}
	reference := in.Ref
	if len(in.AllOf) == 1 {
		reference = in.AllOf[0].Ref
	}
	if reference != nil {
		name := strings.TrimPrefix(*reference, "#/components/schemas/")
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
	case in.Format == "int-or-string", len(in.OneOf) == 2 && in.Type == "": // IntOrString and Quantity
		either := []props{{Type: "integer"}, {Type: "string"}}
		return props{Description: in.Description, XIntOrString: true, AnyOf: either}
	case in.Type == "array" && in.Items != nil && in.Items.Schema != nil:
		out.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(c.structural(*in.Items.Schema, enclosing))}
		out.XListMapKeys = in.XListMapKeys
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

// embeddedMetadata is what matters of the metadata in, say, a pod template.
var embeddedMetadata = func() props {
	text := props{Type: "string"}
	texts := props{Type: "object"}
	texts.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &text}
	return props{Type: "object", XPreserveUnknownFields: new(true), Properties: map[string]props{
		"name": text, "namespace": text, "labels": texts, "annotations": texts,
	}}
}()
