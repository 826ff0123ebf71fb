package e2e_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// outlet is a shop without kcp, whose tenant is a plain cluster that has granted only its home namespace.
type outlet struct {
	*shop
	cluster *testbed.TenantCluster
}

func newOutlet(t *testing.T, setup setup) *outlet {
	t.Helper()
	t.Parallel()
	o := &outlet{shop: stock(t, bed.NewPlainWorld(t), setup)}
	o.use(o.Join(bed.Cluster(0)))
	return o
}

// forEachTenancy runs a test on a workspace and on a plain cluster.
func forEachTenancy(t *testing.T, setup setup, test func(t *testing.T, s *shop)) {
	t.Parallel()
	t.Run("workspace", func(t *testing.T) { test(t, newShop(t, setup)) })
	t.Run("cluster", func(t *testing.T) { test(t, newOutlet(t, setup).shop) })
}

func (o *outlet) use(c *testbed.TenantCluster) {
	o.cluster, o.tenant, o.invitation = c, c.Tenant, func() string { return c.Invitation() }
}

// tenantCRD returns the widgets' CRD in the tenant's cluster.
func (o *outlet) tenantCRD() testbed.Object {
	return o.cluster.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", o.crd.Name)
}

// account returns the agent's ServiceAccount in the tenant's cluster.
func (o *outlet) account() testbed.Object {
	accounts := o.cluster.Object("v1", "ServiceAccount", "syncvisor-tenant", "")
	return accounts.Named(accounts.Namespace, accounts.List("syncagent.kcp.io/tenant-cluster=" + o.cluster.Name)[0].Get("metadata.name").Str)
}

// tenantRole returns the agent's ClusterRole in the tenant's cluster.
func (o *outlet) tenantRole() testbed.Object {
	return o.cluster.Object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "syncvisor-tenant:"+o.account().Name)
}

// enrol writes a TenantCluster by hand.
func (o *outlet) enrol(name, secret, id string) testbed.Object {
	return o.Service.Create("{apiVersion: syncagent.kcp.io/v1alpha1, kind: TenantCluster, metadata: {name: %s, namespace: %s}, spec: {kubeconfigSecretRef: {name: %s}, clusterID: %q, namespaces: [%s]}}",
		name, o.Name, secret, id, o.cluster.Home)
}

const tenantBothWays = `related: [{identifier: key, origin: tenant, kind: Secret, object: {reference: {path: spec.key}}},
	{identifier: login, origin: service, kind: Secret, cleanup: true, object: {reference: {path: spec.login}}}]`

func TestClusterIsServedWithRolesAlone(t *testing.T) {
	o := newOutlet(t, setup{grants: secrets, flags: []string{"--object-events=all"}, spec: []string{
		tenantBothWays, `naming: {name: "{{ .ClusterName }}-{{ .Object.metadata.name }}"}`,
	}})
	c := o.cluster
	key := newSecret(c.Client, c.Home, "key", "the tenant's")
	source := c.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s, annotations: {kcp.io/cluster: other}}, spec: {key: key, login: login}}", o.Group, c.Home)
	copied := o.CopyOf(c.Tenant, source)
	expectEqual(t, "the copy's place", copied.Namespace+"/"+copied.Name, c.Cluster+"/"+c.Cluster+"-db")
	awaitPassword(o.Service.Secret(c.Cluster, "key"), "the tenant's")
	newSecret(o.Service, c.Cluster, "login", "the provider's")
	awaitPassword(c.Secret(c.Home, "login"), "the provider's")
	copied.SetStatus("{phase: Ready}")
	source.Await("status.phase", "Ready")
	source.AwaitEvent("Normal")
	c.Registration.Await("status.[definitions,objects.synced,objects.failing]", "[1,1,0]")
	o.definition.Await("status.objects.synced", "1")
	o.agent.AwaitMetric(1, "syncvisor_tenant_clusters", `"ready"`)
	expectMatch(t, o.cli("", "status"), o.Name+"/"+c.Name+` +True +1 +0 +0 +Ready`)

	elsewhere := c.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: default}}", o.Group)
	o.whileDown(c.Proxy.Forget)
	o.agent.AwaitSynced(1)
	expectNone(t, "a restart", c.Proxy.Requests("WRITE", "/db"))
	expectNone(t, "another namespace", c.Proxy.Requests("", "/namespaces/default"))
	elsewhere.Expect("metadata.finalizers", "")
	account := testbed.NewClient(t, c.Proxy.Config)
	for _, namespace := range []string{"", "default", "kube-system", "syncvisor-tenant"} {
		_, err := account.Secret(namespace, "").TryList("")
		expectMatch(t, fmt.Sprint(err), "forbidden")
	}

	source.Delete()
	source.AwaitGone()
	for _, left := range []testbed.Object{copied, c.Secret(c.Home, "login"), o.Service.Secret(c.Cluster, "key")} {
		left.AwaitGone()
	}
	key.Await("metadata.finalizers", "")
}

