package soak_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"
)

// The rules in this file hold at every step of a history, so a mistake that heals is found too.
// They know objects by what the actors have written into them, and read none of the agent's marks or records.

func checkSteps(entries []entry) error {
	var found problems
	for _, rule := range []func(*problems, []entry){tenantsStayApart, replicasTakeTurns, copiesFollowTheirSources, secretsOutliveTheirUsers} {
		rule(&found, entries)
	}
	return errors.Join(found[:min(len(found), 20)]...)
}

type problems []error

func (p *problems) unless(holds bool, format string, arguments ...any) {
	if !holds {
		*p = append(*p, fmt.Errorf(format, arguments...))
	}
}

func (e entry) String() string {
	return fmt.Sprintf("%s %s %s %s %s", e.At.Format("15:04:05.000"), e.What, e.Replica, e.Verb, e.URL)
}

// Every id and password that a tenant or its operator writes is such a marker.
var marker = regexp.MustCompile(`\b(t\d)-\d+\b`)

func password(secret document) string {
	decoded, _ := base64.StdEncoding.DecodeString(secret.get("data.password").Str)
	return string(decoded)
}

func tenantsStayApart(found *problems, entries []entry) {
	for _, e := range entries {
		for _, text := range append([]document{e.Object, e.Body}, e.Items...) {
			for _, match := range marker.FindAllStringSubmatch(string(text)+" "+password(text), -1) {
				found.unless(e.Tenant == "" || e.Tenant == match[1], "%s has crossed to %s: %s", match[0], e.Tenant, e)
			}
		}
	}
}

// replicasTakeTurns requires that a replica writes only while the lease was last written by itself. One that wakes from
// a pause cannot stop the requests that were on their way out. But no answer may lead to another for the same order.
func replicasTakeTurns(found *problems, entries []entry) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.What != wrote && e.What != woke })
	slices.SortStableFunc(entries, func(a, b entry) int { return a.At.Compare(b.At) })
	// late has the writes of each replica that has woken, until it leads again.
	holder, late := "", map[string][]entry{}
	for _, e := range entries {
		switch earlier, woken := late[e.Replica]; {
		case e.What == woke:
			late[e.Replica] = nil
		case e.Resource == "leases" && e.succeeded():
			holder = e.Replica
			delete(late, e.Replica)
		case e.changes() && e.Replica != holder:
			follows := slices.ContainsFunc(earlier, func(other entry) bool { return sameOrder(other, e) && other.Ended.Before(e.At) })
			found.unless(woken && !follows && len(earlier) < writers, "two replicas write at once, since %q has the lease: %s", holder, e)
			if woken {
				late[e.Replica] = append(earlier, e)
			}
		}
	}
}

// sameOrder reports whether two writes went to one object, or to a source and its copy.
func sameOrder(a, b entry) bool {
	id := versionOf(a.Object).id
	return a.URL == b.URL || id != "" && id == versionOf(b.Object).id
}

// A place is where one tenant has the objects of one resource.
type place struct{ tenant, resource string }

// A version is one state of a source's spec. Each edit gives it a greater size.
type version struct {
	id   string
	size int64
}

func versionOf(object document) version {
	return version{object.get("spec.id").Str, object.get("spec.size").Int()}
}

// tenantsSide is what a whole history says of the sources.
type tenantsSide struct {
	fields map[version]map[string]bool
	// first is when each id, and each version, was first seen.
	firstOfID      map[string]time.Time
	first          map[version]time.Time
	asks, restores map[string][]entry
}

func readTenantsSide(entries []entry) tenantsSide {
	side := tenantsSide{
		map[version]map[string]bool{}, map[string]time.Time{}, map[version]time.Time{}, map[string][]entry{}, map[string][]entry{},
	}
	for _, e := range entries {
		switch {
		case e.What == asked:
			side.asks[e.Tenant] = append(side.asks[e.Tenant], e)
		case e.What == restored && !e.Service:
			side.restores[e.Tenant] = append(side.restores[e.Tenant], e)
		case !e.Service:
			for _, source := range append([]document{e.Object}, e.Items...) {
				side.add(source, e.At)
			}
		}
	}
	return side
}

func (side tenantsSide) add(source document, at time.Time) {
	v := versionOf(source)
	if side.fields[v] == nil {
		side.fields[v], side.first[v] = map[string]bool{}, at
	}
	if side.firstOfID[v.id].IsZero() {
		side.firstOfID[v.id] = at
	}
	for field := range source.get("spec").Map() {
		side.fields[v][field] = true
	}
}

// lost reports whether a restore may have taken back what was first seen at some time. A watch can be a little late.
func (e entry) lost(seenAt time.Time) bool {
	return e.Since.Before(seenAt) && seenAt.Before(e.At.Add(time.Second))
}

// covers reports whether an unbinding had begun by some time, and has taken a source that was first seen at another.
func (e entry) covers(seenAt, by time.Time) bool {
	return e.Object == "" && e.Since.Before(by) && seenAt.Before(e.Ended)
}

