package merge

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// itemNames are the fields by which real operators tell the items of a list in a status apart.
var itemNames = []string{"type", "name", "namespace", "id", "parentRef", "ancestorRef", "controllerName"}

// TranslateStatus returns a status whose observed generations, at any depth,
// count the tenant's generations instead of the copy's.
//
// Where the operator has seen the tenant's latest content, that is generation.
// Elsewhere the field keeps what the tenant was last told, which is still true.
func TranslateStatus(status, previous any, generation int64, seenLatest func(observed int64) bool) any {
	translated := runtime.DeepCopyJSONValue(status)
	translation{generation, seenLatest}.visit(translated, previous)
	return translated
}

type translation struct {
	generation int64
	seenLatest func(observed int64) bool
}

func (t translation) visit(value, previous any) {
	switch value := value.(type) {
	case []any:
		earlier, _ := previous.([]any)
		namesakes := map[string][]any{}
		for _, item := range earlier {
			name := nameOf(item)
			namesakes[name] = append(namesakes[name], item)
		}
		for _, item := range value {
			var namesake any
			if name := nameOf(item); len(namesakes[name]) > 0 {
				namesake, namesakes[name] = namesakes[name][0], namesakes[name][1:]
			}
			t.visit(item, namesake)
		}
	case map[string]any:
		if value["kind"] != nil && value["metadata"] != nil {
			return // It is another object, with generations of its own.
		}
		before, _ := previous.(map[string]any)
		for key, child := range value {
			if observed := generationIn(child); observed > 0 && isObservedGeneration(key) {
				value[key] = inFormOf(child, t.translate(observed, before[key]))
			} else {
				t.visit(child, before[key])
			}
		}
	}
}

func (t translation) translate(observed int64, previous any) int64 {
	switch told := generationIn(previous); {
	case t.seenLatest(observed):
		return t.generation
	case told >= 0 && told <= t.generation:
		return told
	default:
		return t.generation - 1
	}
}

func isObservedGeneration(key string) bool {
	key = strings.ToLower(strings.ReplaceAll(key, "_", ""))
	return strings.TrimPrefix(key, "last") == "observedgeneration"
}

// generationIn returns -1 unless a value is a whole number, or a string with one.
func generationIn(value any) int64 {
	switch value := value.(type) {
	case int64:
		return value
	case string:
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			return number
		}
	}
	return -1
}

func inFormOf(original any, generation int64) any {
	if _, isText := original.(string); isText {
		return strconv.FormatInt(generation, 10)
	}
	return generation
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	var name []any
	for _, key := range itemNames {
		if value, found := fields[key]; found {
			name = append(name, key, value)
		}
	}
	return string(object.Encode(name))
}
