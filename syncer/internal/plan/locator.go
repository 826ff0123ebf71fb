package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// LocatedLimit is how many objects an entry may name for one primary, and how many namespaces it may select.
	LocatedLimit = 200
	// ListedLimit is how many selected objects a primary's record lists one by one. More are followed as a set.
	ListedLimit = 20
	// SetLimit is how many objects a selector may find in one namespace.
	SetLimit = 10000
)

// The refusals of an entry that goes past a limit.
var (
	ErrTooMany     error = failure.Public(fmt.Sprintf("it locates more than %d objects", LocatedLimit))
	ErrSetTooLarge error = failure.Public(fmt.Sprintf("it selects more than %d objects, so no more are copied", SetLimit))
)

// Primaries is a source and its copy, as locators see them.
type Primaries struct {
	TenantNames

	Source, Copy *object.Object
	// Conformed stands in for a source whose server may have another schema than the published one.
	Conformed *object.Object
}

// On returns the primary on one side.
func (p Primaries) On(side object.Side) *object.Object {
	if side == object.TenantSide {
		return cmp.Or(p.Conformed, p.Source)
	}
	return p.Copy
}

// Pair is the name, or the namespace, of an original and of its copy.
type Pair struct{ Original, Copy string }

// Finder lists the objects on the origin's side that match a selector.
type Finder func(selector labels.Selector) ([]*object.Object, error)

// Locator finds pairs for a primary.
type Locator struct {
	rule  string
	entry *Entry
	check func(name string) error

	// Either path, selector or template alone is in use. A selector rewrites with regex or template.
	path     expr.Query
	selector *selector
	regex    *expr.Regex
	template *expr.Template

	readings []reading
}

func compileLocator(
	spec v1alpha1.Locator, entry *Entry, check func(string) error, at *field.Path, faults *expr.Faults,
) *Locator {
	l := &Locator{entry: entry, check: check}
	var err error
	switch {
	case spec.Reference != nil:
		at = at.Child("reference")
		l.path, err = expr.CompileQuery(spec.Reference.Path)
		faults.Check(at.Child("path"), err)
		path, whole := l.path.Path()
		l.readings = []reading{{at.Child("path"), path, whole}}
		l.regex = compileRegex(spec.Reference.Regex, at.Child("regex"), faults)
	case spec.Selector != nil:
		at = at.Child("selector")
		l.compileSelector(spec.Selector, at, faults)
	case spec.Template != nil:
		at = at.Child("template")
		l.template = l.compileTemplate(spec.Template.Template, at.Child("template"), faults, "Side", "Object")
	default:
		faults.Add(at, "set one of reference, selector and template")
	}
	l.rule = at.String()
	return l
}

func compileRegex(spec *v1alpha1.Regex, at *field.Path, faults *expr.Faults) *expr.Regex {
	if spec == nil {
		return nil
	}
	regex, err := expr.CompileRegex(spec.Pattern, spec.Replacement)
	faults.Check(at.Child("pattern"), err)
	return regex
}

func (l *Locator) compileTemplate(text string, at *field.Path, faults *expr.Faults, fields ...string) *expr.Template {
	template, err := expr.CompileTemplate(text, expr.MissingFails, append(fields, "ClusterName", "ClusterPath")...)
	faults.Check(at, err)
	l.noteReadings(template, at)
	return template
}

// Selects reports whether there is a locator, and it goes by label.
func (l *Locator) Selects() bool { return l != nil && l.selector != nil }

// Refers reports whether the locator takes names from a field of the primary.
func (l *Locator) Refers() bool { return l.selector == nil && l.template == nil }

