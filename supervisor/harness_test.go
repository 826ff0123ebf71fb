package supervisor_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/supervisor"
)

const drainTimeout = 10 * time.Second

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	_ = flag.Set("rapid.checks", "500")
	goleak.VerifyTestMain(m)
}

type reporter interface {
	Helper()
	Errorf(format string, arguments ...any)
}

// A world is a store of definitions, and a ledger of what their children do.
// A definition's spec is a word that names it, and words that say how its child behaves:
//
//	invalid, withdrawn,
//	unlucky, panicky     validation fails
//	unprepared           Prepare fails
//	sluggish             Prepare takes 5 s
//	slow                 the drain takes 5 s
//	deaf                 the child ends only when it is cancelled
//	stuck                the child ends 200 s after it is cancelled
//	broken               Run fails at once
//	paused               the definition is suspended
type world struct {
	t          reporter
	supervisor *supervisor.Supervisor[*corev1.ConfigMap, *child]
	elected    chan struct{}
	stop       func()

	mu          sync.Mutex
	handler     cache.ResourceEventHandler
	definitions map[string]*corev1.ConfigMap
	saved       map[types.UID]*corev1.ConfigMap // what Prepare has stored
	running     map[string]*child
	open        int
	serial      int
	withdrawn   bool
	history     []string
}

func newWorld(t reporter) *world {
	return &world{
		t: t, definitions: map[string]*corev1.ConfigMap{}, saved: map[types.UID]*corev1.ConfigMap{},
		running: map[string]*child{},
	}
}

func (w *world) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handler = handler
	for _, definition := range w.definitions {
		handler.OnAdd(definition, true)
	}
	return nil, nil
}

func (*world) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error { return nil }

// standBy starts a supervisor that has not been elected.
func (w *world) standBy() *world {
	w.elected = make(chan struct{})
	var err error
	w.supervisor, err = supervisor.New(supervisor.Options[*corev1.ConfigMap, *child]{
		Definitions: w, Validate: w.validate, Elected: w.elected, DrainTimeout: drainTimeout,
		Suspended: func(definition *corev1.ConfigMap) bool { return strings.Contains(definition.Data["spec"], "paused") },
		LastValid: func(definition *corev1.ConfigMap) (*corev1.ConfigMap, bool) {
			w.mu.Lock()
			defer w.mu.Unlock()
			saved, found := w.saved[definition.UID]
			return saved, found
		},
	})
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { _ = w.supervisor.Start(ctx) })
	w.stop = func() {
		cancel()
		done.Wait()
		if w.open != 0 || len(w.running) != 0 {
			w.t.Errorf("after the stop, %d children are open and %d run", w.open, len(w.running))
		}
	}
	synctest.Wait()
	return w
}

func (w *world) lead() *world {
	close(w.standBy().elected)
	synctest.Wait()
	return w
}

func (w *world) set(name, spec string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serial++
	next := &corev1.ConfigMap{Data: map[string]string{"spec": spec}}
	next.Name, next.UID, next.Generation = name, types.UID(fmt.Sprint(w.serial)), 1
	before := w.definitions[name]
	if before != nil {
		next.UID, next.Generation = before.UID, before.Generation+1
	}
	w.definitions[name] = next
	w.handler.OnUpdate(before, next)
}

func (w *world) remove(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if definition := w.definitions[name]; definition != nil {
		delete(w.definitions, name)
		w.handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: definition})
	}
}

func (w *world) crash(name string, panics bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if c := w.running[name]; c != nil {
		select {
		case c.crash <- panics:
		default:
		}
	}
}

// status returns that of the key "a".
func (w *world) status() supervisor.Status[*child] {
	synctest.Wait()
	status, _ := w.supervisor.Status(client.ObjectKey{Name: "a"})
	return status
}

// after lets time pass, and requires exactly these things to have happened since the last call.
func (w *world) after(duration time.Duration, want ...string) {
	w.t.Helper()
	time.Sleep(duration)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.history, want) {
		w.t.Errorf("got %q, want %q", w.history, want)
	}
	w.history = nil
}

func (w *world) validate(_ context.Context, definition *corev1.ConfigMap) (*child, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	words := strings.Fields(definition.Data["spec"])
	c := &child{world: w, definition: definition, words: words, crash: make(chan bool, 1)}
	switch {
	case c.is("invalid"):
		return nil, supervisor.Permanent(errors.New("invalid"))
	case c.is("unlucky"):
		return nil, supervisor.Transient(errors.New("unlucky"))
	case c.is("panicky"):
		panic("in validation")
	case c.is("withdrawn"), w.withdrawn:
		return nil, supervisor.Withdrawn(errors.New("withdrawn"))
	}
	return c, nil
}

type child struct {
	world      *world
	definition *corev1.ConfigMap
	words      []string
	crash      chan bool
}

func (c *child) is(word string) bool { return slices.Contains(c.words, word) }

func (c *child) note(event string, change func(w *world)) {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	c.world.history = append(c.world.history, event+" "+c.words[0])
	change(c.world)
}

func (c *child) Fingerprint() string { return string(c.definition.UID) + c.definition.Data["spec"] }

func (c *child) Warm(context.Context) error {
	c.note("warm", func(w *world) { w.open++ })
	return nil
}

func (c *child) Prepare(ctx context.Context) error {
	if c.is("sluggish") {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Second):
		}
	}
	if c.is("unprepared") {
		return errors.New("unprepared")
	}
	c.note("prepare", func(w *world) { w.saved[c.definition.UID] = c.definition })
	return nil
}

func (c *child) Run(ctx context.Context, drain <-chan struct{}) error {
	c.note("run", func(w *world) {
		if other := w.running[c.definition.Name]; other != nil {
			w.t.Errorf("%q started while %q ran", c.words, other.words)
		}
		w.running[c.definition.Name] = c
	})
	defer c.note("return", func(w *world) { delete(w.running, c.definition.Name) })
	if c.is("broken") {
		return errors.New("broken")
	}

	select {
	case panics := <-c.crash:
		if panics {
			panic("in a child")
		}
		return nil
	case <-ctx.Done():
		c.world.t.Errorf("%q was cancelled without being drained", c.words)
	case <-drain:
	}
	switch {
	case c.is("slow"):
		time.Sleep(5 * time.Second)
	case c.is("deaf"):
		<-ctx.Done()
	case c.is("stuck"):
		<-ctx.Done()
		time.Sleep(200 * time.Second)
	}
	return nil
}

func (c *child) Close() { c.note("close", func(w *world) { w.open-- }) }
