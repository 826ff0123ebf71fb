package e2e_test

import (
	"net/http"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestClusterWithAnotherIDStopsUntilItIsAccepted(t *testing.T) {
	o := newOutlet(t, setup{})
	_, copied := o.order("db", "{size: 1}")
	_, abandoned := o.order("abandoned", "{}")
	uid, c := copied.UID(), o.cluster

	// The same address now leads to a cluster that was built anew, and has the same objects.
	rebuilt := testbed.NewClient(t, bed.Cluster(1).Admin)
	rebuilt.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", c.Home)
	rebuilt.Apply(c.Invitation())
	successor := rebuilt.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s}, spec: {size: 2}}", o.Group, c.Home)
	c.Proxy.Divert(bed.Cluster(1).Admin)
	c.Registration.AwaitCondition("Ready", "ClusterIDMismatch")
	c.Registration.AwaitText(message("Connected"), rebuilt.ID())
	o.whileDown(c.Proxy.Forget)
	c.Proxy.AwaitRequests(3, "GET", "kube-system")
	expectNone(t, "the other cluster's objects", c.Proxy.Requests("", "widgets"))
	copied.Expect("spec.size", "1")

	c.Registration.Patch("spec: {clusterID: %q}", rebuilt.ID())
	copied.Await("[metadata.uid,spec.size]", `["`+uid+`",2]`)
	successor.Await("metadata.finalizers.0", finalizer)
	c.Registration.Await("status.objects.[synced,orphans]", "[1,1]")
	abandoned.Expect("metadata.deletionTimestamp", "")
}

func TestClusterIsRegisteredOnceAndIsNotTheServiceCluster(t *testing.T) {
	o := newOutlet(t, setup{})
	twin := o.enrol("a-twin", o.cluster.Name, o.cluster.ID())
	twin.AwaitCondition("Ready", "DuplicateCluster")
	twin.AwaitText(message("Ready"), o.cluster.Name)
	o.enrol("itself", "absent", o.Service.ID()).AwaitCondition("Ready", "ServiceCluster")

	disguised := o.NewCluster(bed.Service)
	disguised.SetKubeconfig(testbed.KubeconfigText(t, bed.Service.Admin))
	o.enrol(disguised.Name, disguised.Name, "another").AwaitCondition("Ready", "ServiceCluster")

	o.whileDown(func() {})
	o.order("db", "{}")
	o.barrier()
	expectEqual(t, "the copies", len(o.Copies("Widget").List("")), 1)
	twin.Delete()
	twin.AwaitGone()
}

func TestClusterCredentialsRotate(t *testing.T) {
	o := newOutlet(t, setup{})
	source, copied := o.order("db", "{size: 1}")
	c := o.cluster
	former := c.Proxy
	c.Register()
	former.AwaitWatches(0)
	o.barrier()

	o.account().Delete()
	testbed.Eventually(t, func() error { // The server remembers a token for some seconds.
		c.Proxy.CutWatches()
		return c.Registration.Has(testbed.Condition("Ready", "reason"), "Unauthorized")
	})
	source.Patch("spec: {size: 2}")
	c.Kubeconfig.Delete()
	c.Registration.AwaitCondition("Ready", "KubeconfigMissing")
	c.Apply(c.Invitation())
	c.Register()
	copied.Await("spec.size", "2")
	expectAbsent(t, "the output for a rotation", c.Credentials("--secret-only"), "kind: TenantCluster")
	expectAbsent(t, "the log and the status", o.agent.Log()+c.Registration.Get("@this")+c.Registration.Events(), former.Config.BearerToken, c.Proxy.Config.BearerToken)
}

