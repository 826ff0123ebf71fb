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
	default:
		next = SendRequests
	}
	if f.took(next) {
		return ""
	}
	return next
}

func (f *Facts) only(annotations map[string]string) map[string]string {
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !slices.Contains(f.Requests, key) })
	return annotations
}

// asked leaves a request on the source while the operator has yet to consume an equal one, in which it would be lost.
func (f *Facts) asked() record.Requests {
	asked := f.only(f.Source.Annotations())
	for key, present := range f.Copy.Annotations() {
		if asked[key] == present {
			delete(asked, key)
		}
	}
	return record.Requests{ID: object.Digest([]any{f.Source.UID, f.Source.Version, f.Now.UnixNano()}), Annotations: asked}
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
