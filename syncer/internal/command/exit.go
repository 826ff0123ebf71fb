package command

import (
	"errors"
	"fmt"
)

// An exit is an error with an exit code of its own. Its cause is nil if the output says it all.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string { return fmt.Sprint(e.cause) }

// ExitCode returns the one for an error of a subcommand, and whether there is anything to print.
func ExitCode(err error) (code int, explain bool) {
	if chosen, found := errors.AsType[exit](err); found {
		return chosen.code, chosen.cause != nil
	}
	return 1, true
}
