package decide

import (
	"maps"
	"slices"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// nextForRequests returns the next step in moving the source's requests to its copy, or "".
func (f *Facts) nextForRequests() Action {
	if len(f.Requests) == 0 {
		return ""
	}
	var next Action
	switch taken := f.TakenRequests(); {
	case taken.ID == "" && len(f.asked().Annotations) > 0:
		next = TakeRequests
	case taken.ID == "":
	case taken.ID == f.Record.Requests:
		next = ClearRequests
	case !f.stillHas(taken):
		next = SendRequests
	}
	if f.took(next) {
		return ""
	}
	return next
}

// stillHas reports whether the operator has yet to consume an equal request, in which a second would be lost.
func (f *Facts) stillHas(requests record.Requests) bool {
	for key, present := range f.Copy.Annotations() {
		if value, asked := requests.Annotations[key]; asked && value == present {
			return true
		}
	}
	return false
}

func (f *Facts) only(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !slices.Contains(f.Requests, key) })
	return annotations
}

func (f *Facts) asked() record.Requests {
	id := object.Digest([]any{f.Source.UID, f.Source.Version, f.Now.UnixNano()})
	return record.Requests{ID: id, Annotations: f.only(f.Source.Annotations())}
}

// TakenRequests returns those that are on their way. A tenant can write that annotation too, so its keys are checked.
func (f *Facts) TakenRequests() record.Requests {
	requests := record.RequestsOn(f.Source)
	requests.Annotations = f.only(requests.Annotations)
	return requests
}

// RequestsChange returns the write to the source of the step [TakeRequests] or [ClearRequests].
func (f *Facts) RequestsChange(action Action) object.Change {
	return f.Source.EditMetadata(func(content map[string]any) {
		annotations := object.Annotations.MakeMap(content)
		delete(annotations, record.RequestsAnnotation)
		if asked := f.asked(); action == TakeRequests {
			annotations[record.RequestsAnnotation] = string(object.Encode(asked))
			for key := range asked.Annotations {
				delete(annotations, key)
			}
		}
	}).Narrowly()
}
