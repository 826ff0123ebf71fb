package soak_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// All tenants use the same few names, so anything that crosses between them lands on something.
var (
	kinds       = []string{"Widget", "Gadget"}
	sourceNames = []string{"a", "b", "c", "d", "e"}
	keyNames    = []string{"key-1", "key-2", "key-3"}
)

const related = `related: [{identifier: key, origin: kcp, kind: Secret, object: {reference: {path: spec.key}}},
	{identifier: login, origin: service, kind: Secret, cleanup: true, object: {template: {template: "login-{{ .Object.spec.id }}"}}}]`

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

// actAsTenant deletes only the version that it has read. A plain deletion ignores a finalizer
// that is added while it is under way, and the orphan that this leaves is none of the agent's doing.
func (s *soak) actAsTenant(ctx context.Context, tenant *testbed.Tenant, random *rand.Rand) {
	repeat(ctx, 200*time.Millisecond, func() {
		round := s.next()
		kind, key := pick(random, kinds), tenant.Secret("default", pick(random, keyNames))
		source := tenant.Object(s.Group+"/v1", kind, "default", pick(random, sourceNames))
		switch random.IntN(12) {
		case 0, 1, 2:
			s.tryCreate(tenant.Client, "{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: default}, spec: {id: %s-%d, size: 0, key: %s}}",
				s.Group, kind, source.Name, tenant.Name, round, key.Name)
		case 3, 4:
			_ = source.TryPatch(fmt.Sprintf("spec: {size: %d, optional: %s}", round, pick(random, []string{"null", "here", "{nested: 1}"})))
		case 5:
			_ = source.TryPatch("spec: {key: " + key.Name + "}")
		case 6, 7:
			_ = source.TryDeleteAsRead()
		case 8, 9:
			s.tryCreate(tenant.Client, "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: default}, stringData: {password: %s}}", key.Name, tenant.Name)
		case 10:
			_ = key.TryPatch(fmt.Sprintf("stringData: {password: %s-%d}", tenant.Name, round))
		case 11:
			_ = key.TryDeleteAsRead()
		}
	})
}

func rules(revision int64) string {
	return fmt.Sprintf(`naming: {name: "r%d-{{ .Object.spec.id }}"}, mutation: {spec: [{regex: {path: spec.rule, replacement: r%[1]d}}]}`, revision)
}

// actAsProvider keeps changing the naming, under which a second copy would show, and sometimes breaks it.
func (s *soak) actAsProvider(ctx context.Context, random *rand.Rand) {
	repeat(ctx, 1500*time.Millisecond, func() {
		round := s.next()
		_ = s.definitions[pick(random, kinds)].TryPatch("spec: {" + pick(random, []string{rules(round), rules(round), `naming: {name: "{{"}`}) + "}")
	})
}

// actAsOperator gives each copy credentials and a status that name it.
func (s *soak) actAsOperator(ctx context.Context, witness *checker) {
	repeat(ctx, 250*time.Millisecond, func() {
		for _, kind := range kinds {
			copies, _ := s.Copies(kind).TryList("")
			witness.witness(copies)
			for _, copied := range copies {
				if copied.Get("status.[id,size]").Raw == copied.Get("spec.[id,size]").Raw {
					continue
				}
				namespace, id := copied.Get("metadata.namespace").Str, copied.Get("spec.id").Str
				s.tryCreate(s.Service, "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %q}, stringData: {password: %s}}", loginOf(copied), namespace, id)
				if _, err := s.Service.Secret(namespace, loginOf(copied)).TryGet(); err == nil {
					_ = s.Copies(kind).Named(namespace, copied.Get("metadata.name").Str).TryPatch(fmt.Sprintf("status: {id: %s, size: %s}", id, copied.Get("spec.size")), "status")
				}
			}
		}
	})
}
