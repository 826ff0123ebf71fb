package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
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

type selector struct {
	literal   metav1.LabelSelector
	templated [][2]*expr.Template // keys and values
	// rewrite is a digest of the rewrite, and reads has the matches of primaryField in it.
	rewrite    string
	reads      [][]string
	needsWhole bool
}

var primaryField = regexp.MustCompile(`(Local|Remote)Object((?:\.\w+)*)`)

func (l *Locator) compileSelector(spec *v1alpha1.SelectorLocator, at *field.Path, faults *expr.Faults) {
	l.selector = &selector{rewrite: object.Digest(spec.Rewrite)}
	l.selector.literal = metav1.LabelSelector{MatchLabels: labels.Set{}, MatchExpressions: spec.MatchExpressions}
	for _, key := range slices.Sorted(maps.Keys(spec.MatchLabels)) {
		value, where := spec.MatchLabels[key], at.Child("matchLabels").Key(key)
		switch {
		case strings.Contains(key+value, "{{"):
			l.selector.templated = append(l.selector.templated, [2]*expr.Template{
				l.compileTemplate(key, where, faults, "LocalObject", "RemoteObject"),
				l.compileTemplate(value, where, faults, "LocalObject", "RemoteObject"),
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
		l.template = l.compileTemplate(text, where.Child("template", "template"), faults,
			"LocalObject", "RemoteObject", "Value", "RelatedObject")
		l.selector.needsWhole = strings.Count(text, "RelatedObject") > strings.Count(text, "RelatedObject.metadata")
		l.selector.reads = primaryField.FindAllStringSubmatch(text, -1)
	default:
		faults.Add(where, "set regex or template")
	}
}

// A Selection is a selector as it applies to one primary.
type Selection struct {
	labels.Selector

	// Inputs is a digest of all that the names of the copies depend on, other than their originals.
	Inputs string
	// Personal is set if they depend on the primary, and NeedsBody if on more than an original's metadata.
	Personal, NeedsBody bool

	locator   *Locator
	primaries Primaries
}

// Select applies a locator that [Locator.Selects]. It returns nil if a label prints a missing key.
func (l *Locator) Select(ctx context.Context, primaries Primaries) (*Selection, error) {
	rendered, err := l.selector.render(ctx, primaries)
	if errors.Is(err, failure.ErrMissingKey) {
		return nil, nil
	} else if err != nil {
		return nil, &failure.Rule{Rule: l.rule, Err: err}
	}
	inputs := []string{l.selector.rewrite, primaries.ClusterName, primaries.ClusterPath}
	for _, read := range l.selector.reads {
		primary := primaries.On(object.TenantSide)
		if read[1] == "Local" {
			primary = primaries.Copy
		}
		inputs = append(inputs, primary.Field("@this"+read[2]).Raw)
	}
	s := &Selection{
		Selector: rendered, Inputs: object.Digest(inputs), Personal: len(l.selector.reads) > 0,
		NeedsBody: l.selector.needsWhole, locator: l, primaries: Primaries{TenantNames: primaries.TenantNames},
	}
	if s.Personal {
		s.primaries = primaries
	}
	return s, nil
}

// Identity is equal for the selections of one entry that pair the same objects within two namespaces.
func (s *Selection) Identity(within Pair) string {
	parts := []string{s.locator.entry.ID, s.locator.entry.Original.String(), s.locator.entry.Copy.String(),
		string(s.locator.entry.Origin), within.Original, within.Copy, s.String()}
	if s.Personal {
		parts = append(parts, s.primaries.Source.Namespace, s.primaries.Source.Name)
	}
	return object.Digest(parts)
}

// CopyName returns the name of an original's copy, or "" if it is to have none.
func (s *Selection) CopyName(ctx context.Context, original *object.Object) (name string, err error) {
	l := s.locator
	if l.regex != nil {
		name, err = l.regex.Replace(ctx, original.Name)
	} else {
		name, err = renderForSelector(ctx, l.template, s.primaries, original)
	}
	switch {
	case errors.Is(err, failure.ErrMissingKey):
		// Not wrapped: a key that one object lacks must not pass for one that the primary lacks.
		err = fmt.Errorf("rewrite %s: %s", original.Name, err.Error())
	case err != nil:
		err = fmt.Errorf("rewrite %s: %w", original.Name, err)
	case name != "":
		err = cmp.Or(l.check(original.Name), l.check(name))
	}
	if err != nil { // A rewrite can read the Secret that it has found, unless it was given only its metadata.
		return "", &failure.Rule{Rule: l.rule, Err: err, Secret: l.entry.Rules.Mode == record.Follow && !original.Partial}
	}
	return name, nil
}

// selectorData is made afresh for each template, which may modify it.
type selectorData struct {
	TenantNames

	LocalObject, RemoteObject, RelatedObject map[string]any
	Value                                    string
}

func renderForSelector(
	ctx context.Context, template *expr.Template, primaries Primaries, found *object.Object,
) (string, error) {
	data := selectorData{TenantNames: primaries.TenantNames}
	if primaries.Source != nil {
		data.LocalObject, data.RemoteObject = primaries.Copy.Content(), primaries.On(object.TenantSide).Content()
	}
	if found != nil {
		data.Value = found.Name
		if found.Field("kind").Str != "Namespace" {
			data.RelatedObject = found.Content()
		}
	}
	return template.Render(ctx, data)
}

func (s *selector) render(ctx context.Context, primaries Primaries) (labels.Selector, error) {
	rendered := s.literal.DeepCopy()
	for _, label := range s.templated {
		key, keyErr := renderForSelector(ctx, label[0], primaries, nil)
		value, valueErr := renderForSelector(ctx, label[1], primaries, nil)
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
