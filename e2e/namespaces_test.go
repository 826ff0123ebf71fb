package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const seeds = `seed: [{apiVersion: v1, kind: ConfigMap, metadata: {name: seed}, data: {for: "{{ .ClusterName }} in {{ .Namespace }}"}}]`

// ownNamespaces gives each widget a namespace to itself.
const ownNamespaces = `naming: {namespace: "{{ .ClusterName }}-{{ .Object.metadata.name }}"}`

func (s *shop) namespaceOf(name string) testbed.Object {
	return s.Service.Object("v1", "Namespace", "", s.tenant.Cluster+"-"+name)
}

func TestNamespaceIsSeededBeforeItsFirstCopy(t *testing.T) {
	s := newShop(t, setup{grants: []string{"namespaces", "configmaps"}, spec: []string{ownNamespaces}})
	seedOf := func(name string) testbed.Object {
		return s.Service.Object("v1", "ConfigMap", s.namespaceOf(name).Name, "seed")
	}
	s.order("earlier", "{}")
	s.edit("{namespaces: {%s}}", seeds)
	seedOf("earlier").Await("data.for", s.tenant.Cluster+" in "+s.namespaceOf("earlier").Name)

	s.agent.Service.Refuse(http.StatusForbidden, "POST", "configmaps")
	source := s.Order(s.tenant, "Widget", "db", "spec: {}")
	s.definition.AwaitText("status.failures", "spec.namespaces.seed[0]")
	expectEqual(t, "the number of copies", len(s.Copies("Widget").List("")), 1)
	s.agent.Kill()
	s.agent.Service.Intercept(nil)
	s.agent.Restart()
	s.CopyOf(s.tenant, source)
	seedOf("db").Expect("metadata.name", "seed")

	s.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.namespaceOf("providers").Name)
	s.order("providers", "{}")
	testbed.Must(t, seedOf("providers").Gone())

	seedOf("db").Patch("data: {for: adjusted}")
	s.edit(`{namespaces: {seed: [{apiVersion: v1, kind: ConfigMap, metadata: {name: seed}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: second}}]}}`)
	seedOf("db").Named(s.namespaceOf("db").Name, "second").Await("metadata.name", "second")
	seedOf("db").Expect("data.for", "adjusted")

	s.definition.Patch("spec: {namespaces: {seed: [{apiVersion: v1, kind: LimitRange, metadata: {name: x}}]}}")
	s.definition.AwaitCondition("Valid", "MissingRights")
}

func TestNamespaceIsRemovedOnlyOnceItIsEmpty(t *testing.T) {
	w := newWorld(t).NewRegion() // Every API of the cluster must answer, and other tests break some.
	s := openShop(t, w, setup{grants: []string{"namespaces", "configmaps"}, spec: []string{
		ownNamespaces, "namespaces: {removeEmpty: true, " + seeds + "}", "synchronization: {enabled: true, missingCopy: Hold}",
	}})
	s.Install(testbed.Kind{Name: "Gadget"})
	gadgets := s.Define("Gadget", ownNamespaces, "synchronization: {enabled: true, deletion: Retain}")
	s.Service.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", s.namespaceOf("providers").Name)
	kept := []string{"providers", "volume", "retained", "operators", "used"}
	sources, copies := map[string]testbed.Object{}, map[string]testbed.Object{}
	for _, name := range append([]string{"empty"}, kept...) {
		sources[name], copies[name] = s.order(name, "{}")
	}
	volume := s.Service.Create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: %s},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, copies["volume"].Namespace)
	s.Service.Create("{apiVersion: %s/v1, kind: Gadget, metadata: {name: backup, namespace: %s}}", s.Group, copies["operators"].Namespace)
	newSecret(s.Service, copies["empty"].Namespace, "litter", "x")
	gadget := s.Order(s.tenant, "Gadget", "retained", "spec: {}")
	s.CopyOf(s.tenant, gadget)
	gadget.Delete()
	gadget.AwaitGone()
	gadgets.Delete()

	// Another tenant loses a copy, which the naming rules would no longer put where it was.
	unlucky := s.NewTenant()
	bereft := s.Order(unlucky, "Widget", "missing", "spec: {}")
	lost := s.CopyOf(unlucky, bereft)
	bereft.AwaitText("metadata.annotations", "placed")
	s.edit(`{naming: {namespace: "{{ .ClusterName }}-new"}}`)
	lost.Delete()
	for _, name := range []string{"empty", "providers", "volume", "retained", "operators"} {
		sources[name].Delete()
	}

	s.definition.AwaitText("status.warnings", "cannot be removed", "forbidden") // What cannot be seen may be there.
	s.namespaceOf("empty").Expect("status.phase", "Active")
	s.GrantRules(`[{apiGroups: ["*"], resources: ["*"], verbs: [list]}]`)
	s.namespaceOf("empty").Await("status.phase", "Terminating")
	for _, holds := range []string{"persistentvolumeclaims data", fmt.Sprintf("gadgets.%s backup", s.Group)} {
		s.agent.AwaitLog(holds)
	}
	s.definition.Await("status.warnings.#", "1") // It is about the missing copy.
	for _, name := range kept {
		s.namespaceOf(name).Expect("status.phase", "Active")
	}

	volume.Patch("metadata: {finalizers: null}")
	volume.Delete()
	s.namespaceOf("volume").Await("status.phase", "Terminating")

	home := s.Service.Object("v1", "Namespace", "", lost.Namespace)
	home.Expect("status.phase", "Active")
	bereft.Delete()
	home.Await("status.phase", "Terminating")
}
