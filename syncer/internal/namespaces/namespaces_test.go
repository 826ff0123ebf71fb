package namespaces

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestWhatKeepsANamespace(t *testing.T) {
	const seed, copied = `"labels":{"syncagent.kcp.io/created-by":"a"}`, `"annotations":{"syncagent.kcp.io/record":"{}"}`
	const plain, inherited = `"labels":{}`, `"labels":{"syncagent.kcp.io/remote-object-cluster":"t"}`
	for _, test := range []struct {
		resource, metadata string
		want               bool
	}{
		{"persistentvolumeclaims", seed, true}, {"pods", plain, true}, {"secrets", copied, true},
		{"deployments.apps", inherited, true}, {"backups.example.com", plain, true},
		{"secrets", plain, false}, {"policies.example.com", seed, false}, {"networkpolicies.networking.k8s.io", seed, false},
	} {
		obj, err := object.Parse(`{"metadata":{"name":"x",` + test.metadata + `}}`)
		if err != nil || keeps(schema.ParseGroupResource(test.resource), obj) != test.want {
			t.Errorf("%+v: got the opposite, or %v", test, err)
		}
	}
}

func TestGateKeepsRemovalAndCreationApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			gate    Gate
			vacated string
			source  object.Key
		)
		child := gate.Enter(Child{Vacated: func(namespace string) { vacated = namespace }})
		removes := func(meanwhile func()) (removed bool) {
			gate.removeIf("n", func() bool { meanwhile(); return true }, func() { removed = true })
			return removed
		}
		want := func(namespace string) func() { return func() { _ = child.Want(source, namespace) } }

		want("n")()
		if removes(func() {}) {
			t.Error("a namespace that is wanted was removed")
		}
		want("")()
		if vacated != "n" {
			t.Error("nobody was told that it is no longer wanted")
		}
		if removes(func() { want("n")(); want("")() }) {
			t.Error("a namespace was removed although a copy may have arrived during the look")
		}
		want("n")()
		child.Leave()
		if !removes(func() {}) {
			t.Error("a child that has left keeps a namespace")
		}
		if child.Want(source, "n") == nil {
			t.Error("a copy may go into a namespace that is being deleted")
		}
		time.Sleep(admissionLag + time.Second)
		if err := child.Want(source, "n"); err != nil {
			t.Errorf("the namespace cannot be made again: %v", err)
		}
	})
}
