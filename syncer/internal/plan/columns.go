package plan

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

var columnTypes = []string{"string", "integer", "number", "boolean", "date"}

func checkColumns(columns []apiextensionsv1.CustomResourceColumnDefinition, at *field.Path, faults *expr.Faults) {
	for i, column := range columns {
		if column.Name == "" {
			faults.Add(at.Index(i).Child("name"), "a column needs a name")
		}
		if !slices.Contains(columnTypes, column.Type) {
			faults.Add(at.Index(i).Child("type"), "%q is not one of %q", column.Type, columnTypes)
		}
		if len(column.JSONPath) < 2 || column.JSONPath[0] != '.' {
			faults.Add(at.Index(i).Child("jsonPath"), "it starts with a dot, as in .spec.size")
		}
	}
}

func warnOfEmptyColumns(v object.CRDVersion, at *field.Path, faults *expr.Faults) {
	for i, column := range v.AdditionalPrinterColumns {
		if found, _ := lookUp(schemaOf(v), object.ParseJSONPath(column.JSONPath)); found == nil {
			faults.Warn(at.Index(i).Child("jsonPath"), "tenants have no such field, so the column stays empty")
		}
	}
}
