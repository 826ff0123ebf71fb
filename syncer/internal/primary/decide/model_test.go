package decide_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// The model plays random histories against the real decisions. This file has the world and the invariants,
// and model_agent_test.go the agent that takes the steps.

var (
	firstSeed = flag.Uint64("model.seed", 1, "the seed of the first history")
	histories = flag.Uint64("model.histories", 2000, "how many histories to play")
)

// A store is one side's objects. It never changes, so a cache is just an earlier store.
type store map[object.Key]*object.Object

func (s store) sorted() []*object.Object {
	return slices.SortedFunc(maps.Values(s), func(a, b *object.Object) int { return a.Compare(b.Key) })
}

// A server holds every state that it has had.
type server struct{ states []store }

func (s *server) live() store { return s.states[len(s.states)-1] }

type world struct {
	t      *testing.T
	random *rand.Rand
	log    []string
	// reached counts what has happened in all histories, so that a model which has gone idle fails.
	reached map[string]int

	now              time.Time
	serial           int64
	tenants, service server
	agent            agent
	// naming chooses one of the rules in [world.place].
	naming int
	// late is a creation that the agent has given up on, and that is still on its way.
	late func()
	// madeFor holds, by UID, the source that each copy was made for or adopted by.
	madeFor map[types.UID]object.Key
	// derived holds what the operator has made from copies.
	derived map[types.UID]bool
}

var modelSources = []object.Key{sourceKey, {Tenant: "b", Namespace: "default", Name: "db"}}

// place puts both tenants' copies under one name in one of its three rules.
func (w *world) place(source object.Key) object.Key {
	rules := []object.Key{{Namespace: source.Tenant, Name: "db"}, {Namespace: source.Tenant, Name: "renamed"}, copyKey}
	return rules[w.naming]
}

func (w *world) note(format string, arguments ...any) {
	w.log = append(w.log, fmt.Sprintf(format, arguments...))
}

