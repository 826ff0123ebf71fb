package e2e_test

import (
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// TestRegionsKeepToTheirOwnSources has two service clusters, whose agents have one name, as two installations with one values file do.
func TestRegionsKeepToTheirOwnSources(t *testing.T) {
	in := func(region string) setup {
		return setup{grants: secrets, spec: []string{
			"filter: {resource: {matchLabels: {region: " + region + "}}}", syncedFeedback, tenantBothWays, "quotas: [{name: widgets, max: 2}]",
		}}
	}
	eu := newShop(t, in("eu"))
	us := stock(t, eu.NewRegion(), in("us"))
	us.tenant = eu.tenant
	key := newSecret(eu.tenant.Client, "default", "key", "shared")
	order := func(name, region string) testbed.Object {
		return eu.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s, namespace: default, labels: {region: %s}}, spec: {key: key, login: %[2]s}}", eu.Group, name, region)
	}
	doomed, mover, american := order("doomed", "eu"), order("mover", "eu"), order("american", "us")
	doomedCopy, moverCopy, americanCopy := eu.CopyOf(eu.tenant, doomed), eu.CopyOf(eu.tenant, mover), us.CopyOf(us.tenant, american)
	newSecret(eu.Service, moverCopy.Namespace, "mover", "european")
	login := eu.tenant.Secret("default", "mover")
	awaitPassword(login, "european")
	awaitPassword(us.Service.Secret(americanCopy.Namespace, "key"), "shared")

	// An order that has no copy yet can move.
	undecided := order("undecided", "eu")
	undecided.AwaitCondition("Synced", "QuotaExceeded")
	undecided.Patch("metadata: {labels: {region: nowhere}}")
	undecided.Await("[metadata.finalizers,status.conditions]", "[]")
	undecided.Patch("metadata: {labels: {region: us}}")
	us.CopyOf(us.tenant, undecided)
	undecided.Delete()
	undecided.AwaitGone()

	mover.Patch("metadata: {labels: {region: us}}")
	mover.AwaitCondition("Synced", "OutsideFilter")
	mover.AwaitEvent("OtherRegion")
	eu.awaitCounts(1, 1)
	us.awaitCounts(1, 1)
	us.definition.Await("status.objects.orphans", "0")

	eu.agent.Stop()
	doomed.Delete()
	mover.Delete()
	us.whileDown(func() {})
	// A deletion with no copy waits out the grace after a start, so this one marks its end.
	clock := order("clock", "us")
	us.CopyOf(us.tenant, clock)
	us.whileDown(func() {
		us.CopyOf(us.tenant, clock).Delete()
		clock.Delete()
	})
	clock.AwaitGone()
	us.definition.AwaitText("status.waiting", "doomed", "mover", "in another region")
	american.Delete()
	american.AwaitGone()
	us.edit("{synchronization: {enabled: false}}")
	expectMatch(t, us.cli("", "release", us.definition.Name), "holds them: 2")
	for _, source := range []testbed.Object{doomed, mover} {
		source.Expect("metadata.finalizers.0", finalizer)
	}
	awaitPassword(login, "european")
	expectEqual(t, "the copies in the other region", len(us.Copies("Widget").List("")), 0)

	eu.agent.Restart()
	for _, gone := range []testbed.Object{doomed, mover, doomedCopy, moverCopy, login} {
		gone.AwaitGone()
	}
	key.Await("metadata.finalizers", "")
}

func TestRegionsWhoseFiltersOverlapMakeOneCopy(t *testing.T) {
	same := setup{spec: []string{"filter: {resource: {matchLabels: {a: b}}}"}}
	first := newShop(t, same)
	second := stock(t, first.NewRegion(), same)
	holds := []*testbed.Gate{first.agent.KCP.Hold("PATCH", "widgets"), second.agent.KCP.Hold("PATCH", "widgets")}
	source := first.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: both, namespace: default, labels: {a: b}}, spec: {}}", first.Group)
	holds[0].AwaitHeld()
	holds[1].AwaitHeld()
	holds[0].Open()
	first.CopyOf(first.tenant, source)
	holds[1].Open()
	second.definition.AwaitText("status.waiting", "another region")
	expectEqual(t, "the second region's copies", len(second.Copies("Widget").List("")), 0)
}

func TestRegionsServeOnePlainCluster(t *testing.T) {
	in := func(region string) setup {
		return setup{grants: []string{"namespaces"}, spec: []string{
			"filter: {resource: {matchLabels: {region: " + region + "}}}", "namespaces: {removeEmpty: true}",
		}}
	}
	eu := newOutlet(t, in("eu"))
	us := stock(t, eu.NewRegion(), in("us"))
	us.GrantRules(`[{apiGroups: ["*"], resources: ["*"], verbs: [list]}]`)
	joined := us.NewCluster(bed.Cluster(0))
	joined.Apply(joined.Invitation("--namespaces", eu.tenant.Home))
	joined.Register()
	joined.Registration.AwaitReady()

	source := eu.tenant.Create("{apiVersion: %s/v1, kind: Widget, metadata: {name: db, namespace: %s, labels: {region: us}}, spec: {}}", eu.Group, eu.tenant.Home)
	copied := us.CopyOf(joined.Tenant, source)
	source.Patch("metadata: {labels: {region: eu}}")
	source.AwaitEvent("OtherRegion")
	us.whileDown(func() {
		source.Delete()
		eu.definition.AwaitText("status.waiting", "its deletion waits for the agent")
	})
	source.AwaitGone()
	copied.AwaitGone()
	expectEqual(t, "the copies in the other region", len(eu.Copies("Widget").List("")), 0)
	us.Service.Object("v1", "Namespace", "", copied.Namespace).Await("status.phase", "Terminating")
}
