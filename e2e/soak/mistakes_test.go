package soak_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// These are the mistakes that no hand can make on a real server.
func TestSoakJudgesWritesAndRestores(t *testing.T) {
	object := func(id string, size int, more string) document {
		return document(fmt.Sprintf(`{"metadata":{"uid":"u"},"spec":{"name":"a","id":%q,"size":%d%s}}`, id, size, more))
	}
	source := func(what happening, object document) entry {
		return entry{What: what, Tenant: "t0", Resource: "widgets", Object: object}
	}
	copied := func(what happening, object document) entry {
		e := source(what, object)
		e.Service = true
		return e
	}
	lease := func(replica string) entry {
		return entry{What: wrote, Replica: replica, Resource: "leases", URL: "/leases", Verb: http.MethodPut, Code: http.StatusOK}
	}
	write := entry{What: wrote, Replica: "one", Verb: http.MethodPatch, Code: http.StatusConflict}
	deletion := copied(wrote, "")
	deletion.Replica, deletion.Verb, deletion.Body = "one", http.MethodDelete, `{"preconditions":{"uid":"u"}}`
	old, edited, namesake := object("t0-1", 1, ""), object("t0-1", 2, `,"optional":1`), object("t0-2", 1, "")
	wakes := []entry{lease("two"), {What: woke, Replica: "one"}}
	writeTo := func(url string, answer document) entry {
		return entry{What: wrote, Replica: "one", Verb: http.MethodPatch, URL: url, Object: answer}
	}
	var flood []entry
	for i := range writers + 1 {
		flood = append(flood, writeTo(fmt.Sprint("/", i), ""))
	}
	start := time.Unix(100, 0)
	restore := entry{What: restored, Tenant: "t0", Since: start.Add(-time.Second), Ended: start.Add(-time.Second)}

	for name, c := range map[string]struct {
		history []entry
		finding string
	}{
		"a deposed leader":                   {[]entry{lease("one"), write, lease("two"), write}, "two replicas"},
		"one that was paused":                {slices.Concat(wakes, flood[:writers]), ""},
		"one that has no bar":                {slices.Concat(wakes, []entry{write, write}), "two replicas"},
		"one that finishes an order":         {slices.Concat(wakes, []entry{writeTo("/source", old), writeTo("/copy", old)}), "two replicas"},
		"one that starts more":               {slices.Concat(wakes, flood), "two replicas"},
		"a hasty deletion":                   {[]entry{lease("one"), copied(seen, old), deletion, source(asked, old), copied(gone, old)}, "deleted before"},
		"a deletion in order":                {[]entry{lease("one"), copied(seen, old), source(asked, old), deletion, copied(gone, old)}, ""},
		"a namesake's":                       {[]entry{copied(seen, old), source(asked, namesake), copied(gone, old)}, "deleted before"},
		"a namesake's, long after a restore": {[]entry{restore, {}, source(seen, old), copied(seen, old), source(asked, namesake), copied(gone, old)}, "deleted before"},
		"a namesake's, after a loss":         {[]entry{source(seen, old), copied(seen, old), restore, source(asked, namesake), copied(gone, old)}, ""},
		"lost credentials":                   {[]entry{lease(""), {What: wrote, Verb: http.MethodDelete, URL: "/secrets/login-t0-1"}}, "credentials of t0-1"},
		"a lost original":                    {[]entry{lease(""), {What: wrote, Verb: http.MethodDelete, URL: "/secrets/key-1"}}, "an original"},
		"one that was undone":                {[]entry{copied(seen, old), source(asked, old), restore, copied(gone, old)}, "deleted before"},
		"one undone too late":                {[]entry{lease("one"), copied(seen, old), source(asked, old), deletion, restore, copied(listed, "")}, ""},
		"one that was made after that":       {[]entry{lease("one"), copied(seen, old), source(asked, old), restore, deletion}, "deleted before"},
		"a stale removal":                    {[]entry{source(seen, old), source(seen, edited), copied(seen, edited), copied(seen, old)}, "field optional"},
		"a restored source":                  {[]entry{source(seen, old), source(seen, edited), copied(seen, edited), restore, copied(seen, old)}, ""},
		"a loss during a gap":                {[]entry{copied(seen, old), copied(listed, "")}, "deleted before"},
		"a leak that is tried":               {[]entry{lease(""), {What: wrote, Tenant: "t1", Code: http.StatusForbidden, Body: old}}, "crossed"},
	} {
		for i := range c.history {
			c.history[i].At = start.Add(time.Duration(i) * time.Second)
		}
		err := checkSteps(c.history)
		if (err == nil) != (c.finding == "") || err != nil && !strings.Contains(err.Error(), c.finding) {
			t.Errorf("%s: found %v, want %q", name, err, c.finding)
		}
	}
}

// showThatTheChecksCanFail makes mistakes by hand. Those for the history are mended before it is checked.
func (s *soak) showThatTheChecksCanFail(t *testing.T) {
	tenant := s.tenants[0]
	s.createKey(tenant, "key-1")
	source := s.Order(tenant.Tenant, plainKind, "last", "spec: {name: last, id: last, size: 1, key: key-1, optional: here}")
	s.comeToRest()
	copied, login := s.CopyOf(tenant.Tenant, source), tenant.Secret("default", "login-last")
	for _, replica := range s.replicas {
		replica.Kill()
	}
	twin := func(kind, name, of string) testbed.Object {
		return s.Service.Create("{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: %q}, spec: {name: %s, id: %[5]s}}", s.Group, kind, name, tenant.Cluster, of)
	}
	mend := func(object testbed.Object, wrong, right string) func() {
		return func() {
			object.Patch("%s", wrong)
			object.Patch("%s", right)
		}
	}
	inHistory := func() error { return checkSteps(s.history.since(0)) }
	for _, mistake := range []struct {
		make    func()
		check   func() error
		finding string
	}{
		{mend(login, "stringData: {password: t1-1}", "stringData: {password: last}"), inHistory, "t1-1 has crossed to t0"},
		{mend(copied, "spec: {optional: null}", "spec: {optional: here}"), inHistory, "the field optional was removed"},
		{mend(copied, "spec: {node: null}", "spec: {node: node-1}"), inHistory, "the field node was removed"},
		{func() { twin(plainKind, "twin", "last").Delete() }, inHistory, "last has two copies"},
		{func() {}, inHistory, "the copy of last was deleted before its source"},
		{func() {
			for i := range quota + 1 {
				defer twin(limitedKind, fmt.Sprint("extra-", i), fmt.Sprint("extra-", i)).Delete()
			}
		}, inHistory, "t0 has passed its quota"},
		{func() { copied.Patch("spec: {optional: stray}") }, s.checkState, "the copy of last is wrong"},
		{func() { login.Patch("stringData: {password: other}") }, s.checkState, "last has the credentials of"},
		{s.Service.Secret(tenant.Cluster, "key-1").Delete, s.checkState, "shared key-1 is in use: true, but has a copy: false"},
		{source.Delete, s.checkState, "the finalizer of last is stuck"},
		{copied.Delete, s.checkState, "the counts of"},
	} {
		mistake.make()
		testbed.Eventually(t, func() error {
			found := fmt.Sprint(mistake.check())
			return testbed.Unless(strings.Contains(found, mistake.finding), "the checks do not find that %s, only: %s", mistake.finding, found)
		})
	}
}
