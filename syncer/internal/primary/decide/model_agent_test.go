package decide_test

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/primary/decide"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// A cache is an earlier state of a server, overlaid with the newer answers to the agent's requests.
type cache struct {
	server *server
	// position is the state that the watch has reached, and horizon the one at which the agent began.
	position, horizon int
	answers           map[object.Key]answer
}

type answer struct {
	obj      *object.Object
	position int
}

func (c *cache) advance(states int) { c.position = min(c.position+states, len(c.server.states)-1) }

func (c *cache) remember(obj *object.Object) {
	c.answers[obj.Key] = answer{obj, len(c.server.states) - 1}
}

func (c *cache) view() store {
	view := maps.Clone(c.server.states[c.position])
	for key, answer := range c.answers {
		if answer.position > c.position {
			view[key] = answer.obj
		}
	}
	return view
}

func (c *cache) Find(term string) []*object.Object {
	return slices.DeleteFunc(c.view().sorted(), func(obj *object.Object) bool {
		return !slices.Contains(record.Terms(obj), term)
	})
}

// confirm is a read from the server.
func (c *cache) confirm(obj *object.Object) error {
	live := c.server.live()[obj.Key]
	if live != nil {
		c.remember(live)
	}
	if live == nil || live.Version != obj.Version {
		return failure.ErrStale
	}
	return nil
}

// An agent is all that a crash loses.
type agent struct {
	decide.Policy

	sources, copies *cache
	began           time.Time
	memory          map[object.Key]decide.Memory
	known           map[object.Key]bool
	// located holds the sources whose copy has been in the cache.
	located map[object.Key]types.UID
	pass    *pass
}

type pass struct {
	facts
	key  object.Key
	errs []error
	// began is the state of the tenants' server at the start.
	began int
}

// restart puts a standby in the agent's place. Its caches may be behind, and its rules may differ.
func (w *world) restart() {
	if w.agent.pass != nil {
		w.reached["crash within a pass"]++
	}
	if w.late == nil { // Under a new name, a creation that is still on its way would make a second copy.
		w.naming = w.random.IntN(3)
	}
	warm := func(s *server) *cache {
		horizon := len(s.states) - 1
		return &cache{s, max(0, horizon-w.random.IntN(6)), horizon, map[object.Key]answer{}}
	}
	w.agent = agent{
		Policy:  decide.Policy{Keeper: keeper, Namespaced: true, Retain: w.chance(20), AdoptUnlinked: w.chance(40)},
		sources: warm(&w.tenants), copies: warm(&w.service), began: w.now,
		memory: map[object.Key]decide.Memory{}, known: map[object.Key]bool{}, located: map[object.Key]types.UID{},
	}
	w.note("an agent starts with naming %d, retain %t, adopt %t", w.naming, w.agent.Retain, w.agent.AdoptUnlinked)
}

// step takes one step of the pass in flight, or begins one over a key.
func (w *world) step(key object.Key, faults bool) {
	a := &w.agent
	if a.pass == nil {
		source := a.sources.view()[key]
		a.pass = &pass{key: key, began: len(w.tenants.states) - 1, facts: facts{
			Policy: a.Policy, Source: source, Selected: source != nil, Began: a.began, Known: a.known[key],
			HeldBefore:     source != nil && slices.Contains(source.Finalizers(), record.Finalizer),
			SourcesCurrent: a.sources.position >= a.sources.horizon, CopiesCurrent: a.copies.position >= a.copies.horizon,
			Taken: failures{}, Now: w.now,
		}}
	}
	p := a.pass
	p.Memory = a.memory[p.key]
	step := decide.Next(&p.facts)
	if step.Action == decide.Done {
		if state := decide.Conclude(&p.facts, p.errs, step.Wait, 0).State; state != decide.Undecided {
			a.known[p.key] = state != decide.Ignored
		}
		if p.Memory.Vacant = p.Source != nil && p.Vacant(); p.Memory.Vacant {
			w.reached["vacant"]++
			w.require(len(w.copiesOf(p.key)) == 0, "a source with a copy passes for vacant")
		}
		a.memory[p.key] = p.Memory
		a.pass = nil
		return
	}
	_, repeated := p.Taken[step.Action]
	w.require(!repeated, "a step comes twice")
	w.note("  %s: %s", p.key, step.Action)
	p.Taken[step.Action] = w.take(step, faults)
	if err := p.Taken[step.Action]; err != nil {
		w.note("    %v", err)
		p.errs = append(p.errs, err)
	}
}

var errLost = &url.Error{Op: "write", Err: errors.New("the reply is lost")}

