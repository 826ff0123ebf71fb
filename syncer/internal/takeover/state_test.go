package takeover_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/takeover"
)

func TestGoldenValues(t *testing.T) {
	source := object.Key{Tenant: "1a2b3c4d5e6f7g8h", Namespace: "default", Name: "my-db"}
	name := takeover.SecretName(schema.GroupVersionKind{Group: "db.example.com", Version: "v1", Kind: "Database"}, source)
	key := takeover.EntryKey(source)
	if name != "obj-state-1a2b3c4d5e6f7g8h-df67bcabc08b46c7199d" || key != "ea6fdaa350c6276851edcb91afa864c2151734a8" {
		t.Errorf("the Secret is %s, with the key %s", name, key)
	}
}
