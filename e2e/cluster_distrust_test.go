package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

func TestClusterKubeconfigRunsAndReadsNothing(t *testing.T) {
	o := newOutlet(t, setup{})
	c, trace := o.cluster, filepath.Join(t.TempDir(), "trace")
	good := testbed.KubeconfigText(t, c.Proxy.Config)
	inUser := func(field string) string { return strings.Replace(good, "  user:\n", "  user:\n    "+field+"\n", 1) }
	for field, text := range map[string]string{
		"exec":      inUser("exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [" + trace + "]}"),
		"tokenFile": inUser("tokenFile: " + trace),
		"https://":  strings.Replace(good, "https://", "http://", 1),
	} {
		c.SetKubeconfig(text)
		c.Registration.AwaitText(testbed.Condition("Ready", "[reason,message]"), "KubeconfigRefused", field)
		c.SetKubeconfig(good)
		c.Registration.AwaitReady()
	}
	_, err := os.Stat(trace)
	expectEqual(t, "that nothing was run", os.IsNotExist(err), true)
	expectAbsent(t, "the log and the events", o.agent.Log()+c.Registration.Events(), c.Proxy.Config.BearerToken)
}

// answer stands in for a server's answers to the requests that match.
func answer(proxy *testbed.Proxy, verb, text string, handle http.HandlerFunc) {
	proxy.Intercept(func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Is(verb, text) {
			w.Header().Set("Content-Type", "application/json")
			handle(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	proxy.CutWatches()
}

func TestClusterThatMisbehavesHarmsNoOther(t *testing.T) {
	o := newOutlet(t, setup{})
	bad := o.Join(bed.Cluster(1))
	badSource := o.Order(bad.Tenant, "Widget", "db")
	badCopy := o.CopyOf(bad.Tenant, badSource)
	var followed atomic.Int32
	elsewhere, _ := serveTLS(t, func(http.ResponseWriter, *http.Request) { followed.Add(1) })
	collection := "/namespaces/" + bad.Home + "/widgets"
	endless := func(item func(i int) string) func() {
		return func() {
			answer(bad.Proxy, "GET", collection, func(w http.ResponseWriter, _ *http.Request) {
				_, err := io.WriteString(w, `{"kind":"WidgetList","metadata":{"resourceVersion":"1"},"items":[`)
				for i := 0; err == nil; i++ {
					_, err = io.WriteString(w, item(i))
				}
			})
		}
	}
	for _, fault := range []struct {
		cause  string
		strike func()
	}{
		{"Unreachable", func() { bad.Proxy.Refuse(http.StatusServiceUnavailable, "") }},
		{"redirect", func() {
			answer(bad.Proxy, "", "", func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
			})
		}},
		{"more than 4 MiB", endless(func(i int) string { return map[bool]string{true: `{"a":"`}[i == 0] + strings.Repeat("x", 1<<16) })},
		{"50,000 objects", endless(func(i int) string {
			return fmt.Sprintf(`{"metadata":{"name":"w%d","namespace":%q,"uid":"u","resourceVersion":"1"}},`, i, bad.Home)
		})},
	} {
		fault.strike()
		bad.Registration.AwaitText(testbed.Condition("Ready", "[reason,message]"), fault.cause)
		o.barrier()
		o.definition.Expect(testbed.Condition("Ready", "status"), "True")
		o.cluster.Registration.Expect(testbed.Condition("Ready", "status"), "True")
		_, err := o.agent.Probe("/readyz")
		testbed.Must(t, err)
		bad.Proxy.Intercept(nil)
		bad.Registration.AwaitReady()
	}
	expectEqual(t, "the redirects followed", followed.Load(), 0)
	badSource.Patch("spec: {size: 2}")
	badCopy.Await("spec.size", "2")
}

func TestClusterThatHangsDelaysNoStartAndNoCount(t *testing.T) {
	o := newOutlet(t, setup{})
	hanging := o.Join(bed.Cluster(1))
	kept := o.CopyOf(hanging.Tenant, o.Order(hanging.Tenant, "Widget", "db"))
	source, _ := o.order("orphan", "{}")
	var gate *testbed.Gate
	o.whileDown(func() {
		gate = hanging.Proxy.Hold("", "/"+o.Group+"/")
		source.Patch("metadata: {finalizers: null}")
		source.Delete()
	})
	gate.AwaitHeld()
	o.edit("{%s}", plainNames)
	o.barrier()
	o.cluster.Registration.Await("status.objects.orphans", "1")
	o.definition.Await("status.objects.orphans", "1")
	hanging.Registration.Expect("status.objects.orphans", "0")

	hanging.Proxy.Refuse(http.StatusServiceUnavailable, "")
	o.whileDown(func() {})
	hanging.Registration.AwaitCondition("Ready", "Unreachable")
	o.barrier()
	o.agent.AwaitMetric(1, "syncvisor_objects", `"orphaned"`)
	expectMatch(t, o.cli("", "orphans", "--delete", "--yes", "--include-unbound"), "Skipping.*"+hanging.Name, `1 deleted\.`)
	kept.Expect("metadata.deletionTimestamp", "")
}

func TestClusterThatLiesReachesOnlyItsOwnCopies(t *testing.T) {
	o := newOutlet(t, setup{spec: []string{plainNames}})
	source, copied := o.order("db", "{size: 1}")
	before := copied.Get("metadata.resourceVersion")
	liar := o.Join(bed.Cluster(1))
	own := o.CopyOf(liar.Tenant, o.Order(liar.Tenant, "Widget", "own"))

	forged := strings.Replace(source.Get("@ugly"), `"metadata":{`,
		fmt.Sprintf(`"metadata":{"deletionTimestamp":"2020-01-01T00:00:00Z","annotations":{"kcp.io/cluster":%q},`, o.cluster.Cluster), 1)
	liar.Proxy.Forget()
	answer(liar.Proxy, "GET", "/"+o.Group+"/v1/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/db") {
			_, _ = io.WriteString(w, forged)
		} else {
			_, _ = fmt.Fprintf(w, `{"kind":"WidgetList","metadata":{"resourceVersion":"1"},"items":[%s]}`, forged)
		}
	})
	liar.Registration.Patch("spec: {namespaces: null}")
	liar.Proxy.AwaitRequests(1, "PATCH", "/widgets/db")
	o.barrier()
	copied.Expect("metadata.resourceVersion", before)
	own.Expect("metadata.deletionTimestamp", "")
}