func TestClusterLeavesAndKeepsItsName(t *testing.T) {
	o := newOutlet(t, setup{grants: secrets, spec: []string{tenantSecret}})
	c, other := o.cluster, o.Join(bed.Cluster(1))
	key := newSecret(c.Client, c.Home, "key", "x")
	source, copied := o.order("db", "{secret: key}")
	copiedKey := o.Service.Secret(c.Cluster, "key")
	awaitPassword(copiedKey, "x")
	staying := o.Order(other.Tenant, "Widget", "db")
	stayingCopy := o.CopyOf(other.Tenant, staying)
	output, _ := o.try("", "release", "--tenant", c.Name)
	expectMatch(t, output, "has not left")

	c.Registration.Delete()
	c.Registration.AwaitText(message("Ready"), "while copies remain (2)")
	c.Proxy.AwaitWatches(0)
	o.whileDown(source.Delete)
	c.Registration.Await("status.objects.orphans", "1")
	other.Registration.Await("status.objects.[synced,orphans]", "[1,0]")
	expectMatch(t, o.cli("", "orphans", "--delete", "--yes", "--include-unbound"), "name the cluster with --tenant", `0 deleted`)

	expectMatch(t, o.cli("", "release", "--tenant", c.Name), `2 released\.`)
	source.AwaitGone()
	key.Expect("metadata.finalizers", "")
	copied.Expect("metadata.deletionTimestamp", "")
	staying.Expect("metadata.finalizers.0", finalizer)

	o.cli("", "orphans", "--tenant", c.Name, "--delete", "--yes")
	copied.AwaitGone()
	c.Registration.AwaitText(message("Ready"), "while copies remain (1)", "secrets")
	o.cli("", "orphans", "--tenant", c.Cluster, "--delete", "--yes")
	copiedKey.AwaitGone()
	c.Registration.AwaitGone()
	stayingCopy.Expect("metadata.deletionTimestamp", "")
}

func TestClusterKeepsItsNameForCopiesOfARetiredDefinition(t *testing.T) {
	o := newOutlet(t, setup{})
	_, copied := o.order("db", "{}")
	o.cluster.Registration.AwaitText("status.resources.service", "widgets")
	o.whileDown(func() {
		o.definition.Delete()
		o.cluster.Registration.Delete()
	})
	o.cluster.Registration.AwaitText(message("Ready"), "while copies remain (1)", copied.Name)
	copied.Delete()
	o.cluster.Registration.AwaitGone()
}

func TestClusterIsReleasedAsFarAsItStillGrants(t *testing.T) {
	o := newOutlet(t, setup{grants: secrets, spec: []string{tenantSecret}})
	c := o.cluster
	newSecret(c.Client, c.Home, "key", "x")
	source, _ := o.order("db", "{secret: key}")
	awaitPassword(o.Service.Secret(c.Cluster, "key"), "x")
	c.Registration.Delete()
	c.Proxy.AwaitWatches(0)
	c.Proxy.Refuse(http.StatusForbidden, "", "/secrets")
	output, code := o.try("", "release", "--tenant", c.Name)
	expectMatch(t, output, `1 released\.`, "list secrets")
	expectEqual(t, "the exit code", code, 1)
	source.Expect("metadata.finalizers", "")
}

func TestClusterHasAnAccountForEachProviderThatGivesItTheSameName(t *testing.T) {
	o := newOutlet(t, setup{})
	c, first := o.cluster, o.account().Name
	other := stock(t, bed.NewPlainWorld(t), setup{})
	invitation, _ := syncvisor(t, "", "join", c.Name, "--kubeconfig", kubeconfig(t, o.Service.Config), "-n", other.Name, "-l", "world="+other.Name)
	c.Apply(invitation)

	register := func(flags ...string) string {
		output, _ := syncvisor(t, "", append([]string{"register", c.Name, "--tenant-kubeconfig", kubeconfig(t, c.Config)}, flags...)...)
		return output
	}
	expectMatch(t, register(), first, "choose with --account")
	expectMatch(t, register("--account", "nobody"), "has no account nobody")
	chosen := register("--account", first)
	expectMatch(t, chosen, "kind: TenantCluster", "namespace: "+o.Name+`\n`)
	expectAbsent(t, "the first provider's registration", chosen, "namespace: "+other.Name+"\n")
}
