package expr

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Faults collects what is wrong with a definition, so that all of it is reported at once.
type Faults struct {
	List field.ErrorList
	// Warnings do not make the definition invalid. Each starts with its field and a colon.
	Warnings []string
}

// Warn notes a doubt about a field, unless it has been noted.
func (f *Faults) Warn(path *field.Path, format string, arguments ...any) {
	if warning := path.String() + ": " + fmt.Sprintf(format, arguments...); !slices.Contains(f.Warnings, warning) {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Check notes err, if there is one, against a field. The value is left out,
// since it can be a long template.
func (f *Faults) Check(path *field.Path, err error) {
	if err != nil {
		f.Add(path, "%v", err)
	}
}

// Add notes a fault of a field, unless it has been noted.
func (f *Faults) Add(path *field.Path, format string, arguments ...any) {
	fault := field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, arguments...))
	if !slices.ContainsFunc(f.List, func(other *field.Error) bool { return other.Error() == fault.Error() }) {
		f.List = append(f.List, fault)
	}
}
