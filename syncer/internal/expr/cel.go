package expr

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	kubecel "k8s.io/apiserver/pkg/cel"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// exactInDouble is the magnitude up to which a double holds every whole number.
const exactInDouble = 1 << 53

var (
	errResultLimit = failure.Limit(fmt.Sprintf("the result is larger than %d MiB", OutputLimit>>20))
	errCostLimit   = failure.Limit(fmt.Sprintf("it is past the cost limit of %d", CostLimit))
	errNoCondition = errors.New("it must yield true or false")
)

var tenantType = cel.MapType(cel.StringType, cel.StringType)

var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	dynamic := func(name string) cel.EnvOption { return cel.Variable(name, cel.DynType) }
	variables := []cel.EnvOption{
		dynamic("value"), dynamic("self"), dynamic("other"), dynamic("related"),
		cel.Variable("tenant", tenantType),
	}
	return cel.NewEnv(slices.Concat(libraries(), orderedLoops(), variables)...)
})

// jsonTypes says what the results of a type are stored as.
var jsonTypes = map[types.Kind]string{
	types.BoolKind: "boolean", types.IntKind: "integer", types.UintKind: "integer", types.DoubleKind: "number",
	types.StringKind: "string", types.BytesKind: "string", types.TimestampKind: "string", types.DurationKind: "string",
	types.ListKind: "array", types.MapKind: "object",
}

type expression struct {
	program cel.Program
	yields  *cel.Type
	// reads holds the names of its variables.
	reads        sets.Set[string]
	readsRelated bool
}

func compileCondition(text string) (*expression, error) {
	compiled, err := compileExpression(text)
	if err == nil && !compiled.yields.IsAssignableType(cel.BoolType) {
		err = errNoCondition
	}
	return compiled, err
}

func compileExpression(text string) (*expression, error) {
	environment, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := environment.Compile(text)
	if issues.Err() != nil {
		var faults []string
		for _, issue := range issues.Errors() {
			faults = append(faults, fmt.Sprintf("%d:%d: %s", issue.Location.Line(), issue.Location.Column()+1, issue.Message))
		}
		return nil, errors.New(strings.Join(faults, "; "))
	}
	if err := checkTenantFields(checked.NativeRep()); err != nil {
		return nil, err
	}
	program, err := environment.Program(checked, cel.CostLimit(CostLimit), cel.CostTracking(sizeCosts{}),
		cel.CustomDecoratorV2(checkMatches), cel.CustomDecoratorV2(prepay(environment)),
		cel.CustomDecoratorV2(markTurns(checked.NativeRep())), cel.InterruptCheckFrequency(1))
	reads := sets.New[string]()
	for _, reference := range checked.NativeRep().ReferenceMap() {
		reads.Insert(reference.Name)
	}
	readsRelated := reads.Has("related") && !hasLoopOver(checked.NativeRep(), "related")
	return &expression{program, checked.OutputType(), reads, readsRelated}, err
}

// Holds evaluates a validation rule of a CRD.
func Holds(rule string, self map[string]any) (bool, error) {
	compiled, err := compileExpression(rule)
	if err != nil {
		return false, err
	}
	result, err := compiled.evaluate(context.Background(), gjson.Result{}, variables{self: self})
	return result == true, err
}

// evaluate returns the result as unstructured content.
//
// Expressions written for api-syncagent expect the numbers in value to be
// doubles, so those are tried first. Integers are used where a double would
// round them, or where the expression turns out to need them.
func (e *expression) evaluate(ctx context.Context, value gjson.Result, v variables) (any, error) {
	ctx, cancel := timed(ctx)
	defer cancel()
	run := func(convert func(any) any) (result ref.Val, err error) {
		decode := func() any { // CEL calls it only for an expression that reads the value.
			var decoded any
			_ = json.Unmarshal([]byte(value.Raw), &decoded) // A value that is missing stays nil.
			return convert(decoded)
		}
		result, _, err = e.program.ContextEval(ctx, map[string]any{
			"value": decode, "self": v.self, "other": v.other, "related": v.related, "tenant": v.tenant.inCEL,
		})
		return result, err
	}
	result, err := run(withDoubles)
	if err != nil && strings.Contains(err.Error(), "no such overload") {
		result, err = run(func(exact any) any { return exact })
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.As(err, new(interpreter.EvalCancelledError)):
		return nil, errCostLimit
	case err != nil:
		return nil, err
	}
	room := OutputLimit
	return native(result, &room)
}

// withDoubles converts in place.
func withDoubles(value any) any {
	switch value := value.(type) {
	case int64:
		if -exactInDouble < value && value < exactInDouble {
			return float64(value)
		}
	case []any:
		for i, item := range value {
			value[i] = withDoubles(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = withDoubles(item)
		}
	}
	return value
}

// native converts a CEL value, and subtracts its rough size from room.
func native(value ref.Val, room *int) (any, error) {
	*room -= 2
	if *room < 0 {
		return nil, errResultLimit
	}
	text := func(text string) (any, error) {
		*room -= len(text)
		if *room < 0 {
			return nil, errResultLimit
		}
		return text, nil
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double:
		return value.Value(), nil
	case types.String:
		return text(string(value))
	case types.Bytes:
		return text(base64.StdEncoding.EncodeToString(value))
	case types.Timestamp, types.Duration:
		return value.ConvertToType(types.StringType).Value(), nil
	case kubecel.Quantity, *kubecel.Quantity:
		return text(fmt.Sprint(value.Value()))
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return native(value.GetValue(), room)
	case traits.Mapper:
		return nativeMap(value, room)
	case traits.Lister:
		list := []any{}
		for items := value.Iterator(); items.HasNext() == types.True; {
			item, err := native(items.Next(), room)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	}
	return nil, fmt.Errorf("a %s cannot be stored in an object", value.Type().TypeName())
}

func nativeMap(value traits.Mapper, room *int) (any, error) {
	result := map[string]any{}
	for keys := value.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, isString := key.(types.String)
		if !isString {
			return nil, fmt.Errorf("a map's keys must be strings, not %s", key.Type().TypeName())
		}
		*room -= len(name)
		item, err := native(value.Get(key), room)
		if err != nil {
			return nil, err
		}
		result[string(name)] = item
	}
	return result, nil
}
