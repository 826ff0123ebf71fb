package soak_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const finalizer = "syncagent.kcp.io/cleanup"

// comeToRest ends on valid definitions, and waits until nothing is wrong and nothing is written.
func (s *soak) comeToRest() {
	for _, kind := range kinds {
		revision := s.next()
		testbed.Eventually(s.T, func() error { return s.definitions[kind].TryPatch("spec: {" + rules(revision) + "}") })
		s.rules[kind] = fmt.Sprint("r", revision)
	}
	testbed.Eventually(s.T, func() error {
		s.revive()
		return errors.Join(s.clearOrphans(), s.resupplyKeys(), s.clearLogins(), s.checkState())
	})
	s.awaitSilence()

	// A new leader checks every object, and must find nothing to do.
	began := s.history.length()
	s.terminateLeader()
	s.awaitSilence()
	testbed.Eventually(s.T, s.checkState)
	for _, e := range s.history.since(began) {
		reports := slices.Contains([]string{"publishedresources", "tenantclusters", "events"}, e.Resource)
		testbed.Must(s.T, testbed.Unless(!e.changes() || reports, "a write at rest: %s %s", e, e.Body))
	}
	s.lastRest = s.history.length()
}

// awaitSilence counts the renewals of the lease since the last write, until they span more than any pause of the status.
func (s *soak) awaitSilence() {
	const renewals = 14
	began := s.history.length()
	testbed.Eventually(s.T, func() error {
		s.revive()
		var last entry
		silent := 0
		for _, e := range s.history.since(began) {
			if e.changes() {
				last, silent = e, 0
			} else if e.Resource == "leases" && e.succeeded() {
				silent++
			}
		}
		return testbed.Unless(silent >= renewals, "the writes do not end: %s %s", last, last.Body)
	})
}

// A survey is one tenant's objects on both sides. The first two are by kind, and all then by name.
type survey struct {
	sources, copies         map[string]map[string]document
	secrets, serviceSecrets map[string]document
}

func (s *soak) survey(t tenant) (found survey, failed error) {
	list := func(collection testbed.Object, by string) map[string]document {
		all, err := collection.TryList("")
		failed = errors.Join(failed, err)
		named := map[string]document{}
		for _, object := range all {
			named[object.Get(by).Str] = document(object.Raw)
		}
		return named
	}
	found.sources, found.copies = map[string]map[string]document{}, map[string]map[string]document{}
	for _, kind := range kinds {
		found.copies[kind] = list(s.Copies(kind).Named(t.Cluster, ""), "spec.name")
		found.sources[kind] = list(t.Object(s.Group+"/v1", kind, "default", ""), "spec.name")
	}
	found.secrets, found.serviceSecrets = list(t.Secret("default", ""), "metadata.name"), list(s.Service.Secret(t.Cluster, ""), "metadata.name")
	return found, failed
}

// checkState returns everything that is wrong now.
func (s *soak) checkState() error {
	var found problems
	sources, copies := map[string]int{}, map[string]int{}
	for _, t := range s.tenants {
		objects, err := s.survey(t)
		if err != nil {
			return err
		}
		s.checkTenant(&found, t, objects)
		for _, kind := range kinds {
			sources[kind] += len(objects.sources[kind])
			copies[kind] += len(objects.copies[kind])
		}
	}
	for kind, definition := range s.definitions {
		def, err := definition.TryGet()
		if err != nil {
			return err
		}
		status, count := def.Get("status"), func(state string) int { return int(def.Get("status.objects." + state).Int()) }
		found.unless(status.Get("runningGeneration").Int() == def.Get("metadata.generation").Int() &&
			status.Get(`conditions.#(status!="True")#|#`).Int() == 0 && !status.Get("warnings").Exists(),
			"%s is not in order: %s", kind, status.Get("{conditions,warnings,runningGeneration}|@ugly"))
		found.unless(count("synced") == copies[kind] && count("waiting") == sources[kind]-copies[kind] && count("failing")+count("orphans") == 0,
			"the counts of %s, with %d sources and %d copies, are %s", kind, sources[kind], copies[kind], status.Get("{objects,failures,waiting}|@ugly"))
		found.unless(status.Get("bindings.[total,lagging]").Raw == fmt.Sprintf("[%d,0]", len(s.tenants)-1), "the bindings of %s are %s", kind, status.Get("bindings"))
	}
	return errors.Join(append(found, s.cluster.Registration.Has(testbed.Condition("Ready", "status"), "True"))...)
}

func (s *soak) checkTenant(found *problems, t tenant, objects survey) {
	usedKeys, usedLogins := map[string]bool{}, map[string]bool{}
	for _, kind := range kinds {
		copies := maps.Clone(objects.copies[kind])
		for name, source := range objects.sources[kind] {
			id, copied, login := versionOf(source).id, copies[name], loginOf(source)
			delete(copies, name)
			usedLogins[login] = true // A restore can bring back those of a source that then has to wait.
			found.unless(!source.get("metadata.deletionTimestamp").Exists(), "the finalizer of %s is stuck", id)
			if copied == "" {
				found.unless(kind == limitedKind && len(objects.copies[kind]) == quota, "%s has no copy", id)
				continue
			}
			want := source.get("spec").Value().(map[string]any)
			want["rule"], want[operatorsField] = s.rules[kind], "node-1"
			found.unless(reflect.DeepEqual(copied.get("spec").Value(), want), "the copy of %s is wrong: %s, want %v", id, copied.get("spec"), want)
			found.unless(source.get("status.[id,size]").Raw == source.get("spec.[id,size]").Raw, "%s has the wrong status: %s", id, source.get("status"))
			found.unless(password(objects.secrets[login]) == id, "%s has the credentials of %q", id, password(objects.secrets[login]))
			usedKeys[source.get("spec.key").Str] = true
		}
		for _, copied := range copies {
			found.unless(false, "the copy of %s has outlived its source", versionOf(copied).id)
		}
	}

	for _, name := range keyNames {
		original, copied := objects.secrets[name], objects.serviceSecrets[name]
		wanted, finalizers := usedKeys[name] && original != "", original.get("metadata.finalizers").Raw
		found.unless(!original.get("metadata.deletionTimestamp").Exists(), "the finalizer of %s's %s is stuck", t.name, name)
		found.unless(strings.Contains(finalizers, finalizer) == wanted, "%s's %s is in use: %t, but has the finalizers %s", t.name, name, wanted, finalizers)
		found.unless((copied != "") == wanted, "%s's shared %s is in use: %t, but has a copy: %t", t.name, name, wanted, copied != "")
		found.unless(!wanted || password(copied) == password(original), "the copy of %s's %s holds %q", t.name, name, password(copied))
	}
	for name := range objects.secrets {
		found.unless(!strings.HasPrefix(name, "login-") || usedLogins[name], "%s's %s was left behind", t.name, name)
	}
}
