package apiserver

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // The command line can still choose another.
	_ = flag.Set("rapid.checks", "3000")
}

// A revision is the state of a server that has at most one object. Its position in the log is its version.
type revision struct {
	object *object.Object
	// deleted is the event of a deletion.
	deleted *object.Object
}

// A mirror is a server, a strand, and what is on its way from the one to the other.
type mirror struct {
	*strand

	log     []revision
	serial  int
	answers []*object.Object
	// next is the reflector's next step, and is nil while it watches. sent is the last version that it has had.
	next func()
	sent int
}

func (m *mirror) present() *object.Object { return m.log[len(m.log)-1].object }

// stamp makes an object of the next version. A restore uses versions again, but never for the same content.
func (m *mirror) stamp() *object.Object {
	m.serial++
	obj, _ := object.Parse(fmt.Sprintf(`{"metadata":{"name":"a","resourceVersion":"%d"},"spec":%d}`, len(m.log), m.serial))
	return obj
}

func (m *mirror) listAgain() {
	m.beginList()
	m.next = func() {
		listed := slices.DeleteFunc([]*object.Object{m.present()}, func(obj *object.Object) bool { return obj == nil })
		m.sent = len(m.log) - 1
		m.next = func() {
			m.replace(listed, strconv.Itoa(m.sent))
			m.next = nil
		}
	}
}

// advance takes one step of the reflector, and reports whether there was any.
func (m *mirror) advance() bool {
	if m.next != nil {
		m.next()
		return true
	}
	if m.sent == len(m.log)-1 {
		return false
	}
	m.sent++
	if now := m.log[m.sent]; now.deleted != nil {
		m.observeDeletion(now.deleted)
	} else if now.object != m.log[m.sent-1].object {
		m.observe(now.object)
	}
	return true
}

func (m *mirror) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"write":         func(*rapid.T) { m.log = append(m.log, revision{object: m.stamp()}) },
		"write another": func(*rapid.T) { m.log = append(m.log, revision{object: m.present()}) },
		"delete": func(*rapid.T) {
			if m.present() != nil {
				m.log = append(m.log, revision{deleted: m.stamp()})
			}
		},
		"read": func(*rapid.T) {
			if m.present() != nil {
				m.answers = append(m.answers, m.present())
			}
		},
		"answer": func(t *rapid.T) {
			if len(m.answers) > 0 {
				i := rapid.IntRange(0, len(m.answers)-1).Draw(t, "which")
				m.cache.remember(m.answers[i])
				m.answers = slices.Delete(m.answers, i, i+1)
			}
		},
		"advance": func(*rapid.T) { m.advance() },
		"end the watch": func(*rapid.T) {
			if m.next == nil {
				m.breakOff()
				m.next = func() {
					if m.next = nil; !m.resume() {
						m.listAgain()
					}
				}
			}
		},
		"break the watch": func(*rapid.T) {
			if m.next == nil {
				m.breakOff()
				m.next = m.listAgain
			}
		},
		"restore": func(t *rapid.T) { // That takes longer than any answer.
			m.breakOff()
			m.log, m.answers, m.next = m.log[:rapid.IntRange(2, len(m.log)).Draw(t, "to")], nil, m.listAgain
		},
	}
}

func textOf(obj *object.Object) string {
	if obj == nil {
		return "nothing"
	}
	return obj.JSON
}

func TestCacheEndsAsItsServerIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &mirror{strand: newCache(&Server{}, Query{}).strands[0], log: make([]revision, 2), sent: 1}
		m.replace(nil, "1")
		t.Repeat(m.actions())
		for m.advance() {
		}
		got, want := textOf(m.cache.Get(object.Key{Name: "a"})), textOf(m.present())
		if got != want {
			t.Fatalf("the cache has %s, and the server %s", got, want)
		}
	})
}
