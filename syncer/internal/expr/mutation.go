package expr

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// documentLimit is the largest request that an API server takes.
const documentLimit = 3 << 20

// Faults collects what is wrong with a definition, so that all of it is reported at once.
type Faults struct {
	List field.ErrorList
	// Warnings do not make the definition invalid. Each starts with its field and a colon.
	Warnings []string
}

// Warn notes a doubt about a field, unless it has been noted.
func (f *Faults) Warn(path *field.Path, format string, arguments ...any) {
	if warning := path.String() + ": " + fmt.Sprintf(format, arguments...); !slices.Contains(f.Warnings, warning) {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Check notes err, if there is one, against a field. The value is left out,
// since it can be a long template.
func (f *Faults) Check(path *field.Path, err error) {
	if err != nil {
		f.Add(path, "%v", err)
	}
}

// Add notes a fault of a field.
func (f *Faults) Add(path *field.Path, format string, arguments ...any) {
	f.List = append(f.List, field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, arguments...)))
}

// Mutation is a compiled list of steps.
type Mutation []step

type step struct {
	rule string
	path Query
	// compute yields the new value at path. It is nil for a deletion.
	compute computation
	// blank is the result that stands for no value. It fills a missing field only if the step is a literal.
	blank   any
	literal bool
	// when is nil if the step always applies.
	when     computation
	whenRule string
}

type computation func(ctx context.Context, document, other string) (any, error)

// CompileMutation compiles steps, and adds their faults to those given.
func CompileMutation(steps []v1alpha1.MutationStep, at *field.Path, faults *Faults) Mutation {
	mutation := make(Mutation, len(steps))
	for i, spec := range steps {
		mutation[i] = compileStep(spec, at.Index(i), faults)
	}
	return mutation
}

func compileStep(spec v1alpha1.MutationStep, at *field.Path, faults *Faults) step {
	var s step
	begin := func(kind, path string) *field.Path {
		var err error
		s.rule = at.Child(kind).String()
		s.path, err = CompileQuery(path)
		faults.Check(at.Child(kind, "path"), err)
		return at.Child(kind)
	}
	switch {
	case spec.Delete != nil:
		at := begin("delete", spec.Delete.Path)
		if _, err := sjson.Delete("{}", string(s.path)); s.path != "" {
			faults.Check(at.Child("path"), err)
		}
	case spec.Regex != nil:
		regex, err := CompileRegex(spec.Regex.Pattern, spec.Regex.Replacement)
		faults.Check(begin("regex", spec.Regex.Path).Child("pattern"), err)
		s.compute = func(ctx context.Context, document, _ string) (any, error) {
			return regex.Replace(ctx, s.path.Get(document).String())
		}
		s.blank, s.literal = "", spec.Regex.Pattern == ""
	case spec.Template != nil:
		template, err := CompileTemplate(spec.Template.Template, MissingIsEmpty, "Value", "LocalObject", "RemoteObject")
		faults.Check(begin("template", spec.Template.Path).Child("template"), err)
		render := func(ctx context.Context, value gjson.Result, self, other map[string]any) (any, error) {
			return template.Render(ctx, struct {
				Value                     gjson.Result
				LocalObject, RemoteObject map[string]any
			}{value, self, other})
		}
		s.compute = s.path.withObjects(render, true, true)
		s.blank, s.literal = "", !strings.Contains(spec.Template.Template, "{{")
	case spec.CEL != nil:
		expression, err := compileExpression(spec.CEL.Expression)
		faults.Check(begin("cel", spec.CEL.Path).Child("expression"), err)
		s.compute, s.literal = s.path.evaluating(expression), strings.TrimSpace(spec.CEL.Expression) == "null"
	default:
		faults.Add(at, "set one of delete, regex, template and cel")
	}
	if spec.When != "" {
		condition, err := compileCondition(spec.When)
		faults.Check(at.Child("when"), err)
		s.when, s.whenRule = s.path.evaluating(condition), at.Child("when").String()
	}
	return s
}

// evaluating takes nil for an expression that has not compiled, and so will not run.
func (q Query) evaluating(e *expression) computation {
	if e == nil {
		return nil
	}
	return q.withObjects(e.evaluate, e.reads.Has("self"), e.reads.Has("other"))
}

// withObjects decodes the objects that a rule reads afresh for each run, so that nothing it does to them lasts.
func (q Query) withObjects(
	compute func(ctx context.Context, value gjson.Result, self, other map[string]any) (any, error),
	readsSelf, readsOther bool,
) computation {
	return func(ctx context.Context, document, other string) (_ any, err error) {
		var self, counterpart map[string]any
		if readsSelf {
			self, err = object.Decode(document)
		}
		if readsOther && err == nil {
			counterpart, err = object.Decode(other)
		}
		if err != nil {
			return nil, err
		}
		return compute(ctx, q.Get(document), self, counterpart)
	}
}

// Written returns the fields that the steps write.
func (m Mutation) Written() (paths []object.Path) {
	for _, s := range m {
		if s.compute != nil {
			paths = append(paths, s.path.Path())
		}
	}
	return paths
}

// Apply runs the steps on an object's JSON. other is the JSON of its counterpart.
func (m Mutation) Apply(ctx context.Context, document, other string) (string, error) {
	for _, s := range m {
		applies, err := s.applies(ctx, document, other)
		if err != nil {
			return "", &failure.Rule{Rule: s.whenRule, Err: err}
		}
		if !applies {
			continue
		}
		if document, err = s.apply(ctx, document, other); err != nil {
			return "", &failure.Rule{Rule: s.rule, Err: err}
		}
	}
	return document, nil
}

func (s step) applies(ctx context.Context, document, other string) (bool, error) {
	if s.when == nil {
		return true, nil
	}
	result, err := s.when(ctx, document, other)
	if _, isBool := result.(bool); err == nil && !isBool {
		err = errNoCondition
	}
	return result == true, err
}

func (s step) apply(ctx context.Context, document, other string) (string, error) {
	if s.compute == nil {
		return sjson.Delete(document, string(s.path))
	}
	value, err := s.compute(ctx, document, other)
	if err != nil {
		return "", err
	}
	if missing := s.path.Get(document).Type == gjson.Null; missing && value == s.blank && !s.literal {
		return document, nil
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	document, err = sjson.SetRaw(document, string(s.path), string(encoded))
	if len(document) > documentLimit {
		return "", failure.Limit(fmt.Sprintf("the object grows past %d MiB", documentLimit>>20))
	}
	return document, err
}
