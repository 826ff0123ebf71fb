package supervisor_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/syncvisor/syncvisor/supervisor"
)

type status = supervisor.Status[supervisor.Child]

type reasoned struct{ error }

func (reasoned) Reason() string { return "Own" }

func TestConditions(t *testing.T) {
	cause := errors.New(strings.Repeat("長", 20000))
	const running = supervisor.Running
	for want, s := range map[string]status{
		"Valid Running Ready":                 {State: running, ChildGeneration: 2},
		"Valid Running -Replacing":            {State: running, ChildGeneration: 1},
		"Valid Running -PrepareFailed":        {State: running, ChildGeneration: 1, PrepareErr: cause},
		"-Invalid Running -Invalid":           {State: running, ChildGeneration: 1, ValidateErr: cause},
		"?CheckFailed Running -CheckFailed":   {State: running, ChildGeneration: 2, ValidateErr: supervisor.Transient(cause)},
		"-Own -Idle -Own":                     {State: supervisor.Idle, ValidateErr: supervisor.Withdrawn(reasoned{cause})},
		"Valid -Idle -Idle":                   {State: supervisor.Idle},
		"Valid -Draining -Draining":           {State: supervisor.Draining},
		"-Invalid -Stuck -Stuck":              {State: supervisor.Stuck, ValidateErr: cause},
		"Valid -Restarting -Restarting":       {State: supervisor.Restarting, RunErr: cause},
		"-Invalid -Suspended -Suspended":      {State: supervisor.Suspended, ValidateErr: cause},
		"?Finalizing -Finalizing -Finalizing": {State: supervisor.Finalizing, CleanupErr: cause},
	} {
		s.UID, s.Generation = "uid", 2
		definition := &metav1.ObjectMeta{UID: "uid"}
		var conditions []metav1.Condition
		if !s.SetConditions(definition, &conditions) || s.SetConditions(definition, &conditions) {
			t.Errorf("%s: only the first call must report a change", want)
		}
		var got []string
		for _, c := range conditions {
			got = append(got, map[metav1.ConditionStatus]string{"False": "-", "Unknown": "?"}[c.Status]+c.Reason)
			if c.ObservedGeneration != 2 || c.Message == "" {
				t.Errorf("%s: %s lacks its generation or message", want, c.Type)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
		if errs := validation.ValidateConditions(conditions, nil); len(errs) > 0 {
			t.Errorf("%s: a server would refuse them: %.200s", want, fmt.Sprint(errs))
		}
	}
}

func TestConditionsOfANamesakeAreNotSet(t *testing.T) {
	for _, s := range []status{{}, {UID: "earlier", State: supervisor.Running}} {
		var conditions []metav1.Condition
		if s.SetConditions(&metav1.ObjectMeta{UID: "uid"}, &conditions) || conditions != nil {
			t.Errorf("the status of %q gave %v", s.UID, conditions)
		}
	}
}

func TestPlannedStopLeavesTheConditionsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).lead()
		w.set("a", "one slow")
		synctest.Wait()
		var stopping sync.WaitGroup
		defer stopping.Wait()
		stopping.Go(w.stop)
		var conditions []metav1.Condition
		if s := w.status(); s.State != supervisor.Draining || s.SetConditions(w.definitions["a"], &conditions) {
			t.Errorf("the state %s gave %v", s.State, conditions)
		}
	})
}

func TestMarkingNilGivesNil(t *testing.T) {
	cause := errors.New("cause")
	for _, mark := range []func(error) error{supervisor.Permanent, supervisor.Withdrawn, supervisor.Transient} {
		if mark(nil) != nil || !errors.Is(mark(cause), cause) {
			t.Errorf("got %#v for nil and %#v for an error", mark(nil), mark(cause))
		}
	}
}
