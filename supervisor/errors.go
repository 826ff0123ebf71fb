package supervisor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/go-logr/logr"
)

// Permanent marks an error that no retry can cure. The definition is looked at
// again when it is edited or on [Supervisor.Recheck]. Permanent(nil) is nil.
func Permanent(err error) error { return mark[permanentError](err) }

// Withdrawn marks a validation error which means that the definition must not
// run even if it was valid before, for instance because what it operates on is
// gone. If the last valid definition fails this way, its child is drained.
// Withdrawn(nil) is nil.
func Withdrawn(err error) error { return mark[withdrawnError](err) }

// Transient marks an error that says nothing about the definition, such as a
// server that has not answered yet. It is retried without resuming the last
// valid definition, which would put outdated rules to work for no reason.
// Transient(nil) is nil.
func Transient(err error) error { return mark[transientError](err) }

func mark[M interface {
	~struct{ error }
	error
}](err error) error {
	if err == nil {
		return nil
	}
	return M{err}
}

type (
	permanentError struct{ error }
	withdrawnError struct{ error }
	transientError struct{ error }
)

func (e permanentError) Unwrap() error { return e.error }
func (e withdrawnError) Unwrap() error { return e.error }
func (e transientError) Unwrap() error { return e.error }

func isPermanent(err error) bool { return errors.As(err, new(permanentError)) }
func isWithdrawn(err error) bool { return errors.As(err, new(withdrawnError)) }
func isTransient(err error) bool { return errors.As(err, new(transientError)) }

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
