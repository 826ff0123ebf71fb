package plan

import (
	"fmt"
	"regexp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Publishable returns a deep copy of a kind's description, without what only the agent can use.
func Publishable(source *object.CRD) apiextensionsv1.CustomResourceDefinitionSpec {
	spec := *source.Spec.DeepCopy()
	for _, v := range spec.Versions {
		object.WalkSchema(schemaOf(v), nil, func(_ *field.Path, schema *props) {
			if schema.XListType == nil { // As for a built-in list that can have duplicates.
				schema.XListMapKeys = nil
			}
		})
	}
	return spec
}

var (
	readsStatus  = regexp.MustCompile(`\b(self|oldSelf(\.value\(\))?)\.\??status\b`)
	readsOldSelf = regexp.MustCompile(`\boldSelf\b`)
)

// trustStatus drops the rules by which the tenants' side could refuse a status that the service cluster has
// accepted. It does not see every step of a status, nor the spec that the status was written for.
func trustStatus(root *props) {
	drop := func(schema *props, pattern *regexp.Regexp) {
		schema.XValidations = slices.DeleteFunc(schema.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
			return pattern.MatchString(rule.Rule)
		})
	}
	drop(root, readsStatus)
	if status, found := root.Properties["status"]; found {
		object.WalkSchema(&status, nil, func(_ *field.Path, schema *props) { drop(schema, readsOldSelf) })
		root.Properties["status"] = status
	}
}

// numberColumns tells apart printer columns of one name, which Kubernetes allows and kcp does not.
func numberColumns(columns []apiextensionsv1.CustomResourceColumnDefinition) {
	taken := map[string]bool{}
	for i, column := range columns {
		for n := 2; taken[columns[i].Name]; n++ {
			columns[i].Name = fmt.Sprint(column.Name, " ", n)
		}
		taken[columns[i].Name] = true
	}
}

// storedLimit is the largest object that etcd takes by default.
const storedLimit = 1536 << 10

func checkPublication(publication *Publication, at *field.Path, faults checker) {
	if excess := len(publication.Revision) - validation.DNS1123SubdomainMaxLength; excess > 0 {
		faults.Add(at,
			"the plural and the group are %d characters too long for a schema's name; shorten them in spec.projection",
			excess)
	}
	if size := len(object.Encode(publication.CRD)); size > storedLimit {
		faults.Warn(at,
			"the schema takes %d KiB, and kcp's etcd by default stores %d; publish fewer versions, or hide fields",
			size>>10, storedLimit>>10)
	}
}
