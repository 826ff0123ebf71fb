package soak_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const (
	plainKind, limitedKind = "Widget", "Gadget"
	// quota is how many of the limited kind a tenant may have.
	quota = 3
	// operatorsField is in the spec of copies, and no tenant sets it.
	operatorsField = "node"

	specSchema = `{type: object, properties: {name: {type: string}, id: {type: string}, size: {type: integer}, key: {type: string},
		rule: {type: string}, node: {type: string}, optional: {x-kubernetes-preserve-unknown-fields: true}}}`
	related = `related: [{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.key}}},
		{identifier: login, origin: service, kind: Secret, cleanup: true, object: {template: {template: "login-{{ .Object.spec.id }}"}}}]`
)

// All tenants use the same few names, so anything that crosses between them lands on something.
var (
	kinds       = []string{plainKind, limitedKind}
	sourceNames = []string{"a", "b", "c", "d", "e"}
	keyNames    = []string{"key-1", "key-2", "key-3"}
)

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

func pick[V any](random *rand.Rand, choices []V) V { return choices[random.IntN(len(choices))] }

// repeat acts until ctx ends. The actors ignore errors, since servers are down at times.
func repeat(ctx context.Context, interval time.Duration, act func()) {
	for ctx.Err() == nil {
		act()
		time.Sleep(interval)
	}
}

func (s *soak) tryCreate(client *testbed.Client, format string, arguments ...any) {
	_, _ = client.TryCreate(testbed.Documents(s.T, fmt.Sprintf(format, arguments...))[0])
}

func (s *soak) createKey(t tenant, name string) {
	s.tryCreate(t.Client, "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: default}, stringData: {password: %s-%d}}", name, t.name, s.next())
}

// noteSource reads a source into the history, which a watch with a gap might not, and reports whether it exists.
func (s *soak) noteSource(what happening, t tenant, source testbed.Object) bool {
	found, err := source.TryGet()
	if err == nil {
		s.history.note(entry{What: what, Tenant: t.name, Resource: source.Resource.Resource, Object: document(found.Get("{spec,metadata.deletionTimestamp}").Raw)})
	}
	return err == nil
}

// actAsTenant deletes as kubectl does, with no precondition, and at times in the instant after a creation.
func (s *soak) actAsTenant(ctx context.Context, t tenant, random *rand.Rand) {
	repeat(ctx, 250*time.Millisecond, func() {
		round := s.next()
		kind, key := pick(random, kinds), t.Secret("default", pick(random, keyNames))
		source := t.Object(s.Group+"/v1", kind, "default", pick(random, sourceNames))
		create := func() {
			s.tryCreate(t.Client, "{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: default}, spec: {name: %[3]s, id: %s-%d, size: %[5]d, key: %s}}",
				s.Group, kind, source.Name, t.name, round, key.Name)
		}
		edit := func(fields string) {
			_ = source.TryPatch(fmt.Sprintf("spec: {size: %d, %s}", round, fields))
			s.noteSource(seen, t, source)
		}
		remove := func() {
			if s.noteSource(asked, t, source) {
				_ = source.TryDelete()
			}
		}
		switch random.IntN(16) {
		case 0, 1, 2, 3, 4:
			create()
			s.noteSource(seen, t, source)
		case 5, 6:
			edit("optional: " + pick(random, []string{"null", "here", "{nested: 1}"}))
		case 7, 8:
			edit(fmt.Sprintf("%s: %s", addedField(s.addedFields.Load()), pick(random, []string{"null", "true", "true"})))
		case 9:
			edit("key: " + key.Name)
		case 10:
			create()
			remove()
		case 11:
			remove()
		case 12, 13:
			s.createKey(t, key.Name)
		case 14:
			_ = key.TryPatch(fmt.Sprintf("stringData: {password: %s-%d}", t.name, round))
		case 15:
			_ = key.TryDelete()
		}
	})
}

// addedField names the field that a schema change has brought.
func addedField(change int64) string { return fmt.Sprint("added", change) }

func rules(revision int64) string {
	return fmt.Sprintf(`naming: {name: "r%d-{{ .Object.spec.id }}"}, mutation: {spec: [{regex: {path: spec.rule, replacement: r%[1]d}}]}`, revision)
}

// actAsProvider keeps changing the naming, under which a second copy would show, and sometimes breaks it.
// It edits the limited kind less often, since a quota gives out nothing for some seconds after that.
func (s *soak) actAsProvider(ctx context.Context, random *rand.Rand) {
	repeat(ctx, 3*time.Second, func() {
		round, kind := s.next(), pick(random, []string{plainKind, plainKind, plainKind, plainKind, limitedKind})
		_ = s.definitions[kind].TryPatch("spec: {" + pick(random, []string{rules(round), rules(round), `naming: {name: "{{"}`}) + "}")
	})
}

// actAsOperator gives each copy a field of its own, credentials, and a status that names it.
func (s *soak) actAsOperator(ctx context.Context) {
	repeat(ctx, 250*time.Millisecond, func() {
		for _, kind := range kinds {
			copies, _ := s.Copies(kind).TryList("")
			for _, found := range copies {
				copied := s.Copies(kind).Named(found.Get("metadata.namespace").Str, found.Get("metadata.name").Str)
				id, login := found.Get("spec.id").Str, loginOf(document(found.Raw))
				if found.Get("status.[id,size]").Raw == found.Get("spec.[id,size]").Raw {
					continue
				}
				s.tryCreate(s.Service, "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %q}, stringData: {password: %s}}", login, copied.Namespace, id)
				if _, err := s.Service.Secret(copied.Namespace, login).TryGet(); err == nil && copied.TryPatch("spec: {"+operatorsField+": node-1}") == nil {
					_ = copied.TryPatch(fmt.Sprintf("status: {id: %s, size: %s}", id, found.Get("spec.size")), "status")
				}
			}
		}
	})
}

// loginOf returns the name of the Secret that the operator makes for a source or copy.
func loginOf(object document) string { return "login-" + object.get("spec.id").Str }