func (w *world) take(step decide.Step, faults bool) (err error) {
	a, p := &w.agent, w.agent.pass
	// write is conditional on the version that was read.
	write := func(into *cache, obj *object.Object, change object.Change) (*object.Object, error) {
		if change.Empty() {
			return obj, nil
		}
		if err := into.confirm(obj); err != nil {
			w.reached["conflict"]++
			return obj, err
		}
		written := w.put(into.server, obj, func(u *unstructured.Unstructured) { change.Apply(u.Object) })
		w.checkWrite(p.key, step.Action, obj, written)
		if faults && w.chance(10) {
			w.reached["lost reply"]++
			if step.Action == decide.Adopt {
				a.memory[p.key] = decide.Memory{Unanswered: w.now}
			}
			return obj, errLost
		}
		if into.server.live()[obj.Key] != nil {
			into.remember(written)
		}
		return written, nil
	}
	holds := record.HoldsOn(p.Source, record.Primary)

	switch step.Action {
	case decide.Search:
		for _, obj := range w.service.live() {
			if obj.Label(record.TenantLabel) == p.key.Tenant {
				a.copies.remember(obj)
			}
		}
		return w.locate()
	case decide.Place:
		p.Place = w.place(p.key)
		p.Occupant = a.copies.view()[p.Place]
		return w.locate()
	case decide.Locate:
		return w.locate()
	case decide.Confirm:
		return a.sources.confirm(p.Source)
	case decide.Hold:
		p.Source, err = write(a.sources, p.Source, holds.With(record.Primary).Change(p.Source))
	case decide.Mark:
		p.Source, err = write(a.sources, p.Source, p.Source.EditMetadata(p.SourceMarks().Apply))
	case decide.Release:
		left := slices.DeleteFunc(w.copiesOf(p.key), retained)
		w.require(len(left) == 0 || a.sources.confirm(p.Source) != nil, "a copy is orphaned")
		w.require(a.memory[p.key].Removed != decide.VersionOf(p.Source) || w.overdue(), "a release is repeated")
		if _, err = write(a.sources, p.Source, holds.Without(record.Primary).Change(p.Source)); err == nil {
			a.memory[p.key] = decide.Memory{Removed: decide.VersionOf(p.Source), RemovedAt: w.now}
		}
	case decide.Create:
		return w.create(step, faults)
	case decide.Update, decide.Adopt:
		current := cmp.Or(p.Copy, p.Occupant)
		planned, err := p.Goal(step.Action, "").Revise(current, record.Reserved(nil).Payload(p.Source.Content()))
		if err != nil || current.Terminating() || planned.Change.Empty() {
			return err
		}
		if step.Confirm && a.sources.confirm(p.Source) != nil {
			return failure.ErrStale
		}
		if current, err = write(a.copies, current, planned.Change); err == nil {
			p.Copy, p.Record = current, planned.Record
		}
		return err
	case decide.CarryStatus:
		if status := p.Copy.Status(); status != nil {
			p.Source, err = write(a.sources, p.Source, p.Source.Edit(func(c map[string]any) { c["status"] = status }))
		}
	case decide.Retain:
		// The real mark is the time of the deletion. Like a UID it tells namesakes apart, which the model's clock does not.
		mark := record.Annotate(record.RetainedAnnotation, string(p.Source.UID))
		_, err = write(a.copies, p.Copy, p.Copy.Edit(mark.Apply))
	case decide.Delete:
		w.require(a.memory[p.key].Removed != decide.VersionOf(p.Copy) || w.overdue(), "a deletion is repeated")
		_, err = write(a.copies, p.Copy, object.Diff(p.Copy.Content(), edited(p.Copy, deletedAt(w.now)).Content()))
		if err == nil {
			a.memory[p.key] = decide.Memory{Unanswered: p.Memory.Unanswered, Removed: decide.VersionOf(p.Copy), RemovedAt: w.now}
		}
	}
	return err
}

func (w *world) overdue() bool { return w.now.Sub(w.agent.pass.Memory.RemovedAt) >= decide.Grace }

func (w *world) locate() (err error) {
	p := w.agent.pass
	place := func() (object.Key, error) { return w.place(p.key), nil }
	p.Copy, p.Record, err = keeper.CopyOf(p.Source, w.agent.copies, place)
	p.CopyLost = p.Copy == nil && w.agent.located[p.key] == p.Source.UID
	if p.Copy != nil {
		w.agent.located[p.key] = p.Source.UID
	}
	return err
}

func (w *world) create(step decide.Step, faults bool) error {
	a, p := &w.agent, w.agent.pass
	payload := record.Reserved(nil).Payload(p.Source.Content())
	planned, err := p.Goal(step.Action, "").Compose(payload, schema.GroupVersionKind{}, p.Place)
	if err != nil || step.Confirm && a.sources.confirm(p.Source) != nil {
		return cmp.Or(err, failure.ErrStale)
	}
	var created *object.Object
	arrive := func() {
		if w.service.live()[p.Place] == nil {
			created = w.put(&w.service, build(p.Place, planned.Content))
			w.checkWrite(p.key, step.Action, nil, created)
		}
	}
	if faults && w.late == nil && w.chance(20) {
		w.reached["late creation"]++
		w.late, a.memory[p.key] = arrive, decide.Memory{Unanswered: w.now}
		return errLost
	}
	arrive()
	a.copies.remember(w.service.live()[p.Place])
	if created == nil {
		return failure.ErrStale
	}
	p.Copy, p.Record = created, planned.Record
	return nil
}