func TestClusterBesideAWorkspace(t *testing.T) {
	w := newWorld(t)
	w.ServeClusters()
	s := openShop(t, w, setup{grants: secrets, spec: []string{tenantBothWays, plainNames}})
	c := w.NewCluster(bed.Cluster(0))
	c.Apply(c.Invitation())
	c.Register()
	c.Registration.AwaitReady()
	var copies []testbed.Object
	for tenant, home := range map[*testbed.Tenant]string{s.tenant: "default", c.Tenant: c.Home} {
		copies = append(copies, s.CopyOf(tenant, s.Order(tenant, "Widget", "db", "spec: {login: login}")))
		newSecret(s.Service, tenant.Cluster, "login", tenant.Name)
		awaitPassword(tenant.Secret(home, "login"), tenant.Name)
	}
	s.definition.Await("status.objects.synced", "2")
	c.Registration.Await("status.objects.synced", "1")

	output, _ := s.try("", "release", "--tenant", c.Name)
	expectMatch(t, output, c.Cluster+" has not left")

	s.agent.KCP.Refuse(http.StatusServiceUnavailable, "")
	s.CopyOf(c.Tenant, s.Order(c.Tenant, "Widget", "during-an-outage-of-kcp"))
	s.agent.KCP.Intercept(nil)
	s.definition.AwaitReady()

	// A provider who gives kcp up keeps serving the clusters, by the same records.
	s.agent.Stop()
	s.Provider = nil
	s.Agent()
	c.Object(s.Group+"/v1", "Widget", c.Home, "db").Patch("spec: {size: 2}")
	s.Copies("Widget").Named(c.Cluster, "db").Await("spec.size", "2")
	for _, copied := range copies {
		copied.Expect("metadata.deletionTimestamp", "")
	}
}

func TestClusterGetsOnlyWhatItSelects(t *testing.T) {
	o := newOutlet(t, setup{})
	source, copied := o.order("db", "{size: 1}")
	o.Install(testbed.Kind{Name: "Gadget", Cluster: true})
	gadgets := o.Define("Gadget")
	gadgets.Patch("metadata: {labels: {tier: basic}}")
	gadgets.AwaitReady()
	o.cluster.Registration.AwaitCondition("Published", "CRDMissing")
	o.cluster.Registration.AwaitText(message("Published"), "syncvisor join "+o.cluster.Name)
	o.barrier()

	o.cluster.Registration.Patch("spec: {definitionSelector: {matchLabels: {tier: basic}}}")
	invitation := o.cluster.Invitation()
	expectAbsent(t, "the invitation", invitation, "widgets")
	o.cluster.Apply(invitation)
	o.cluster.Registration.AwaitReady()
	o.CopyOf(o.tenant, o.cluster.Create("{apiVersion: %s/v1, kind: Gadget, metadata: {name: g}}", o.Group))
	o.cluster.Proxy.AwaitWatches(0, "widgets")
	o.cluster.Registration.Await("status.definitions", "1")

	source.Patch("spec: {size: 2}")
	copied.Expect("[spec.size,metadata.deletionTimestamp]", "[1]")
	o.definition.Patch("metadata: {labels: {tier: basic}}")
	o.cluster.Apply(o.cluster.Invitation())
	copied.Await("spec.size", "2")
}

func TestClusterNamespaceWithoutItsRoleHoldsUpNoOther(t *testing.T) {
	o := newOutlet(t, setup{grants: secrets, spec: []string{tenantBothWays}})
	second := o.cluster.Home + "-second"
	o.cluster.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", second)
	waiting := o.cluster.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s}}", o.Group, second)
	o.cluster.Registration.Patch("spec: {namespaces: [%s, %s]}", o.cluster.Home, second)
	o.cluster.Registration.AwaitText(message("Ready"), second)
	o.barrier()
	o.definition.AwaitReady()

	o.cluster.Apply(o.cluster.Invitation())
	copied := o.CopyOf(o.tenant, waiting)
	o.cluster.Registration.AwaitReady()

	for namespaces, want := range map[string]string{
		"": "--namespaces is empty", "a, B": `"B" is not the name`, o.cluster.Home: "leaves the agent's Role and RoleBinding in " + second,
	} {
		output, _ := syncvisor(t, "", "join", o.cluster.Name, "--namespaces="+namespaces,
			"--kubeconfig", kubeconfig(t, o.Service.Config), "-n", o.Name, "-l", "world="+o.Name)
		expectMatch(t, output, want)
	}
	o.cluster.Registration.Patch("spec: {namespaces: [%s]}", o.cluster.Home)
	o.cluster.Registration.Await("status.objects.orphans", "1")
	expectMatch(t, o.cli("", "orphans", "--delete", "--yes"), "no longer served", `0 deleted`)
	copied.Expect("metadata.deletionTimestamp", "")
}
