//go:build shards

package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// With this file, every test runs on two shards, and its first tenant is not on the provider's.
func init() { testbed.TwoShards = true }

// It is not parallel, since the others need that shard.
func TestShardThatIsKilledHoldsUpNoOther(t *testing.T) {
	s := openShop(t, bed.NewWorld(t), setup{grants: secrets, spec: []string{bothWays}})
	onRoot, beta := s.NewTenantOn(bed.KCP), bed.KCP.Beta
	stranded, doomed := s.serve("stranded"), s.orderWithSecrets(onRoot, "doomed")
	uid := stranded.copied.UID()

	beta.Kill()
	revive := sync.OnceFunc(func() {
		beta.Start()
		beta.AwaitReady()
	})
	defer revive()
	s.definition.AwaitCondition("Ready", "EndpointUnavailable")
	s.orderWithSecrets(onRoot, "meanwhile")
	s.agent.Stop()
	s.agent.Start()
	doomed.source.Delete()
	doomed.source.AwaitGone()
	doomed.keyCopy.AwaitGone()
	stranded.copied.SetStatus("{phase: Later}")
	output, code := s.try("", "orphans", "--delete", "--yes", "--include-unbound")
	expectEqual(t, "the exit code with "+output, code, 1)
	s.definition.Expect("status.objects.orphans", "0")

	revive()
	stranded.source.Await("status.phase", "Later")
	s.definition.AwaitReady()
	s.definition.Await("status.objects", `{"failing":0,"orphans":0,"synced":2}`)
	expectEqual(t, "the copy's UID", stranded.copied.UID(), uid)
	stranded.keyCopy.UID()

	// A shard that answers 404 to everything is not one without tenants.
	broken := testbed.NewProxy(t, s.AgentConfig(), beta.Admin.Host)
	broken.Intercept(func(_ testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(broken.URL, r.Host) {
			forward.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	arguments := s.withFlags(s.Service.Config, "orphans", "--delete", "--yes", "--include-unbound")
	output, _ = syncvisor(t, "", append(arguments, "--kcp-kubeconfig", kubeconfig(t, broken.Config))...)
	expectMatch(t, output, "cannot tell which sources exist", `0 deleted\.`)
}

// partition follows the manual's steps for a shard, and returns the flags of its agent.
func (s *shop) partition(shard *testbed.KCP) []string {
	s.t.Helper()
	s.Create("%s", strings.NewReplacer("beta", shard.Shard, "root:provider", s.Path).Replace(testbed.ReadFile(s.t, "examples/kcp/partition.yaml")))
	slice := s.slice(shard)
	slice.Await(testbed.Condition("PartitionValid", "status"), "True")
	s.narrowSlice(shard)
	return []string{"--apiexportendpointslice-ref", slice.Name, "--agent-name", shard.Shard}
}

func (s *shop) slice(shard *testbed.KCP) testbed.Object {
	return s.Object("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "", "services-"+shard.Shard)
}

// narrowSlice has kcp list the shards anew. They can add themselves before it has applied the partition.
func (s *shop) narrowSlice(shard *testbed.KCP) {
	s.t.Helper()
	slice := s.slice(shard)
	testbed.Eventually(s.t, func() error {
		urls := slice.Get("status.endpoints.#.url")
		if strings.Count(urls, "https://") > strings.Count(urls, shard.Admin.Host) {
			slice.SetStatus("{endpoints: null}")
		}
		return testbed.Unless(strings.Count(urls, "https://") == 1 && strings.Contains(urls, shard.Admin.Host), "the slice lists %s", urls)
	})
}

func TestShardsAreSplitByPartition(t *testing.T) {
	s := newShop(t, setup{grants: secrets, spec: []string{bothWays, class("old")}})
	near := s.NewTenantOn(bed.KCP)
	far, own := s.orderWithSecrets(s.tenant, "db"), s.orderWithSecrets(near, "db")
	uids := far.copied.UID() + far.keyCopy.UID() + own.copied.UID()

	s.agent.Stop()
	rootFlags, betaFlags := s.partition(bed.KCP), s.partition(bed.KCP.Beta)
	root := s.Agent(rootFlags...)
	s.awaitAgents(`[{"name":"root","synced":1,"orphans":1}]`)
	through := func(flags []string, arguments ...string) (string, int) {
		return syncvisor(t, "", append(s.withFlags(s.Service.Config, arguments...), flags...)...)
	}
	output, _ := through(rootFlags, "orphans", "--delete", "--yes", "--include-unbound")
	expectMatch(t, output, "outside the partition", `0 deleted\.`)

	beta := s.Agent(betaFlags...)
	s.awaitAgents(`[{"name":"beta","synced":1,"orphans":0},{"name":"root","synced":1,"orphans":0}]`)
	s.definition.AwaitReady()
	s.definition.Await("status.[objects.synced,objects.orphans,bindings.total]", "[2,0,2]")
	expectEqual(t, "the UIDs", far.copied.UID()+far.keyCopy.UID()+own.copied.UID(), uids)
	s.expectStatusAtRest(root, beta)

	output, _ = through(rootFlags, "orphans")
	expectMatch(t, output, "No orphans")
	output, _ = through(betaFlags, "list")
	expectMatch(t, output, s.tenant.Cluster)
	expectAbsent(t, "the other partition's list", output, near.Cluster)
	output, code := through(rootFlags, "offboard", s.tenant.Cluster, "--yes")
	expectEqual(t, fmt.Sprint("the exit code with ", output), code, 1)

	first := s.definition.Get("status.resourceSchemaName")
	s.upgrade("{op: add, path: /spec/versions/0/schema/openAPIV3Schema/description, value: new}")
	s.edit("{%s}", class("new"))
	far.copied.Await("spec.class", "new")
	own.copied.Await("spec.class", "new")
	s.definition.AwaitReady()
	s.definition.Expect("status.warnings", "")

	const offered = "spec.latestResourceSchemas.0"
	latest := s.Export().Get(offered)
	s.Export().Patch("spec: {latestResourceSchemas: [%s]}", first)
	s.Export().Await(offered, latest)
	s.definition.AwaitReady()

	root.Service.Forget()
	far.source.Delete()
	far.source.AwaitGone()
	far.keyCopy.AwaitGone()
	s.awaitAgents(`[{"name":"beta","synced":0,"orphans":0},{"name":"root","synced":1,"orphans":0}]`)
	expectNone(t, "the other agent's writes", root.Service.Requests("WRITE", s.tenant.Cluster))

	root.Stop()
	beta.Stop()
	s.agent.Restart()
	s.definition.Await("status.[agents,agent,objects.synced]", fmt.Sprintf(`["%s/%[1]s",1]`, s.Name))
}