func (w *world) require(holds bool, invariant string) {
	if !holds {
		w.t.Fatalf("%s:\n%s", invariant, strings.Join(w.log, "\n"))
	}
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

// put stores a new version as a server would. A deleted object goes with its last finalizer.
func (w *world) put(on *server, obj *object.Object, edits ...edit) *object.Object {
	w.serial++
	version := fmt.Sprint(w.serial)
	edits = append(edits, set("metadata.resourceVersion", version), identified(cmp.Or(string(obj.UID), version)))
	obj = edited(obj, edits...)
	next := maps.Clone(on.live())
	next[obj.Key] = obj
	if obj.Terminating() && len(obj.Finalizers()) == 0 {
		delete(next, obj.Key)
	}
	on.states = append(on.states, next)
	return obj
}

func (w *world) copiesOf(source object.Key) []*object.Object {
	other := func(obj *object.Object) bool { return w.madeFor[obj.UID] != source }
	return slices.DeleteFunc(w.service.live().sorted(), other)
}

func retained(copied *object.Object) bool { return copied.Annotation(record.RetainedAnnotation) != "" }

const theirFinalizer = "example.com/theirs"

func toggleFinalizer(u *unstructured.Unstructured) {
	finalizers := u.GetFinalizers()
	if i := slices.Index(finalizers, theirFinalizer); i >= 0 {
		u.SetFinalizers(slices.Delete(finalizers, i, i+1))
	} else if u.GetDeletionTimestamp() == nil {
		u.SetFinalizers(append(finalizers, theirFinalizer))
	}
}

// tenantActs sets spec.size to ever larger numbers, so a smaller one on a copy is a lost update.
func (w *world) tenantActs(key object.Key) {
	source, size := w.tenants.live()[key], set("spec.size", w.serial)
	switch roll := w.random.IntN(10); {
	case source == nil:
		w.note("%s is ordered", key)
		w.put(&w.tenants, build(key, nil, size, set("spec.colour", "tenant's"), set("spec.tenant", key.Tenant)))
	case roll < 4:
		w.note("%s is edited", key)
		w.put(&w.tenants, source, size)
	case roll < 7 && !source.Terminating():
		w.note("%s is deleted", key)
		w.put(&w.tenants, source, deletedAt(w.now))
	case roll < 7:
		w.note("%s is forced out", key)
		w.put(&w.tenants, source, set("metadata.finalizers", nil))
	case roll < 8:
		w.note("%s forges the marks of its neighbour's copy", key)
		forged := copyBy(keeper, modelSources[1-slices.Index(modelSources, key)], "forged").Content()
		w.put(&w.tenants, source, set("metadata.labels", object.Labels.Map(forged)),
			set("metadata.annotations", object.Annotations.Map(forged)))
	default:
		w.note("%s gains or loses a finalizer", key)
		w.put(&w.tenants, source, toggleFinalizer)
	}
}

func (w *world) providerActs(key object.Key) {
	copies := w.copiesOf(key)
	switch roll := w.random.IntN(10); {
	case len(copies) == 0 && roll < 2 && w.service.live()[w.place(key)] == nil:
		w.note("the provider makes its own %s", w.place(key))
		w.put(&w.service, build(w.place(key), nil, set("spec.tuned", true)))
	case len(copies) == 0:
	case roll < 5:
		w.note("the operator edits %s", copies[0].Key)
		w.put(&w.service, copies[0], set("spec.tuned", w.serial), set("spec.colour", "operator's"),
			set("status.of", key.Tenant), toggleFinalizer)
	case roll < 8:
		w.note("the operator passes the metadata of %s on to another object", copies[0].Key)
		child := build(object.Key{Namespace: "children", Name: key.Tenant}, copies[0].Content(), identified(""),
			set("metadata.deletionTimestamp", nil), set("metadata.ownerReferences", []any{map[string]any{"controller": true}}))
		if w.chance(50) {
			child = edited(child, annotated(record.Annotation, ""))
		}
		w.derived[w.put(&w.service, child).UID] = true
	default:
		w.note("the provider deletes %s", copies[0].Key)
		w.put(&w.service, copies[0], deletedAt(w.now))
	}
}

// checkWrite holds a write of the agent, made for a source, against the invariants. before is nil for a creation.
func (w *world) checkWrite(source object.Key, action decide.Action, before, after *object.Object) {
	w.reached[string(action)]++
	same := func(path string) bool { return before == nil || before.Field(path).Raw == after.Field(path).Raw }
	w.require(same(`metadata.finalizers.#(=="`+theirFinalizer+`")`), "invariant 2: another's finalizer is lost")
	if after.Tenant != "" {
		w.require(after.Key == source, "invariant 7: another source is written")
		w.require(same("spec"), "invariant 9: a source follows its copy")
		w.require(cmp.Or(after.Field("status.of").Str, source.Tenant) == source.Tenant, "invariant 7: a status crosses over")
		return
	}

	w.require(!w.derived[after.UID], "invariant 9: what was made from a copy is taken for it")
	if _, linked := w.madeFor[after.UID]; before == nil || !linked && action == decide.Adopt && w.agent.AdoptUnlinked {
		w.madeFor[after.UID] = source
	}
	w.require(w.madeFor[after.UID] == source, "invariant 7: an object of another tenant or the provider is written")
	w.require(keeper.Whose(after).Source == source, "invariant 7: the record names another source")
	w.require(after.Label(record.TenantLabel) == source.Tenant, "invariant 7: the marks name another tenant")
	w.require(same("spec.tuned") && same("spec.colour") && same("status"), "invariant 3: the operator's edit is undone")
	if before != nil {
		w.require(after.Field("spec.size").Int() >= before.Field("spec.size").Int(), "invariant 2: an edit is undone")
	}
	if !same("metadata.deletionTimestamp") {
		w.require(!w.agent.Retain, "invariant 6: a copy is deleted under Retain")
		w.require(!retained(before), "invariant 6: a retained copy is deleted")
		w.require(slices.ContainsFunc(w.tenants.states[w.agent.pass.began:], func(state store) bool {
			return state[source] != nil && state[source].Terminating()
		}), "invariant 6: a copy is deleted although its source was not")
	}
}

func (w *world) play() {
	for range 120 {
		switch roll, key := w.random.IntN(100), modelSources[w.random.IntN(2)]; {
		case roll < 10:
			w.tenantActs(key)
		case roll < 15:
			w.providerActs(key)
		case roll < 18:
			w.restart()
		case roll < 26:
			w.agent.sources.advance(w.random.IntN(4))
			w.agent.copies.advance(w.random.IntN(4))
		case roll < 29:
			w.wait(time.Duration(w.random.IntN(3)) * decide.Grace)
		default:
			w.step(key, true)
		}
		for _, key := range modelSources {
			w.require(len(w.copiesOf(key)) <= 1, "invariant 9: a source has two copies")
		}
	}
}

// wait delivers a late creation, which by assumption takes less than [decide.Grace].
func (w *world) wait(duration time.Duration) {
	if w.late != nil {
		w.late()
	}
	w.late, w.now = nil, w.now.Add(duration)
}

// rest lets the agent work without faults, and checks where it ends up.
func (w *world) rest() {
	w.note("the faults end")
	for w.agent.pass != nil {
		w.step(object.Key{}, false)
	}
	for round, writes := 0, int64(-1); writes != w.serial; round++ {
		w.require(round < 10, "the agent does not come to rest")
		w.wait(2 * decide.Grace)
		writes = w.serial
		for _, key := range modelSources {
			w.agent.sources.advance(math.MaxInt16)
			w.agent.copies.advance(math.MaxInt16)
			for w.step(key, false); w.agent.pass != nil; {
				w.step(key, false)
			}
		}
	}
	for key, source := range w.tenants.live() {
		switch copies := w.copiesOf(key); {
		case len(copies) == 1 && copies[0].Terminating(): // The operator's finalizer holds it.
		case source.Terminating():
			w.require(!slices.Contains(source.Finalizers(), record.Finalizer), "a deleted source is never released")
		case len(copies) == 0:
			w.require(w.service.live()[w.place(key)] != nil, "a source gets no copy, though its name is free")
		default:
			adopted := !copies[0].Field("spec.tenant").Exists()
			w.require(adopted || copies[0].Field("spec.size").Raw == source.Field("spec.size").Raw, "a copy stays behind")
		}
	}
}

func TestModel(t *testing.T) {
	reached, count := map[string]int{}, *histories
	if testing.Short() {
		count /= 20
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		w := &world{
			t: t, random: rand.New(rand.NewPCG(seed, 0)), reached: reached, now: now,
			tenants: server{[]store{{}}}, service: server{[]store{{}}},
			madeFor: map[types.UID]object.Key{}, derived: map[types.UID]bool{},
		}
		w.note("-model.seed=%d -model.histories=1", seed)
		w.restart()
		w.play()
		w.rest()
	}
	for _, event := range []string{
		"hold", "create", "update", "adopt", "carry status", "retain", "delete", "release",
		"lost reply", "late creation", "conflict", "crash within a pass",
	} {
		if reached[event] < int(count/100) {
			t.Errorf("%q happened only %d times", event, reached[event])
		}
	}
}
