package legacy_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/legacy"
)

func TestGoldenValues(t *testing.T) {
	source := kube.Key{Cluster: "1a2b3c4d5e6f7g8h", Namespace: "default", Name: "my-db"}
	name := legacy.SecretName(schema.GroupVersionKind{Group: "db.example.com", Version: "v1", Kind: "Database"}, source)
	if key := legacy.EntryKey(source); name != "obj-state-1a2b3c4d5e6f7g8h-df67bcabc08b46c7199d" || key != "ea6fdaa350c6276851edcb91afa864c2151734a8" {
		t.Errorf("the Secret is %s, with the key %s", name, key)
	}
}
