package supervisor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/go-logr/logr"
)

// A Child is one attempt at running one revision of a definition. Its methods
// are called in the order below, never concurrently, and at most once each,
// Fingerprint apart. A child that was never warmed is dropped without Close,
// so building one must acquire nothing.
type Child interface {
	// Fingerprint covers everything that the child's behaviour depends on.
	// Children with equal fingerprints are interchangeable.
	Fingerprint() string

	// Warm acquires what can be had without writing, such as watches. It also
	// runs on standbys. What it acquires must outlive ctx, and last until Close.
	Warm(ctx context.Context) error

	// Prepare makes the writes that are safe while the predecessor still runs.
	// Its success makes the definition the last valid one. As with Warm, ctx
	// ends early if the definition is edited again.
	Prepare(ctx context.Context) error

	// Run blocks while the child works. When drain closes, it must take no new
	// work, finish what is in flight, and return. ctx ends if that takes too
	// long. Nothing that Run started may be working once it has returned.
	Run(ctx context.Context, drain <-chan struct{}) error

	// Close releases what the child has acquired, also after a failed Warm.
	Close()
}

// Permanent marks an error that no retry can cure. The definition is looked at
// again when it is edited or on [Supervisor.Recheck].
func Permanent(err error) error { return permanentError{err} }

// Withdrawn marks a validation error which means that the definition must not
// run even if it was valid before, for instance because what it operates on is
// gone. If the last valid definition fails this way, its child is drained.
func Withdrawn(err error) error { return withdrawnError{err} }

// Transient marks an error that says nothing about the definition, such as a
// server that has not answered yet. It is retried without resuming the last
// valid definition, which would put outdated rules to work for no reason.
func Transient(err error) error { return transientError{err} }

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func isTransient(err error) bool { return errors.As(err, new(transientError)) }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type withdrawnError struct{ error }

func (e withdrawnError) Unwrap() error { return e.error }

func isPermanent(err error) bool { return errors.As(err, new(permanentError)) }

func isWithdrawn(err error) bool { return errors.As(err, new(withdrawnError)) }

// contain turns a panic into an error, so that one definition cannot end the process.
func contain(ctx context.Context, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			logr.FromContextOrDiscard(ctx).Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return call()
}
