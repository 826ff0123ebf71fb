package merge

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const observedGeneration = "observedGeneration"

// TranslateStatus returns a status whose observedGeneration fields, at the top and in
// its conditions, count the tenant's generations instead of the copy's.
//
// Where the operator has seen the tenant's latest content, that is generation.
// Elsewhere the field keeps what the tenant was last told, which is still true.
func TranslateStatus(status, previous any, generation int64, seenLatest func(observed int64) bool) any {
	translated, isMap := runtime.DeepCopyJSONValue(status).(map[string]any)
	if !isMap {
		return status
	}
	rewrite := func(fields, before map[string]any) {
		observed, present := fields[observedGeneration].(int64)
		told, wasTold := before[observedGeneration].(int64)
		switch {
		case !present:
		case seenLatest(observed):
			fields[observedGeneration] = generation
		case wasTold && told <= generation:
			fields[observedGeneration] = told
		default:
			fields[observedGeneration] = generation - 1
		}
	}
	before, _ := previous.(map[string]any)
	rewrite(translated, before)
	for _, condition := range conditionsOf(translated) {
		var namesake map[string]any
		for _, earlier := range conditionsOf(before) {
			if object.Equal(earlier["type"], condition["type"]) {
				namesake = earlier
			}
		}
		rewrite(condition, namesake)
	}
	return translated
}

func conditionsOf(status map[string]any) []map[string]any {
	var conditions []map[string]any
	list, _ := status["conditions"].([]any)
	for _, item := range list {
		if condition, isMap := item.(map[string]any); isMap {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}
