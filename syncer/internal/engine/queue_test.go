package engine

import (
	"strings"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/kube"
)

func TestTenantsAndRoutineChecksTakeTurns(t *testing.T) {
	q := newQueue()
	defer q.ShutDown()
	named := func(name string) task { return task{key: kube.Key{Cluster: name[:1], Name: name}} }
	for name := range strings.FieldsSeq("c1 c2 c3 b1 d1") {
		q.check(named(name))
	}
	for name := range strings.FieldsSeq("a1 a2 a3 a4 b1 a1") {
		q.wake(named(name))
	}

	var order []string
	for q.Len() > 0 {
		next, _ := q.Get()
		q.begin(next)
		order = append(order, next.key.Name)
	}
	if got, want := strings.Join(order, " "), "c1 a1 b1 c2 a2 c3 a3 d1 a4"; got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}
