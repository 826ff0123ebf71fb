// Package expr compiles the small languages of a definition: paths, regular
// expressions, Go templates, CEL, and the mutations that are built from them.
// What it compiles is deterministic, bounded, and safe for concurrent use.
package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Query is a dotted path as rules have it. Beyond naming a field it can index
// and search lists, by gjson's syntax, which api-syncagent's users rely on.
type Query string

var farIndex = regexp.MustCompile(`(^|[.|])(\\?\d){6,}([.|]|$)`)

// CompileQuery checks a query.
func CompileQuery(text string) (Query, error) {
	switch {
	case text == "":
		return "", errors.New("the path is empty")
	case strings.HasPrefix(text, "."), strings.HasPrefix(text, "$."):
		return "", errors.New("a path starts with a field name, as in spec.size")
	case strings.HasSuffix(text, ".") && !strings.HasSuffix(text, `\.`):
		return "", errors.New("a path does not end with a dot")
	case farIndex.MatchString(text):
		return "", errors.New(
			"an index has at most five digits, since writing pads the list up to it; put : before a numeric key")
	}
	return Query(text), nil
}

// Path returns the field that the query names.
func (q Query) Path() object.Path { return object.ParseDotted(string(q)) }

// Get reads the value that the query finds.
func (q Query) Get(document string) gjson.Result { return gjson.Get(document, string(q)) }

// Strings reads a scalar as one trimmed string, and a list as several.
func (q Query) Strings(document string) (values []string) {
	for _, value := range q.Get(document).Array() {
		values = append(values, strings.TrimSpace(value.String()))
	}
	return values
}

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
func (r *Regex) Replace(value string) (string, error) {
	if r.pattern == nil {
		return r.replacement, nil
	}
	// Each match adds the replacement, and each $ in that can repeat the match.
	bound := func(matches int) int {
		return matches*len(r.replacement) + len(value)*(1+strings.Count(r.replacement, "$"))
	}
	if bound(len(value)+1) > WorkLimit {
		allowed := WorkLimit/max(len(r.replacement), 64) + 1
		matches := len(r.pattern.FindAllStringIndex(value, allowed))
		if matches == allowed || bound(matches) > WorkLimit {
			return "", failure.Limit(fmt.Sprintf("the replacement could grow past %d MiB", WorkLimit>>20))
		}
	}
	return r.pattern.ReplaceAllString(value, r.replacement), nil
}
