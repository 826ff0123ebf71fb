package record

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// SizeLimit bounds a record, in bytes. It is half of what Kubernetes allows for all annotations.
	SizeLimit = 128 << 10
	// unpackedLimit bounds what a record lists before it is packed, and so what a forged one can unpack to.
	unpackedLimit = 1 << 20
)

// The refusals of an object whose record does not fit.
const (
	ErrTooLarge = failure.Limit(
		"the object is too large: it has more fields than a record of them can list; keep to about 3,000")
	ErrNoRoom = failure.Limit("the object is too large: its annotations leave no room, " +
		"within 256 KiB, for a record of its fields; shorten them")
)

// Room returns how large a record may be beside an object's other annotations.
func Room(annotations map[string]string) int {
	room := validation.TotalAnnotationSizeLimitB - len(Annotation)
	for key, value := range annotations {
		if key != Annotation {
			room -= len(key) + len(value)
		}
	}
	return min(room, SizeLimit)
}

// pack compresses what was sent. That is mostly paths, and they mostly repeat each other.
func pack(sent Sent) ([]byte, error) {
	plain := object.Encode(sent)
	if len(plain) > unpackedLimit {
		return nil, ErrTooLarge
	}
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.DefaultCompression) // The level is valid, and a buffer takes anything.
	_, _ = writer.Write(plain)
	err := writer.Close()
	return packed.Bytes(), err
}

func unpack(packed []byte, into *Sent) error {
	return json.NewDecoder(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), unpackedLimit)).Decode(into)
}
