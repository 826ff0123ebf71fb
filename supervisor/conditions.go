package supervisor

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of the conditions that [Status.Conditions] returns.
const (
	// ConditionValid says whether the newest revision passed validation.
	ConditionValid = "Valid"
	// ConditionRunning says whether a child runs, which may be that of an earlier revision.
	ConditionRunning = "Running"
	// ConditionReady says whether the newest revision is in force, and otherwise why not.
	ConditionReady = "Ready"
)

// maxMessage keeps a message of any script within the 32768 bytes that a condition may hold.
const maxMessage = 8000

// SetConditions merges [Status.Conditions] into those of a definition, and reports
// whether they changed. It leaves them alone while the status is that of a namesake,
// of nothing yet, or of a supervisor that is stopping, so that a handover does not show.
func (s Status[C]) SetConditions(definition metav1.Object, conditions *[]metav1.Condition) (changed bool) {
	if s.UID != definition.GetUID() || s.Stopping {
		return false
	}
	for _, condition := range s.Conditions() {
		changed = meta.SetStatusCondition(conditions, condition) || changed
	}
	return changed
}

// Conditions returns Valid, Running and Ready, without transition times. An error's
// text becomes the message, and if it has a method Reason() string, that gives the reason.
func (s Status[C]) Conditions() []metav1.Condition {
	valid, running := s.valid(), s.running()
	ready := running
	switch {
	case s.State == Suspended || s.State == Finalizing || s.State == Stuck:
	case s.ValidateErr != nil:
		ready = condition(metav1.ConditionFalse, valid.Reason, valid.Message)
	case s.PrepareErr != nil:
		ready = failed(metav1.ConditionFalse, "PrepareFailed", s.PrepareErr)
	case s.State == Running && s.ChildGeneration != s.Generation:
		ready = condition(metav1.ConditionFalse, "Replacing", running.Message)
	case s.State == Running:
		ready.Reason = "Ready"
	}

	valid.Type, running.Type, ready.Type = ConditionValid, ConditionRunning, ConditionReady
	conditions := []metav1.Condition{valid, running, ready}
	for i := range conditions {
		conditions[i].ObservedGeneration = s.Generation
	}
	return conditions
}

func (s Status[C]) valid() metav1.Condition {
	switch {
	case s.UID == "":
		return condition(metav1.ConditionUnknown, "Pending", "The definition has not been validated yet.")
	case s.State == Finalizing:
		return condition(metav1.ConditionUnknown, string(Finalizing), "A definition that is being deleted is not validated.")
	case s.ValidateErr == nil:
		return condition(metav1.ConditionTrue, "Valid", "The definition is valid.")
	case isTransient(s.ValidateErr):
		return failed(metav1.ConditionUnknown, "CheckFailed", s.ValidateErr)
	default:
		return failed(metav1.ConditionFalse, "Invalid", s.ValidateErr)
	}
}

func (s Status[C]) running() metav1.Condition {
	if s.State == Running && s.ChildGeneration == 0 { // The kind counts no generations.
		return condition(metav1.ConditionTrue, string(Running), "A child is running.")
	}
	if s.State == Running {
		return condition(metav1.ConditionTrue, string(Running), fmt.Sprintf("Generation %d is in force.", s.ChildGeneration))
	}
	state := cmp.Or(s.State, Idle)
	if err := cmp.Or(s.CleanupErr, s.RunErr); err != nil {
		return failed(metav1.ConditionFalse, string(state), err)
	}
	return condition(metav1.ConditionFalse, string(state), stateMessages[state])
}

var stateMessages = map[State]string{
	Idle:       "No child is running.",
	Draining:   "The child is finishing its work.",
	Stuck:      "The child was cancelled and has not returned.",
	Suspended:  "The definition is suspended.",
	Finalizing: "The definition is being deleted.",
}

func failed(status metav1.ConditionStatus, reason string, err error) metav1.Condition {
	var reasoned interface{ Reason() string }
	if errors.As(err, &reasoned) {
		reason = reasoned.Reason()
	}
	return condition(status, reason, fmt.Sprintf("%.*s", maxMessage, err))
}

func condition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Status: status, Reason: reason, Message: message}
}
