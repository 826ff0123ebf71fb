package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apisv1alpha1 "github.com/kcp-dev/sdk/apis/apis/v1alpha1"
	corev1alpha1 "github.com/kcp-dev/sdk/apis/core/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/link"
)

const sourceGenerationAnnotation = link.Prefix + "source-generation"

// DefinitionAnnotation names the definition that a schema was first made for, which outlives that definition.
const DefinitionAnnotation = link.Prefix + "published-resource"

// SchemaFor turns a projected CRD into an APIResourceSchema. Its name is the
// one api-syncagent gives, so that a takeover publishes nothing new.
func SchemaFor(crd *apiextensionsv1.CustomResourceDefinition, sourceGeneration int64) (*apisv1alpha1.APIResourceSchema, error) {
	spec := crd.Spec
	spec.Conversion = nil
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, fmt.Errorf("encode the CRD: %w", err)
	}
	result := &apisv1alpha1.APIResourceSchema{
		TypeMeta: metav1.TypeMeta{APIVersion: apisv1alpha1.SchemeGroupVersion.String(), Kind: "APIResourceSchema"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        fmt.Sprintf("v%.8s.%s.%s", expr.SHA1(string(encoded)+"\n"), spec.Names.Plural, spec.Group),
			Annotations: map[string]string{sourceGenerationAnnotation: strconv.FormatInt(sourceGeneration, 10)},
		},
		Spec: apisv1alpha1.APIResourceSchemaSpec{Group: spec.Group, Names: spec.Names, Scope: spec.Scope},
	}
	if approval := crd.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]; approval != "" {
		result.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation] = approval
	}
	if len(spec.Versions) > 1 {
		result.Spec.Conversion = &apisv1alpha1.CustomResourceConversion{Strategy: "None"}
	}
	for _, v := range spec.Versions {
		published := apisv1alpha1.APIResourceVersion{
			Name: v.Name, Served: v.Served, Storage: v.Storage,
			Deprecated: v.Deprecated, DeprecationWarning: v.DeprecationWarning,
			Subresources:             ptr.Deref(v.Subresources, apiextensionsv1.CustomResourceSubresources{}),
			AdditionalPrinterColumns: v.AdditionalPrinterColumns,
		}
		if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			return nil, fmt.Errorf("version %s has no schema", v.Name)
		}
		if err := published.SetSchema(v.Schema.OpenAPIV3Schema); err != nil {
			return nil, fmt.Errorf("encode the schema of %s: %w", v.Name, err)
		}
		result.Spec.Versions = append(result.Spec.Versions, published)
	}
	return result, nil
}

// Signed returns a schema with an agent's marks.
func Signed(unsigned *apisv1alpha1.APIResourceSchema, agent string) *apisv1alpha1.APIResourceSchema {
	signed := *unsigned
	signed.Labels, signed.Annotations = map[string]string{link.AgentKey: agent}, maps.Clone(unsigned.Annotations)
	signed.Annotations[link.AgentKey] = agent
	return &signed
}

// Claim is a resource in tenants' workspaces that the export must ask for.
type Claim struct {
	schema.GroupResource

	IdentityHash string
}

// Claims returns what the plan needs, including resources that the export may itself provide.
func (p *Plan) Claims() []Claim {
	claims := []Claim{{GroupResource: schema.GroupResource{Resource: "events"}}}
	add := func(claim Claim) {
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	if p.NamespaceFilter != nil || len(p.Related) > 0 {
		add(Claim{GroupResource: kube.Namespaces.GroupResource()})
	}
	if p.WorkspacePaths {
		add(Claim{GroupResource: corev1alpha1.Resource("logicalclusters")})
	}
	for _, entry := range p.Related {
		add(Claim{entry.On(v1alpha1.SideKCP).GroupResource(), entry.identityHash})
	}
	return claims
}
