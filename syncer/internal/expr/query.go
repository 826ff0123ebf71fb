// Package expr compiles the small languages of a definition: paths, regular
// expressions, Go templates, CEL, and the mutations that are built from them.
// What it compiles is deterministic, bounded, and safe for concurrent use.
package expr

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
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

var (
	// operator matches a key that is more than a name to gjson.
	operator = regexp.MustCompile(`^[@!{\[]|^(?:\\.|[^\\])*?[#*?|]`)
	rawKey   = regexp.MustCompile(`(?:\\.|[^.\\])+`)
)

// IsIndex reports whether a key picks items of a list.
func IsIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil || key == "#"
}

// Path returns the field that the query names, as far as it consists of names and indexes. A search becomes #.
// whole is unset if something else follows.
func (q Query) Path() (path object.Path, whole bool) {
	for _, key := range q.outline() {
		switch {
		case key == "#", key == "#()", key == "#()#":
			path = append(path, "#")
		case operator.MatchString(key):
			return path, false
		default:
			path = append(path, object.ParseDotted(strings.TrimPrefix(key, ":"))...)
		}
	}
	return path, true
}

// outline returns the query's keys as they are written, but with each search as #(), whatever its condition.
func (q Query) outline() []string {
	var outline []byte
	depth, quoted := 0, false
	for i := 0; i < len(q); i++ {
		switch c := q[i]; {
		case c == '\\' && depth == 0:
			outline = append(outline, q[i:min(i+2, len(q))]...)
			i++
		case c == '\\':
			i++
		case depth == 0 && (strings.HasPrefix(string(q[i:]), "#(") || strings.HasPrefix(string(q[i:]), "#[")):
			outline, depth = append(outline, "#("...), 1
			i++
		case depth == 0:
			outline = append(outline, c)
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '(' || c == '['):
			depth++
		case !quoted && (c == ')' || c == ']'):
			depth--
			if depth == 0 {
				outline = append(outline, ')')
			}
		}
	}
	return rawKey.FindAllString(string(outline), -1)
}

// Searches reports whether the query picks items of a list by a condition.
func (q Query) Searches() bool {
	return slices.ContainsFunc(q.outline(), func(key string) bool { return strings.HasPrefix(key, "#(") })
}

// stepsToAll counts the steps to all items, or all matches, of a list.
func (q Query) stepsToAll() (steps int) {
	keys := q.outline()
	for i, key := range keys {
		steps += strings.Count(key, "#()#")
		if key == "#" && i < len(keys)-1 { // At the end it is a count.
			steps++
		}
	}
	return steps
}

// Get reads the value that the query finds.
func (q Query) Get(document string) gjson.Result { return gjson.Get(document, string(q)) }

// Strings reads a scalar as one trimmed string, and a list as several. A path through a list reads every item.
func (q Query) Strings(document string) (values []string) {
	list, rest, through := q.firstList(document, nil)
	if !through {
		for _, value := range q.Get(document).Array() {
			values = append(values, strings.TrimSpace(value.String()))
		}
		return values
	}
	for _, item := range list.in(document).Array() {
		if item.IsObject() { // Each level then uses up a key, however deep a tenant nests its lists.
			values = append(values, rest.Strings(item.Raw)...)
		}
	}
	return values
}

// in is [Query.Get] for a query that may be empty, and then means the document itself.
func (q Query) in(document string) gjson.Result {
	if q == "" {
		return gjson.Parse(document)
	}
	return q.Get(document)
}

// firstList splits the query at the first list that it passes without an index, or with a plain #.
// afterLists has the rest of the query at each place where the schema has a list, which a document may lack.
func (q Query) firstList(document string, afterLists []Query) (list, rest Query, found bool) {
	value := gjson.Parse(document)
	for _, span := range rawKey.FindAllStringIndex(string(q), -1) {
		key, rest := string(q[span[0]:span[1]]), q[span[0]:]
		switch {
		case value.IsArray() && strings.HasPrefix(string(rest), "#.") && !strings.ContainsAny(string(rest), "|@"):
			return q[:max(0, span[0]-1)], rest[len("#."):], true
		case operator.MatchString(key):
			return "", "", false
		case !IsIndex(key) && (value.IsArray() || value.Type == gjson.Null && slices.Contains(afterLists, rest)):
			return q[:max(0, span[0]-1)], rest, true
		}
		value = value.Get(key)
	}
	return "", "", false
}
