package expr

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// shortText is quick to search with any pattern.
const shortText = 256

// Regex replaces every match in a string.
type Regex struct {
	pattern     *regexp.Regexp
	replacement string
}

// CompileRegex takes an empty pattern to mean that the replacement is the result.
func CompileRegex(pattern, replacement string) (*Regex, error) {
	regex := &Regex{replacement: replacement}
	if pattern == "" {
		return regex, nil
	}
	var err error
	regex.pattern, err = regexp.Compile(pattern)
	return regex, err
}

// Replace applies the replacement to a value.
func (r *Regex) Replace(ctx context.Context, value string) (string, error) {
	if r.pattern == nil {
		return r.replacement, nil
	}
	matches := len(value) + 1
	// Each match adds the replacement, and each $ in that can repeat the match.
	tooLong := func() bool {
		return matches*len(r.replacement)+len(value)*(1+strings.Count(r.replacement, "$")) > WorkLimit
	}
	if len(value) > shortText || tooLong() {
		ctx, cancel := timed(ctx)
		defer cancel()
		var err error
		if matches, err = countMatches(r.pattern, value, func() error { return context.Cause(ctx) }); err != nil {
			return "", err
		}
	}
	if tooLong() {
		return "", failure.Limit(fmt.Sprintf("the replacement could grow past %d MiB", WorkLimit>>20))
	}
	return r.pattern.ReplaceAllString(value, r.replacement), nil
}

// countMatches asks stopped after each match, because finding them all can take quadratic time.
// A panic is the only way out of the search.
func countMatches(pattern *regexp.Regexp, text string, stopped func() error) (count int, err error) {
	defer func() {
		if err != nil {
			_ = recover()
		}
	}()
	pattern.ReplaceAllStringFunc(text, func(string) string {
		count++
		if err = stopped(); err != nil {
			panic(err)
		}
		return ""
	})
	return count, nil
}
