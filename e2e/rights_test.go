package e2e_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestRightsInTheNamespacesOfCopiesAreEnough(t *testing.T) {
	w := newWorld(t)
	w.Service.InstallCRD(w.CRD(testbed.Kind{Name: "Widget"}))
	w.GrantRules(`[{apiGroups: [` + w.Group + `], resources: [widgets], verbs: [list, watch]}, {apiGroups: [""], resources: [secrets], verbs: [list, watch]}]`)
	grantIn := func(namespace string) {
		w.Service.Create(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: copies, namespace: %[1]s},
  rules: [{apiGroups: [%[2]s, ""], resources: [widgets, secrets], verbs: [get, create, patch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: copies, namespace: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: copies}, subjects: [{kind: ServiceAccount, namespace: %[3]s, name: syncvisor}]}`,
			namespace, w.Group, w.Name)
	}
	fixed := w.Name + "-copies"
	s := &shop{World: w, t: t, definition: w.Define("Widget", "naming: {namespace: "+fixed+"}", tenantSecret), agent: w.Agent()}
	s.definition.AwaitCondition("Ready", "MissingRights")
	s.definition.AwaitText(message("Valid"), "may not get, create, patch, delete", "in the namespace "+fixed)

	grantIn(fixed)
	s.definition.AwaitReady()
	s.tenant = w.NewTenant()
	newSecret(s.tenant.Client, "default", "login", "x")
	source, _ := s.order("db", "{secret: login}")
	awaitPassword(w.Service.Secret(fixed, "login"), "x")
	source.Delete()
	source.AwaitGone()
	w.Service.Secret(fixed, "login").AwaitGone()

	s.edit(`{naming: {namespace: "t-{{ .ClusterName }}"}}`)
	s.definition.AwaitText("status.warnings", "unless a Role grants that")
	source = s.Order(s.tenant, "Widget", "later", "spec: {}")
	source.AwaitEvent("a missing right")
	grantIn("t-" + s.tenant.Cluster)
	s.CopyOf(s.tenant, source)
	s.barrier()
}
