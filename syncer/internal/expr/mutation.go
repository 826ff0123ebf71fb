package expr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// A step that runs out of time after manyItems has its list to blame and not the machine, so it is not tried again.
const (
	manyItems       = 10
	errTooManyItems = failure.Limit("the items of its list take more than 5 s together")
)

func checkGrowth(size int) error {
	if size > documentLimit {
		return failure.Limit(fmt.Sprintf("the object grows past %d MiB", documentLimit>>20))
	}
	return nil
}

// Mutation is a compiled list of steps.
type Mutation []step

// A Target is the field that a step writes or deletes.
type Target struct {
	// At is the step's path field in the definition.
	At    *field.Path
	Query Query
	// Writes is unset for a deletion. Type is the JSON type of what is written, or "" if that varies.
	Writes bool
	Type   string
}

type step struct {
	Target

	rule string
	// afterLists is as for [Query.firstList].
	afterLists []Query
	// compute yields the new value. It is nil for a deletion.
	compute computation
	// blank is the result that stands for no value. It fills a missing field only if the step is a literal.
	blank   any
	literal bool
	// when is nil if the step always applies.
	when     computation
	whenRule string
	// text is that of its expression or template, and reading what it and its condition take from a [Scope].
	text    string
	reading Reading
}

type computation func(ctx context.Context, value gjson.Result, from objects) (any, error)

// CompileMutation compiles steps, and adds their faults to those given.
func CompileMutation(steps []v1alpha1.MutationStep, at *field.Path, faults *Faults) Mutation {
	mutation := make(Mutation, len(steps))
	for i, spec := range steps {
		mutation[i] = compileStep(spec, at.Index(i), faults)
	}
	return mutation
}

func compileStep(spec v1alpha1.MutationStep, at *field.Path, faults *Faults) step {
	s := step{reading: Reading{At: at}}
	begin := func(kind, path string) *field.Path {
		var err error
		s.rule, s.At, s.Writes = at.Child(kind).String(), at.Child(kind, "path"), spec.Delete == nil
		s.Query, err = CompileQuery(path)
		faults.Check(s.At, err)
		return at.Child(kind)
	}
	switch {
	case spec.Delete != nil:
		at := begin("delete", spec.Delete.Path)
		if _, err := sjson.Delete("{}", strings.ReplaceAll(string(s.Query), ".#.", ".")); s.Query != "" {
			faults.Check(at.Child("path"), err)
		}
	case spec.Regex != nil:
		regex, err := CompileRegex(spec.Regex.Pattern, spec.Regex.Replacement)
		faults.Check(begin("regex", spec.Regex.Path).Child("pattern"), err)
		s.compute = func(ctx context.Context, value gjson.Result, _ objects) (any, error) {
			return regex.Replace(ctx, value.String())
		}
		s.Type, s.blank, s.literal = "string", "", spec.Regex.Pattern == ""
	case spec.Template != nil:
		template, err := CompileTemplate(spec.Template.Template, MissingIsEmpty,
			"Value", "LocalObject", "RemoteObject", "Related", "ClusterName", "ClusterPath")
		faults.Check(begin("template", spec.Template.Path).Child("template"), err)
		render := func(ctx context.Context, value gjson.Result, v variables) (any, error) {
			return template.Render(ctx, struct {
				Tenant
				Value                              gjson.Result
				LocalObject, RemoteObject, Related map[string]any
			}{v.tenant, value, v.self, v.other, v.related})
		}
		s.compute, s.text = withObjects(render, func(string) bool { return true }), spec.Template.Template
		s.reading.note(s.text, relatedField.MatchString(s.text))
		s.Type, s.blank, s.literal = "string", "", !strings.Contains(spec.Template.Template, "{{")
	case spec.CEL != nil:
		expression, err := compileExpression(spec.CEL.Expression)
		faults.Check(begin("cel", spec.CEL.Path).Child("expression"), err)
		s.compute, s.literal = evaluating(expression), strings.TrimSpace(spec.CEL.Expression) == "null"
		if expression != nil {
			s.Type, s.text = jsonTypes[expression.yields.Kind()], spec.CEL.Expression
			s.reading.note(s.text, expression.readsRelated)
		}
	default:
		faults.Add(at, "set one of delete, regex, template and cel")
	}
	if spec.When != "" {
		condition, err := compileCondition(spec.When)
		faults.Check(at.Child("when"), err)
		s.when, s.whenRule = evaluating(condition), at.Child("when").String()
		s.reading.note(spec.When, condition != nil && condition.readsRelated)
	}
	return s
}

// Written returns the fields that the steps write.
func (m Mutation) Written() (paths []object.Path) {
	for _, s := range m {
		if path, _ := s.Query.Path(); s.Writes && len(path) > 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// Bind shows each step's target to a schema, which answers with the positions of the keys that follow a list.
// A step then does nothing where such a list is missing, and does not make a map in its place.
func (m Mutation) Bind(listsOn func(target Target) []int) {
	for i, s := range m {
		if s.Query == "" { // It has not compiled.
			continue
		}
		keys := rawKey.FindAllString(string(s.Query), -1)
		for _, position := range listsOn(s.Target) {
			m[i].afterLists = append(m[i].afterLists, Query(strings.Join(keys[min(position, len(keys)):], ".")))
		}
	}
}

// Apply runs the steps on an object's JSON.
func (m Mutation) Apply(ctx context.Context, document string, scope Scope) (_ string, err error) {
	for _, s := range m {
		if document, err = s.run(ctx, document, scope); err != nil {
			return "", err
		}
	}
	return document, nil
}

func (s step) run(ctx context.Context, document string, scope Scope) (string, error) {
	ctx, cancel := timed(ctx) // All items of a list share the time.
	defer cancel()
	from, rule, runs := scope.around(document), s.rule, 0
	edited, err := s.Query.editEach(document, s.afterLists, func(holder string, field Query) (string, error) {
		if strings.Contains(string(s.Query), ".#.") && !field.Get(holder).Exists() { // That form never fills a field.
			return holder, nil
		}
		runs++
		applies, err := s.applies(ctx, field.Get(holder), from)
		if err != nil {
			rule = s.whenRule
		}
		if !applies {
			return holder, err
		}
		return s.apply(ctx, holder, field, from)
	})
	if errors.Is(err, failure.ErrTooSlow) && runs > manyItems {
		err = errTooManyItems
	}
	if err == nil && s.Writes {
		err = checkGrowth(len(edited))
	}
	if err != nil {
		return "", &failure.Rule{Rule: rule, Err: err}
	}
	return edited, nil
}

func (s step) applies(ctx context.Context, value gjson.Result, from objects) (bool, error) {
	if s.when == nil {
		return true, nil
	}
	result, err := s.when(ctx, value, from)
	if _, isBool := result.(bool); err == nil && !isBool {
		err = errNoCondition
	}
	return result == true, err
}

func (s step) apply(ctx context.Context, holder string, field Query, from objects) (string, error) {
	if !s.Writes {
		return sjson.Delete(holder, string(field))
	}
	present := field.Get(holder)
	value, err := s.compute(ctx, present, from)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return "", err
	}
	if present.Type == gjson.Null && value == s.blank && !s.literal {
		return holder, nil
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return field.set(holder, string(encoded))
}
