package plan

import (
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// excuse stops requiring of tenants the fields that the mutations always write. It returns their names, at any depth.
// The spec itself stays required, since without one no default within it applies.
func excuse(schema *props, path object.Path, filled []object.Path) (excused []string) {
	if !slices.ContainsFunc(filled, func(field object.Path) bool { return field.Within(path) }) {
		return nil
	}
	keys, holder := schema.XListMapKeys, itemsOf(schema)
	for name, property := range holder.Properties {
		where := path.Child(name)
		if len(path) > 0 && slices.Contains(holder.Required, name) && !slices.Contains(keys, name) &&
			property.Default == nil && fills(filled, where, &property) && (itemOf(&property) == nil || isAmong(filled, where)) {
			holder.Required = slices.DeleteFunc(holder.Required, func(other string) bool { return other == name })
			excused = append(excused, name)
		}
		excused = append(excused, excuse(&property, where, filled)...)
		holder.Properties[name] = property
	}
	takesForGranted := func(rule apiextensionsv1.ValidationRule) bool {
		words := identifier.FindAllString(rule.Rule+" "+rule.MessageExpression, -1)
		return slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains(excused, strings.Trim(celEscapes.Replace(word), "_"))
		})
	}
	holder.XValidations = slices.DeleteFunc(holder.XValidations, takesForGranted)
	schema.XValidations = slices.DeleteFunc(schema.XValidations, takesForGranted)
	return excused
}

var (
	identifier = regexp.MustCompile(`\w+`)
	celEscapes = strings.NewReplacer("__dash__", "-", "__dot__", ".", "__slash__", "/", "__underscores__", "__")
)

func isAmong(paths []object.Path, path object.Path) bool {
	return slices.ContainsFunc(paths, path.Within)
}

// fills reports whether mutations write a field whole, or write into it all that it requires.
func fills(written []object.Path, path object.Path, schema *props) bool {
	if isAmong(written, path) {
		return true
	}
	return slices.ContainsFunc(written, func(field object.Path) bool { return field.Within(path) }) &&
		!slices.ContainsFunc(schema.Required, func(name string) bool {
			property := schema.Properties[name]
			return property.Default == nil && !fills(written, path.Child(name), &property)
		})
}
