// Package expr compiles the small languages of a definition: paths, regular
// expressions, Go templates, CEL, and the mutations that are built from them.
// What it compiles is deterministic, bounded, and safe for concurrent use.
package expr

import (
	"errors"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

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
