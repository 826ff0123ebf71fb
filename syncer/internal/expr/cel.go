package expr

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/json"
)

// CostLimit bounds one evaluation of a CEL expression. Kubernetes allows its own rules the same.
const CostLimit = 1_000_000

// exactInDouble is the magnitude up to which a double holds every whole number.
const exactInDouble = 1 << 53

var (
	errResultLimit = fmt.Errorf("the result is larger than %d MiB", OutputLimit>>20)
	errNoCondition = errors.New("it must yield true or false")
)

var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	dynamic := func(name string) cel.EnvOption { return cel.Variable(name, cel.DynType) }
	return cel.NewEnv(append(orderedLoops(), dynamic("value"), dynamic("self"), dynamic("other"))...)
})

type expression struct {
	program cel.Program
	yields  *cel.Type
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
	program, err := environment.Program(checked, cel.CostLimit(CostLimit), cel.CostTracking(sizeCosts{}))
	return &expression{program, checked.OutputType()}, err
}

// Holds evaluates a validation rule of a CRD.
func Holds(rule string, self map[string]any) (bool, error) {
	compiled, err := compileExpression(rule)
	if err != nil {
		return false, err
	}
	result, err := compiled.evaluate(gjson.Result{}, self, nil)
	return result == true, err
}

// sizeCosts prices calls by the size of their strings. CEL's own prices go by
// overload, which is unknown for dynamic operands, so they would all cost 1.
type sizeCosts struct{}

func (sizeCosts) CallCost(function, _ string, arguments []ref.Val, _ ref.Val) *uint64 {
	if function == inOrder {
		return new(orderingCost(arguments[0]))
	}
	cost := uint64(1)
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case types.String:
			cost += uint64(len(argument)) / 10
		case types.Bytes:
			cost += uint64(len(argument)) / 10
		}
	}
	if cost == 1 {
		return nil
	}
	return &cost
}

// evaluate returns the result as unstructured content.
//
// Expressions written for api-syncagent expect the numbers in value to be
// doubles, so those are tried first. Integers are used where a double would
// round them, or where the expression turns out to need them.
func (e *expression) evaluate(value gjson.Result, self, other map[string]any) (any, error) {
	var exact any
	if value.Exists() {
		if err := json.Unmarshal([]byte(value.Raw), &exact); err != nil {
			return nil, err
		}
	}
	result, _, err := e.program.Eval(map[string]any{"value": withDoubles(exact), "self": self, "other": other})
	if err != nil && strings.Contains(err.Error(), "no such overload") {
		result, _, err = e.program.Eval(map[string]any{"value": exact, "self": self, "other": other})
	}
	if err != nil {
		return nil, err
	}
	room := OutputLimit
	return native(result, &room)
}

func withDoubles(value any) any {
	switch value := value.(type) {
	case int64:
		if -exactInDouble < value && value < exactInDouble {
			return float64(value)
		}
	case []any:
		converted := make([]any, len(value))
		for i, item := range value {
			converted[i] = withDoubles(item)
		}
		return converted
	case map[string]any:
		converted := make(map[string]any, len(value))
		for key, item := range value {
			converted[key] = withDoubles(item)
		}
		return converted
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
