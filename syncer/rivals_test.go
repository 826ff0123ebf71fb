package syncer

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOneChildAtATimeHoldsAResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks resourceLocks
		databases := schema.GroupResource{Resource: "databases"}
		unlock, _ := locks.lock(databases, nil)
		if _, locked := locks.lock(schema.GroupResource{Resource: "backups"}, nil); !locked {
			t.Error("another resource is not free")
		}

		var holders, quitters atomic.Int32
		abort := make(chan struct{})
		for range 2 {
			go func() {
				if _, locked := locks.lock(databases, abort); locked {
					holders.Add(1)
				} else {
					quitters.Add(1)
				}
			}()
		}
		expect := func(when string, holding, quitting int32) {
			t.Helper()
			synctest.Wait()
			if holders.Load() != holding || quitters.Load() != quitting {
				t.Errorf("%s, %d successors hold it and %d have given up", when, holders.Load(), quitters.Load())
			}
		}
		expect("while it is held", 0, 0)
		unlock()
		expect("after the unlock", 1, 0)
		close(abort)
		expect("after the abort", 1, 1)
	})
}
