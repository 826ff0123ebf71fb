package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// LocatedLimit is how many objects one entry may locate for one primary.
const LocatedLimit = 200

// ErrTooMany refuses an entry that locates more than [LocatedLimit] objects.
var ErrTooMany = fmt.Errorf("it locates more than %d objects", LocatedLimit)

// Primaries is a source and its copy, as locators see them.
type Primaries struct {
	TenantNames

	Source, Copy *object.Object
}

// On returns the primary on one side.
func (p Primaries) On(side object.Side) *object.Object {
	if side == object.TenantSide {
		return p.Source
	}
	return p.Copy
}

// Pair is the name, or the namespace, of an original and of its copy.
type Pair struct{ Original, Copy string }

// Finder lists the objects on the origin's side that match a selector. With
// whole set, Secrets must come with their bodies.
type Finder func(selector labels.Selector, whole bool) ([]*object.Object, error)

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
}

type selector struct {
	literal    metav1.LabelSelector
	templated  [][2]*expr.Template // keys and values
	needsWhole bool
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
		l.regex = compileRegex(spec.Reference.Regex, at.Child("regex"), faults)
	case spec.Selector != nil:
		at = at.Child("selector")
		l.compileSelector(spec.Selector, at, faults)
	case spec.Template != nil:
		at = at.Child("template")
		l.template = compileLocatorTemplate(spec.Template.Template, at.Child("template"), faults, "Side", "Object")
	default:
		faults.Add(at, "set one of reference, selector and template")
	}
	l.rule = at.String()
	return l
}

func (l *Locator) compileSelector(spec *v1alpha1.SelectorLocator, at *field.Path, faults *expr.Faults) {
	l.selector = &selector{}
	l.selector.literal = metav1.LabelSelector{MatchLabels: labels.Set{}, MatchExpressions: spec.MatchExpressions}
	for _, key := range slices.Sorted(maps.Keys(spec.MatchLabels)) {
		value, where := spec.MatchLabels[key], at.Child("matchLabels").Key(key)
		switch {
		case strings.Contains(key+value, "{{"):
			l.selector.templated = append(l.selector.templated, [2]*expr.Template{
				compileLocatorTemplate(key, where, faults, "LocalObject", "RemoteObject"),
				compileLocatorTemplate(value, where, faults, "LocalObject", "RemoteObject"),
			})
		case key != "":
			l.selector.literal.MatchLabels[key] = value
		}
	}
	compileSelector(&l.selector.literal, at, faults)

	switch rewrite, where := spec.Rewrite, at.Child("rewrite"); {
	case rewrite.Regex != nil:
		l.regex = compileRegex(rewrite.Regex, where.Child("regex"), faults)
	case rewrite.Template != nil:
		text := rewrite.Template.Template
		l.template = compileLocatorTemplate(text, where.Child("template", "template"), faults,
			"LocalObject", "RemoteObject", "Value", "RelatedObject")
		l.selector.needsWhole = strings.Count(text, "RelatedObject") > strings.Count(text, "RelatedObject.metadata")
	default:
		faults.Add(where, "set regex or template")
	}
}

func compileRegex(spec *v1alpha1.Regex, at *field.Path, faults *expr.Faults) *expr.Regex {
	if spec == nil {
		return nil
	}
	regex, err := expr.CompileRegex(spec.Pattern, spec.Replacement)
	faults.Check(at.Child("pattern"), err)
	return regex
}

func compileLocatorTemplate(text string, at *field.Path, faults *expr.Faults, fields ...string) *expr.Template {
	template, err := expr.CompileTemplate(text, expr.MissingFails, append(fields, "ClusterName", "ClusterPath")...)
	faults.Check(at, err)
	return template
}

// Selects reports whether there is a locator, and it goes by label.
func (l *Locator) Selects() bool { return l != nil && l.selector != nil }

