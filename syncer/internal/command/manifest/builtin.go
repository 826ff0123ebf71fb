package manifest

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	builtin "k8s.io/client-go/kubernetes/scheme"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// CheckBuiltIn refuses the unknown fields and wrong types in an object of a built-in kind. It takes any other kind.
func CheckBuiltIn(content map[string]any) error {
	decoder := serializer.NewCodecFactory(builtin.Scheme, serializer.EnableStrict).UniversalDeserializer()
	if _, _, err := decoder.Decode(object.Encode(content), nil, nil); !runtime.IsNotRegisteredError(err) {
		return err
	}
	return nil
}
