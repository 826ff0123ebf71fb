package merge

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// WithoutRefused returns a status without the fields that a server has named in refusing it, so
// that the rest can arrive. A required field that is missing takes its parent along.
func WithoutRefused(status any, refused []object.Path) any {
	status = runtime.DeepCopyJSONValue(status)
	for _, path := range refused {
		if path.Within(object.Path{"status"}) {
			markRefused(status, path[1:])
		}
	}
	return sweep(status)
}

// struck marks a value for removal. Removing it at once would shift the indexes of the other paths.
type struck struct{}

// markRefused marks the deepest part of a path that exists. It reports whether that is within the value.
func markRefused(value any, path object.Path) bool {
	if len(path) == 0 {
		return false
	}
	switch value := value.(type) {
	case struck:
		return true
	case map[string]any:
		child, found := value[path[0]]
		if found && !markRefused(child, path[1:]) {
			value[path[0]] = struck{}
		}
		return found
	case []any:
		i, err := strconv.Atoi(path[0])
		found := err == nil && i >= 0 && i < len(value)
		if found && !markRefused(value[i], path[1:]) {
			value[i] = struck{}
		}
		return found
	}
	return false
}

func sweep(value any) any {
	isStruck := func(child any) bool { return child == struck{} }
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, child any) bool { return isStruck(child) })
		for key, child := range value {
			value[key] = sweep(child)
		}
	case []any:
		value = slices.DeleteFunc(value, isStruck)
		for i, child := range value {
			value[i] = sweep(child)
		}
		return value
	}
	return value
}
