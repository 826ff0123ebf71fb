// Package drafttest makes rules and objects from YAML, for the tests of the packages that foresee a pass.
package drafttest

import (
	"context"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/admission"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/draft"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// Fields are those of a widget's spec, unless a test has others.
const Fields = `size: {type: integer}, class: {type: string}, key: {type: string}, peer: {type: string}`

// Where the usual source and its copy are.
var (
	SourceKey = object.Key{Tenant: "a", Namespace: "shop", Name: "db"}
	CopyKey   = object.Key{Namespace: "pool", Name: "db-1"}
)

// CRD returns that of widgets whose spec has some fields.
func CRD(fields string) (crd *object.CRD) {
	utilruntime.Must(yaml.UnmarshalStrict([]byte(`spec: {group: example.com, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {`+fields+`}}}}}}]}`), &crd))
	return crd
}

// Spec returns that of a definition of widgets, with more fields.
func Spec(more string) (spec *v1alpha1.PublishedResourceSpec) {
	utilruntime.Must(yaml.UnmarshalStrict([]byte("{resource: {apiGroup: example.com, kind: Widget}, "+more+"}"), &spec))
	return spec
}

// Rules compiles a valid definition. Its references name widgets, which are among the others.
func Rules(more string, crd *object.CRD, others ...*object.Object) draft.Rules {
	def := &v1alpha1.PublishedResource{Spec: *Spec(more)}
	p, faults := plan.Compile(def, crd, nil)
	utilruntime.Must(faults.ToAggregate())
	published, err := admission.Enforce(p.AsServed(), "v1")
	utilruntime.Must(err)
	return draft.Rules{
		Plan:      p.Linked(func(string) *plan.Referent { return plan.ReferentOf(&def.Spec, crd) }),
		Keeper:    record.NewKeeper("system", "agent", "export", p.Tenant.GroupResource()),
		Published: published, Referents: referents(others),
	}
}

type referents []*object.Object

func (r referents) Standing(_ object.Type, landmark string) ([]*object.Object, error) {
	return slices.DeleteFunc(slices.Clone(r), func(o *object.Object) bool { return record.Landmark(o) != landmark }), nil
}

func (r referents) Get(_ object.Type, at record.Place) (*object.Object, error) {
	if i := slices.IndexFunc(r, func(o *object.Object) bool { return record.PlaceOf(o.Key) == at }); i >= 0 {
		return r[i], nil
	}
	return nil, nil
}

// Object returns a widget of generation 1, whose UID is its key. The fields may override both.
func Object(key object.Key, fields string) *object.Object {
	text, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	utilruntime.Must(err)
	text, err = jsonpatch.MergePatch(object.Encode(object.Named(
		map[string]any{"metadata": map[string]any{"uid": key.String(), "generation": 1}},
		schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, key)), text)
	utilruntime.Must(err)
	obj, err := object.Parse(string(text))
	utilruntime.Must(err)
	obj.Tenant = key.Tenant
	return obj
}

// CopyOf returns the copy that some rules make of a source.
func CopyOf(rules draft.Rules, source *object.Object, at object.Key) *object.Object {
	in := rules.For(source, nil, plan.TenantNames{ClusterName: source.Tenant})
	in.Key = at
	d, err := in.Draft(context.Background())
	utilruntime.Must(err)
	goal := in.Goal(decide.Create)
	d.Note(&goal.Record)
	write, err := goal.Compose(d.Payload, rules.Plan.Service.GroupVersionKind(), at)
	utilruntime.Must(err)
	text := string(object.Encode(write.Content))
	return Object(at, text[1:len(text)-1])
}
