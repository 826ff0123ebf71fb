package expr

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestSearchForAllMatchesCanBeStopped(t *testing.T) {
	const quadratic = "a*b|a"
	text := strings.Repeat("a", 100_000)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	regex, _ := CompileRegex(quadratic, "x")
	if _, err := regex.Replace(ctx, text); !errors.Is(err, context.Canceled) {
		t.Errorf("a step: got %v", err)
	}

	calls := 0
	m := &meter{stopped: func() error {
		calls++
		if calls > 2 {
			return context.Canceled
		}
		return nil
	}}
	defer func() {
		if cause, _ := recover().(error); !errors.Is(cause, context.Canceled) {
			t.Errorf("a template's function: got %v", cause)
		}
	}()
	m.wrap("regexSplit", func(_, _ string) string { return "" }).(func(_, _ string) string)(quadratic, text)
}
