package record

import (
	"encoding/json"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// RequestsAnnotation holds, on a source, the requests that are on their way to its copy.
const RequestsAnnotation = Prefix + "requests"

// Requests are annotations that have been taken off a source in one write. The copy
// records their ID in the write that gives them to it, so no crash repeats or loses one.
type Requests struct {
	ID          string            `json:"id"`
	Annotations map[string]string `json:"annotations"`
}

// RequestsOn returns none if the annotation cannot be read.
func RequestsOn(source *object.Object) (requests Requests) {
	if json.Unmarshal([]byte(source.Annotation(RequestsAnnotation)), &requests) != nil {
		return Requests{}
	}
	return requests
}