// Locate returns the pairs for a primary. A template that prints a missing key
// locates nothing, as operators often name an object only once they have made it.
func (l *Locator) Locate(primaries Primaries, find Finder) (pairs []Pair, err error) {
	switch {
	case l.selector != nil:
		var selector labels.Selector
		selector, err = l.selector.render(primaries)
		if err == nil {
			found, findErr := find(selector, l.selector.needsWhole)
			if findErr != nil {
				return nil, findErr // It is not the rule's fault.
			}
			pairs, err = l.rewrite(primaries, found)
		}
	case l.template != nil:
		pairs, err = l.render(primaries)
	default:
		pairs, err = l.follow(primaries)
	}
	if errors.Is(err, failure.ErrMissingKey) {
		return nil, nil
	}

	pairs = slices.DeleteFunc(pairs, func(pair Pair) bool { return pair.Original == "" || pair.Copy == "" })
	for _, pair := range pairs {
		err = cmp.Or(err, l.check(pair.Original), l.check(pair.Copy))
	}
	if err != nil { // A selector's rewrite can read the Secret that it has found.
		return nil, &failure.Rule{Rule: l.rule, Err: err, Secret: l.entry.Selects() && l.entry.Rules.Mode == record.Follow}
	}
	return pairs, nil
}

func (l *Locator) follow(primaries Primaries) ([]Pair, error) {
	originals := l.path.Strings(primaries.On(l.entry.Origin).JSON)
	copies := l.path.Strings(primaries.On(l.entry.Origin.Opposite()).JSON)
	switch {
	case len(originals) == 0:
		return nil, nil
	case len(originals) != len(copies):
		return nil, fmt.Errorf("it yields %d names on the origin's side and %d on the other", len(originals), len(copies))
	case len(originals) > LocatedLimit:
		return nil, ErrTooMany
	}
	pairs := make([]Pair, len(originals))
	for i := range pairs {
		pairs[i] = Pair{originals[i], copies[i]}
		if l.regex == nil {
			continue
		}
		for _, name := range []*string{&pairs[i].Original, &pairs[i].Copy} {
			var err error
			if *name, err = l.regex.Replace(*name); err != nil {
				return nil, err
			}
		}
	}
	return pairs, nil
}

func (l *Locator) render(primaries Primaries) ([]Pair, error) {
	on := func(side object.Side) (string, error) {
		return l.template.Render(struct {
			TenantNames
			Side   string
			Object map[string]any
		}{primaries.TenantNames, string(side), primaries.On(side).Content()})
	}
	original, originalErr := on(l.entry.Origin)
	name, err := on(l.entry.Origin.Opposite())
	return []Pair{{original, name}}, cmp.Or(originalErr, err)
}

// selectorData is made afresh for each template, which may modify it.
type selectorData struct {
	TenantNames

	LocalObject, RemoteObject, RelatedObject map[string]any
	Value                                    string
}

func renderForSelector(template *expr.Template, primaries Primaries, found *object.Object) (string, error) {
	data := selectorData{TenantNames: primaries.TenantNames}
	data.LocalObject, data.RemoteObject = primaries.Copy.Content(), primaries.Source.Content()
	if found != nil {
		data.Value = found.Name
		if found.Field("kind").Str != "Namespace" {
			data.RelatedObject = found.Content()
		}
	}
	return template.Render(data)
}

func (s *selector) render(primaries Primaries) (labels.Selector, error) {
	rendered := s.literal.DeepCopy()
	for _, label := range s.templated {
		key, keyErr := renderForSelector(label[0], primaries, nil)
		value, valueErr := renderForSelector(label[1], primaries, nil)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return nil, err
		}
		if key != "" {
			rendered.MatchLabels[key] = value
		}
	}
	// This checks each key and value, so a tenant's text cannot add to the selector's syntax.
	return metav1.LabelSelectorAsSelector(rendered)
}

func (l *Locator) rewrite(primaries Primaries, found []*object.Object) ([]Pair, error) {
	if len(found) > LocatedLimit {
		return nil, ErrTooMany
	}
	pairs := make([]Pair, len(found))
	for i, original := range found {
		var err error
		pairs[i].Original = original.Name
		if l.regex != nil {
			pairs[i].Copy, err = l.regex.Replace(original.Name)
		} else {
			pairs[i].Copy, err = renderForSelector(l.template, primaries, original)
		}
		if err != nil {
			// Not wrapped: a key that one object lacks must not pass for "nothing is located".
			return nil, fmt.Errorf("rewrite %s: %s", original.Name, err.Error())
		}
	}
	return pairs, nil
}
