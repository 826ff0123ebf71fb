package fate_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/related/fate"
)

// A shop has two tenants, each with two primaries that may name one of two Secrets. The copies of
// both tenants' Secrets compete for the same two names, and the provider may own one of those.
type shop struct {
	t      *testing.T
	log    []string
	plan   *plan.Plan
	orders []*order
	// copies is by name. madeFor knows their tenant without the record, and has "" for the provider's.
	copies  map[string]*object.Object
	madeFor map[string]string
	// held has the originals with a finalizer, as tenant/name.
	held            map[string]bool
	writes, deleted int
}

type order struct {
	key object.Key
	// names is the Secret that the source asks for, or "".
	names string
	uses  uses
	copy  *object.Object
	terms []string
	// next takes one step of the pass in flight.
	next func() (struct{}, bool)
	stop func()
}

func (s *shop) require(holds bool, problem string) {
	if !holds {
		s.t.Fatalf("%s:\n%s", problem, strings.Join(s.log, "\n"))
	}
}

func (s *shop) Find(term string) (found []*object.Object) {
	for _, o := range s.orders {
		if slices.Contains(o.terms, term) {
			found = append(found, o.copy)
		}
	}
	return found
}

func (s *shop) facts(o *order) fate.Primary {
	return fate.Primary{
		Plan: s.plan, Source: keeper.Source(o.key), Copy: o.copy, Uses: o.uses, InSync: true, Copies: s,
		HasSource: always, Members: noMembers,
	}
}

func recorded(key object.Key, rec record.Record) *object.Object {
	encoded, err := rec.Encode(key, record.SizeLimit)
	utilruntime.Must(err)
	return withMetadata(map[string]any{
		"uid": key.String(), "namespace": key.Namespace, "name": key.Name,
		"annotations": map[string]any{record.Annotation: encoded},
	})
}

func (s *shop) save(o *order, list uses) {
	if !slices.Equal(o.uses, list) {
		s.log, s.writes = append(s.log, fmt.Sprintf("  %s records %s", o.key, describe(list))), s.writes+1
		o.uses, o.copy = list, recorded(o.key, record.Record{Source: new(keeper.Source(o.key)), Uses: list})
		o.terms = record.Terms(o.copy)
	}
}

func (s *shop) occupant(o *order, use record.Use) (at fate.Occupant) {
	if found := s.copies[use.Copy.Name]; found != nil {
		at = fate.Occupant{Object: found, Link: keeper.WhoseRelated(found, o.key.Tenant, use)}
	}
	return at
}

// write stores a related copy, or with nil deletes it.
func (s *shop) write(o *order, name string, rec *record.Record) {
	s.require(s.copies[name] == nil || s.madeFor[name] == o.key.Tenant, "invariant 7: another's Secret is written")
	if rec != nil {
		s.copies[name], s.madeFor[name] = recorded(object.Key{Namespace: "n", Name: name}, *rec), o.key.Tenant
		return
	}
	s.log, s.writes, s.deleted = append(s.log, fmt.Sprintf("  %s deletes %s", o.key, name)), s.writes+1, s.deleted+1
	s.require(!s.inUse(o.key.Tenant, name), "invariant 6: a copy is deleted while it is in use")
	delete(s.copies, name)
}

func (s *shop) inUse(tenant, name string) bool {
	return slices.ContainsFunc(s.orders, func(o *order) bool {
		active := func(use record.Use) bool { return use.State == record.Active && use.Copy.Name == name }
		return o.key.Tenant == tenant && slices.ContainsFunc(o.uses, active)
	})
}

// pass yields wherever another primary's pass can come between, or the agent can crash.
func (s *shop) pass(o *order, yield func(struct{}) bool) {
	found := fate.Findings{Seen: map[record.Use]fate.Sighting{}}
	if o.names != "" {
		use := newUse(supplied, "e", o.names)
		use.Copy.Name = o.names
		found.Located = uses{use}
	}
	for _, use := range slices.Concat(found.Located, o.uses) {
		seen := fate.Sighting{Original: present}
		if at := s.occupant(o, use); at.IsCopy() {
			seen.Copy = at.Object
		}
		found.Seen[use] = seen
	}
	wanted, list := s.facts(o).Survey(found)
	s.save(o, list)

	for _, use := range wanted {
		if !yield(struct{}{}) {
			return
		}
		if rec, err := s.facts(o).Join(use, keeper.Owner, s.occupant(o, use)); err == nil {
			s.held[o.key.Tenant+"/"+use.Original.Name] = true
			s.write(o, use.Copy.Name, &rec)
		}
	}
	releases := func(use record.Use) bool { return fate.Releases(use, nil) }
	for _, use := range list {
		if !yield(struct{}{}) {
			return
		}
		leave, unhold := s.facts(o).Release(use, fate.Granted)
		if step := s.facts(o).Leave(use, s.occupant(o, use), false); leave && step != (fate.Step{}) {
			s.write(o, use.Copy.Name, step.Record)
		}
		if releases(use) && unhold {
			s.require(!s.inUse(o.key.Tenant, use.Original.Name), "an original is let go while it is in use")
			delete(s.held, o.key.Tenant+"/"+use.Original.Name)
		}
	}
	if yield(struct{}{}) {
		s.save(o, slices.DeleteFunc(slices.Clone(list), releases))
	}
}

