package expr

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

var (
	readsValue      = regexp.MustCompile(`(^|[^\w."'])value\b|\.Value\b`)
	hasFallback     = regexp.MustCompile(`\b(null|default|or|else|coalesce|ternary|orValue)\b`)
	mayYieldNothing = regexp.MustCompile(`\b(value|Value|null|optional)\b|[.\[]\?`)
)

// Filled returns the fields that the steps write even if an object lacks them.
func (m Mutation) Filled() (paths []object.Path) {
	for _, s := range m {
		path, whole := s.Query.Path()
		if whole && s.Writes && s.when == nil && s.compute != nil && !slices.ContainsFunc(path, IsIndex) && s.fills() {
			paths = append(paths, path)
		}
	}
	return paths
}

// fills tries the step on a bare object. One that needs more of it counts, unless its text leaves a doubt.
// One that only rewrites the tenant's value does not, although it may make something of an empty one.
func (s step) fills() bool {
	if readsValue.MatchString(s.text) && !hasFallback.MatchString(s.text) {
		return false
	}
	const bare = `{"metadata":{"name":"n","namespace":"n"},"spec":{}}`
	from := Scope{Tenant: Tenant{"t", "t"}, Other: bare}.around(bare)
	value, err := s.compute(context.Background(), gjson.Result{}, from)
	if err != nil {
		return !mayYieldNothing.MatchString(s.text) && !strings.Contains(s.text, "."+string(s.Query))
	}
	return value != nil && (value != s.blank || s.literal)
}
