package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A turn is one change in the life of a widget with a Secret each way. It is made while no agent runs,
// so that every run starts alike.
type turn struct {
	// prepare gets a name for the widget, and stops the agent.
	prepare func(s *shop, name string) served
	// done is what a run without faults ends in.
	done func(w served)
}

func (s *shop) handles(name, copyName string) served {
	return served{
		source: s.tenant.Object(s.Group+"/v1", "Widget", "default", name), copied: s.Copies("Widget").Named(s.tenant.Cluster, copyName),
		key: s.tenant.Secret("default", name+"-key"), keyCopy: s.Service.Secret(s.tenant.Cluster, name+"-key"),
		login: s.Service.Secret(s.tenant.Cluster, name+"-login"), loginCopy: s.tenant.Secret("default", name+"-login"),
	}
}

func awaitDelivery(w served) {
	w.copied.Await("spec.size", "2")
	awaitPassword(w.keyCopy, "new")
	awaitPassword(w.loginCopy, "new")
	w.source.AwaitText(announcement("login.0"), w.login.Name)
}

func editAll(w served) served {
	w.source.Patch("spec: {size: 2, gone: null}")
	w.key.Patch("stringData: {password: new}")
	w.login.Patch("stringData: {password: new}")
	w.copied.SetStatus("{phase: Running}")
	return w
}

var turns = map[string]turn{
	"create": {done: awaitDelivery, prepare: func(s *shop, name string) served {
		s.agent.Kill()
		newSecret(s.tenant.Client, "default", name+"-key", "new")
		newSecret(s.Service, s.tenant.Cluster, name+"-login", "new")
		s.Order(s.tenant, "Widget", name, fmt.Sprintf("spec: {size: 2, key: %s-key, login: %[1]s-login}", name))
		return s.handles(name, name)
	}},
	"update": {done: awaitDelivery, prepare: func(s *shop, name string) served {
		w := s.serve(name)
		w.source.Patch("spec: {gone: true}")
		w.copied.Await("spec.gone", "true")
		s.agent.Stop()
		return editAll(w)
	}},
	"delete": {prepare: func(s *shop, name string) served {
		w := s.serve(name)
		s.agent.Stop()
		w.source.Delete()
		return w
	}, done: func(w served) {
		w.source.AwaitGone()
		w.awaitReleased()
	}},
	"adopt": {done: awaitDelivery, prepare: func(s *shop, name string) served {
		s.agent.Kill()
		newSecret(s.tenant.Client, "default", name+"-key", "old")
		newSecret(s.Service, s.tenant.Cluster, name+"-login", "old")
		arguments, _ := s.adoption(s.Service.Create(`{apiVersion: %s/v1, kind: Widget, metadata: {name: own-%s, namespace: %s},
			spec: {size: 1, gone: true, key: %[2]s-key, login: %[2]s-login}}`, s.Group, name, s.tenant.Cluster), name, "--yes")
		s.cli("", arguments...)
		return editAll(s.handles(name, "own-"+name))
	}},
	"takeover": {done: awaitDelivery, prepare: func(s *shop, name string) served {
		s.agent.Kill()
		_, _, keyState := s.leaveSecret(name+"-key", true)
		_, _, loginState := s.leaveSecret(name+"-login", false)
		s.leave(name, fmt.Sprintf(`{"size":1,"gone":true,"key":"%s-key","login":"%[1]s-login"}`, name), keyState, loginState)
		return editAll(s.handles(name, "legacy-"+name))
	}},
}

// digests are those of names, UIDs and versions, which differ from run to run.
var digests = regexp.MustCompile(`\b[0-9a-f]{40}\b|\\"[\w-]{11}\\"|\\"seen\\":\\"[^"]*"`)

// outcome describes the six objects without what is particular to one run.
func (w served) outcome() string {
	var text strings.Builder
	for _, object := range []testbed.Object{w.source, w.copied, w.key, w.keyCopy, w.login, w.loginCopy} {
		found, _ := object.TryGet()
		fmt.Fprintln(&text, found.Get("{spec,status,data,metadata.labels,metadata.annotations,metadata.finalizers,metadata.deletionTimestamp}").Raw)
	}
	return digests.ReplaceAllString(strings.ReplaceAll(text.String(), w.source.Name, "NAME"), "DIGEST")
}

// killAfter starts the agent, and kills it when a server has taken its kth write, before it has the answer.
// It lets one write through at a time, so that no other is under way. It then starts the agent again.
func (s *shop) killAfter(k int32) (writes *atomic.Int32) {
	writes = &atomic.Int32{}
	due, killed := make(chan struct{}), make(chan struct{})
	turn := make(chan struct{}, 1)
	count := func(request testbed.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !request.Is("WRITE", "/widgets") && !request.Is("WRITE", "/secrets") {
			forward.ServeHTTP(w, r)
			return
		}
		turn <- struct{}{}
		defer func() { <-turn }()
		if r.Context().Err() == nil && writes.Add(1) == k {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			close(due)
			<-killed
			return
		}
		forward.ServeHTTP(w, r)
	}
	s.agent.KCP.Intercept(count)
	s.agent.Service.Intercept(count)
	s.agent.Start()
	if k > 0 {
		select {
		case <-due:
		case <-time.After(testbed.Patience):
			s.t.Errorf("there was no write %d", k)
		}
		s.agent.Kill()
		close(killed)
		s.agent.Start()
	}
	s.agent.AwaitReady()
	return writes
}

func TestCrashAfterAnyWriteEndsAsARunWithoutOne(t *testing.T) {
	t.Parallel()
	for name, turn := range turns {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, setup{grants: secrets, spec: []string{bothWays, plainNames}})
			s.barrier()
			run := func(k int32) (w served, writes int32) {
				w = turn.prepare(s, fmt.Sprintf("run-%02d", k))
				uids := map[testbed.Object]string{}
				for _, copied := range []testbed.Object{w.copied, w.keyCopy, w.loginCopy} {
					if found, err := copied.TryGet(); err == nil && name != "delete" {
						uids[copied] = found.Get("metadata.uid").Str
					}
				}
				count := s.killAfter(k)
				turn.done(w)
				for copied, uid := range uids {
					copied.Expect("metadata.uid", uid)
				}
				s.agent.AwaitMetric(0, "syncvisor_backlog")
				s.agent.Stop() // It finishes the pass that it is in.
				defer s.agent.Restart()
				return w, count.Load()
			}

			faultless, writes := run(0)
			t.Logf("%d writes", writes)
			testbed.Must(t, testbed.Unless(writes >= 4, "there were only %d writes", writes))
			for k := int32(1); k <= writes; k++ {
				w, _ := run(k)
				expectEqual(t, fmt.Sprintf("after a crash at write %d, the outcome\n", k), w.outcome(), faultless.outcome())
			}
			s.definition.Await("status.objects.[failing,orphans,waiting]", "[0,0]")
		})
	}
}