// step reports whether the pass goes on.
func (s *shop) step(o *order) bool {
	if o.next == nil {
		o.next, o.stop = iter.Pull(func(yield func(struct{}) bool) { s.pass(o, yield) })
	}
	_, more := o.next()
	if !more {
		o.next = nil
	}
	return more
}

func (s *shop) crash() {
	s.log = append(s.log, "the agent crashes")
	for _, o := range s.orders {
		if o.next != nil {
			o.stop()
			o.next = nil
		}
	}
}

// vanish takes a primary's source and copy away while the agent is down.
func (s *shop) vanish(o *order) {
	s.crash()
	s.log = append(s.log, o.key.String()+" vanishes with its copy")
	*o = order{key: o.key}
}

// sweep releases what no primary remembers.
func (s *shop) sweep() {
	census := fate.Census{
		Plan: s.plan, Keeper: keeper, Copies: s, Source: func(object.Key) *object.Object { return nil },
		Knows: func(_, _ string) bool { return true }, Doubts: func(string) fate.Doubts { return fate.Doubts{} },
	}
	for _, name := range []string{"x", "y"} {
		if copied := s.copies[name]; copied != nil {
			if stray := census.Judge(copied, s.plan.Related[0].Into()); stray.Step != (fate.Step{}) {
				s.write(&order{key: stray.Witness}, name, stray.Step.Record)
			}
		}
		for _, tenant := range []string{"a", "b"} {
			if !s.facts(&order{key: object.Key{Tenant: tenant}}).StillHeld(newUse(supplied, "e", name).Original) {
				s.require(!s.inUse(tenant, name), "an original is let go while it is in use")
				delete(s.held, tenant+"/"+name)
			}
		}
	}
}

func (s *shop) rest() {
	s.crash()
	for round, before := 0, -1; before != s.writes; round++ {
		s.require(round < 10, "the agent does not come to rest")
		before = s.writes
		s.sweep()
		for _, o := range s.orders {
			for more := true; more; {
				more = s.step(o)
			}
		}
	}
	for _, o := range s.orders {
		s.require(o.names == "" || s.copies[o.names] != nil, "a Secret gets no copy, though its name is free")
	}
	for name := range s.copies {
		tenant := s.madeFor[name]
		s.require(tenant == "" || s.inUse(tenant, name) && s.held[tenant+"/"+name], "a copy is left behind, or not held")
	}
	for original := range s.held {
		tenant, name, _ := strings.Cut(original, "/")
		s.require(s.inUse(tenant, name), "a finalizer is left behind")
	}
}

func TestModel(t *testing.T) {
	compiled, count, deleted := planWith(supplied, "e"), 1000, 0
	if testing.Short() {
		count /= 20
	}
	for seed := range count {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		s := &shop{
			t: t, plan: compiled, log: []string{fmt.Sprint("seed ", seed)},
			copies: map[string]*object.Object{}, madeFor: map[string]string{}, held: map[string]bool{},
		}
		for _, name := range []string{"a1", "a2", "b1", "b2"} {
			s.orders = append(s.orders, &order{key: object.Key{Tenant: name[:1], Name: name}})
		}
		if seed%4 == 0 {
			s.copies["x"] = present
		}
		for range 60 {
			switch o, roll := s.orders[random.IntN(4)], random.IntN(100); {
			case roll < 25:
				o.names = []string{"", "x", "y"}[random.IntN(3)]
				s.log = append(s.log, fmt.Sprintf("%s names %q", o.key, o.names))
			case roll < 30:
				s.crash()
			case roll < 32:
				s.vanish(o)
			case roll < 36:
				s.sweep()
			default:
				s.step(o)
			}
		}
		s.rest()
		deleted += s.deleted
	}
	if deleted < count/10 {
		t.Errorf("only %d copies were deleted", deleted)
	}
}