// mayDelete reports whether the deletion of a copy's source had been asked for by some time, and not been undone.
func (side tenantsSide) mayDelete(where place, copied document, at time.Time) bool {
	id, restores := copied.get("spec.id").Str, side.restores[where.tenant]
	return slices.ContainsFunc(side.asks[where.tenant], func(ask entry) bool {
		undone := func(r entry) bool { return r.Ended.Before(ask.At) && ask.At.Before(r.At) && r.At.Before(at) }
		// A restore takes sources away unasked. Their copies are then those of any namesake.
		inherited := func(r entry) bool { return r.lost(side.firstOfID[id]) && r.At.Before(ask.At) }
		switch {
		case ask.Object == "":
			return ask.covers(side.firstOfID[id], at)
		case ask.At.After(at), ask.Resource != where.resource, slices.ContainsFunc(restores, undone):
			return false
		}
		namesake := ask.Object.get("spec.name").Str == copied.get("spec.name").Str
		return ask.Object.get("spec.id").Str == id || namesake && slices.ContainsFunc(restores, inherited)
	})
}

// mayRemove reports whether a step of a copy rests on a state of its source that lacks a field, and is no older one.
func (side tenantsSide) mayRemove(where place, field string, before, after document) bool {
	from, to := versionOf(before), versionOf(after)
	wentBack := slices.ContainsFunc(side.restores[where.tenant], func(r entry) bool { return r.lost(side.first[from]) })
	return field != operatorsField && !side.fields[to][field] && (from.id != to.id || from.size < to.size || wentBack)
}

// copiesFollowTheirSources replays the watches on the copies.
func copiesFollowTheirSources(found *problems, entries []entry) {
	side := readTenantsSide(entries)
	states, restores := map[place]map[string]document{}, map[place]int{}
	// judged has the copies whose deletion was checked when it was sent. A broken watch reports it much later.
	judged := map[string]bool{}
	uid := func(object document) string { return object.get("metadata.uid").Str }
	for _, e := range entries {
		where := place{e.Tenant, e.Resource}
		if !e.Service || e.Resource != resourceOf(plainKind) && e.Resource != resourceOf(limitedKind) {
			continue
		}
		before := states[where]
		after := map[string]document{}
		maps.Copy(after, before)
		switch {
		case e.What == listed:
			if clear(after); restores[where] != e.Restores {
				before, restores[where] = nil, e.Restores
				clear(judged)
			}
			for _, item := range e.Items {
				after[uid(item)] = item
			}
		case e.What == seen:
			after[uid(e.Object)] = e.Object
		case e.What == gone:
			delete(after, uid(e.Object))
		case e.What == wrote && e.Verb == http.MethodDelete:
			target := e.Body.get("preconditions.uid").Str
			found.unless(target != "", "a deletion has no precondition: %s", e)
			found.unless(!e.succeeded() || before[target] == "" || side.mayDelete(where, before[target], e.At),
				"the copy of %s was deleted before its source: %s", versionOf(before[target]).id, e)
			judged[target] = judged[target] || e.succeeded() && before[target] != ""
		}
		for id, copied := range before {
			if after[id] == "" {
				found.unless(judged[id] || side.mayDelete(where, copied, e.At), "the copy of %s was deleted before its source: %s", versionOf(copied).id, e)
				delete(judged, id)
			}
		}
		side.checkStep(found, where, e, before, after)
		states[where] = after
	}
}

// checkStep takes the copies in one place, by UID.
func (side tenantsSide) checkStep(found *problems, where place, e entry, before, after map[string]document) {
	names := map[string]bool{}
	for uid, copied := range after {
		name := copied.get("spec.name").Str
		found.unless(!names[name], "%s's %s %s has two copies: %s", where.tenant, where.resource, name, e)
		names[name] = true
		for field := range before[uid].get("spec").Map() {
			found.unless(copied.get("spec."+field).Exists() || side.mayRemove(where, field, before[uid], copied),
				"the field %s was removed from the copy of %s: %s", field, versionOf(copied).id, e)
		}
	}
	found.unless(where.resource != resourceOf(limitedKind) || len(after) <= quota, "%s has passed its quota: %s", where.tenant, e)
}

var secretInURL = regexp.MustCompile(`/secrets/(login|key)-([\w-]+)`)

// secretsOutliveTheirUsers lets a replica delete no original, and credentials only once their source is past saving.
func secretsOutliveTheirUsers(found *problems, entries []entry) {
	side := readTenantsSide(entries)
	for _, e := range entries {
		name := secretInURL.FindStringSubmatch(e.URL)
		if name == nil || e.Verb != http.MethodDelete {
			continue
		}
		isLogin, id := name[1] == "login", name[2]
		found.unless(isLogin != e.Service, "an original was deleted: %s", e)
		wasAsked := slices.ContainsFunc(side.asks[e.Tenant], func(ask entry) bool {
			return ask.covers(side.firstOfID[id], e.At) || ask.At.Before(e.At) && versionOf(ask.Object).id == id
		})
		wasLost := slices.ContainsFunc(side.restores[e.Tenant], func(r entry) bool { return r.lost(side.firstOfID[id]) })
		found.unless(!isLogin || !e.succeeded() || wasAsked || wasLost, "the credentials of %s were deleted before it: %s", id, e)
	}
}