// Locate returns the pairs for a primary. A template that prints a missing key
// locates nothing, as operators often name an object only once they have made it.
func (l *Locator) Locate(ctx context.Context, primaries Primaries, find Finder) (pairs []Pair, err error) {
	switch {
	case l.selector != nil:
		return l.selectPairs(ctx, primaries, find)
	case l.template != nil:
		pairs, err = l.render(ctx, primaries)
	default:
		pairs, err = l.follow(ctx, primaries)
	}
	switch {
	case errors.Is(err, failure.ErrMissingKey):
		return nil, nil
	case len(pairs) > LocatedLimit:
		return nil, ErrTooMany
	}

	pairs = slices.DeleteFunc(pairs, func(pair Pair) bool { return pair.Original == "" || pair.Copy == "" })
	for _, pair := range pairs {
		err = cmp.Or(err, l.check(pair.Original), l.check(pair.Copy))
	}
	if err != nil {
		return nil, &failure.Rule{Rule: l.rule, Err: err}
	}
	return pairs, nil
}

// Originals returns the names on the origin's side. Unlike [Locator.Locate] it needs none for their copies.
func (l *Locator) Originals(ctx context.Context, primaries Primaries, find Finder) (names []string, _ error) {
	if l.selector != nil {
		selection, err := l.Select(ctx, primaries)
		if selection == nil {
			return nil, err
		}
		found, err := find(selection.Selector)
		for _, original := range found {
			names = append(names, original.Name)
		}
		return names, err
	}
	if l.Refers() { // The field may be one that the source has yet to get.
		primaries.Conformed = primaries.Copy
	}
	pairs, err := l.Locate(ctx, primaries, find)
	for _, pair := range pairs {
		names = append(names, pair.Original)
	}
	return names, err
}

// Named returns every name that a reference or a template gives a copy. Unlike [Locator.Locate] it
// refuses nothing, so that one bad name cannot hide another. An original that is unknown is empty.
func (l *Locator) Named(ctx context.Context, primaries Primaries) (pairs []Pair) {
	if l.template != nil {
		pairs, _ = l.render(ctx, primaries)
	} else {
		pairs, _ = l.follow(ctx, primaries)
	}
	return slices.DeleteFunc(pairs, func(pair Pair) bool { return pair.Copy == "" })
}

func (l *Locator) selectPairs(ctx context.Context, primaries Primaries, find Finder) (pairs []Pair, _ error) {
	selection, err := l.Select(ctx, primaries)
	if selection == nil {
		return nil, err
	}
	found, err := find(selection.Selector)
	if len(found) > LocatedLimit {
		return nil, ErrTooMany
	}
	for _, original := range found {
		if name, err := selection.CopyName(ctx, original); err != nil {
			return nil, err
		} else if name != "" {
			pairs = append(pairs, Pair{original.Name, name})
		}
	}
	return pairs, err
}

// follow returns what it can pair, even with an error.
func (l *Locator) follow(ctx context.Context, primaries Primaries) (pairs []Pair, failed error) {
	originals := l.path.Strings(primaries.On(l.entry.Origin).JSON)
	copies := l.path.Strings(primaries.On(l.entry.Origin.Opposite()).JSON)
	if len(originals) == 0 {
		return nil, nil
	} else if len(originals) != len(copies) {
		failed = fmt.Errorf("it yields %d names on the origin's side and %d on the other", len(originals), len(copies))
		originals = make([]string, len(copies))
	}
	rewrite := func(name string) string {
		if l.regex == nil {
			return name
		}
		name, err := l.regex.Replace(ctx, name)
		failed = cmp.Or(failed, err)
		return name
	}
	for i := range copies {
		pairs = append(pairs, Pair{rewrite(originals[i]), rewrite(copies[i])})
	}
	return pairs, failed
}

func (l *Locator) render(ctx context.Context, primaries Primaries) ([]Pair, error) {
	on := func(side object.Side) (string, error) {
		return l.template.Render(ctx, struct {
			TenantNames
			Side   string
			Object map[string]any
		}{primaries.TenantNames, string(side), primaries.On(side).Content()})
	}
	original, originalErr := on(l.entry.Origin)
	name, err := on(l.entry.Origin.Opposite())
	return []Pair{{original, name}}, cmp.Or(originalErr, err)
}
