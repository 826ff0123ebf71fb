package object

import (
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Resources that get special treatment.
var (
	Secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	Namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
)

// IsSecret reports whether a resource's content must be kept out of caches, records and messages.
func IsSecret(resource schema.GroupVersionResource) bool {
	return resource.GroupResource() == Secrets.GroupResource()
}

// Type is what discovery says about a resource.
type Type struct {
	schema.GroupVersionResource

	Kind       string
	Namespaced bool
	// HasStatus is set if status is a subresource.
	HasStatus bool
}

// GroupVersionKind returns the type's kind with its group and version.
func (t Type) GroupVersionKind() schema.GroupVersionKind { return t.GroupVersion().WithKind(t.Kind) }

// Side is one of the two places between which objects are copied.
type Side string

// The sides, spelled as definitions, records and metrics spell them.
const (
	TenantSide  Side = "kcp"
	ServiceSide Side = "service"
)

// Opposite returns the other side.
func (s Side) Opposite() Side {
	if s == TenantSide {
		return ServiceSide
	}
	return TenantSide
}

// Key returns the key of an object on this side, for a tenant.
func (s Side) Key(tenant, namespace, name string) Key {
	if s == ServiceSide {
		tenant = ""
	}
	return Key{Tenant: tenant, Namespace: namespace, Name: name}
}

// Resource returns a resource on this side.
func (s Side) Resource(resource schema.GroupVersionResource) Resource { return Resource{s, resource} }

// Resource is a resource on one of the two sides.
type Resource struct {
	Side Side
	schema.GroupVersionResource
}

// Short names for the parts of a CRD.
type (
	// CRD describes a kind.
	CRD = apiextensionsv1.CustomResourceDefinition
	// CRDVersion is one of its versions.
	CRDVersion = apiextensionsv1.CustomResourceDefinitionVersion
	// Schema describes one field of a version.
	Schema = apiextensionsv1.JSONSchemaProps
)

// WalkSchema lets a function edit a schema and each one within it. It gets their paths as API servers spell them.
func WalkSchema(schema *Schema, at *field.Path, visit func(at *field.Path, schema *Schema)) {
	if schema == nil {
		return
	}
	visit(at, schema)
	for name, property := range schema.Properties {
		WalkSchema(&property, at.Child("properties").Key(name), visit)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		WalkSchema(schema.Items.Schema, at.Child("items"), visit)
	}
	if schema.AdditionalProperties != nil {
		WalkSchema(schema.AdditionalProperties.Schema, at.Child("additionalProperties"), visit)
	}
}
