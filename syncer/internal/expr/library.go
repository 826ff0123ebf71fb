package expr

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	celfunctions "github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

// libraries are those of Kubernetes' own rules that deal with plain values. The versions keep an upgrade of
// cel-go from bringing a function that has no price.
func libraries() []cel.EnvOption {
	return []cel.EnvOption{
		cel.OptionalTypes(cel.OptionalTypesVersion(2)),
		ext.Strings(ext.StringsVersion(2), ext.StringsMaxPrecision(100)),
		ext.Lists(ext.ListsVersion(2)), library.Lists(library.ListsVersion(0)),
		ext.Sets(ext.SetsVersion(0)), ext.Encoders(ext.EncodersVersion(0)), library.Quantity(), searches,
	}
}

// searches declares find and findAll without their library's optimizer, which would undo [prepay].
func searches(env *cel.Env) (*cel.Env, error) {
	regex, err := cel.NewEnv(library.Regex())
	if err != nil {
		return nil, err
	}
	return cel.FunctionDecls(regex.Functions()["find"], regex.Functions()["findAll"])(env)
}

type price func(arguments []ref.Val) uint64

// libraryPrices covers the functions that go through a list, or can do much more work than their operands are long.
var libraryPrices = map[string]price{
	"flatten": whole, "reverse": whole, "slice": whole, "format": whole, "unwrapOpt": whole, "optional.unwrap": whole,
	"sum": whole, "min": whole, "max": whole, "isSorted": whole,
	"sort": sorting, "@sortByAssociatedKeys": sorting,
	"distinct": pairwise, "sets.contains": pairwise, "sets.equivalent": pairwise, "sets.intersects": pairwise,
	"indexOf": searching, "lastIndexOf": searching,
	"quantity": parsing, "isQuantity": parsing,
	"lists.range": func(arguments []ref.Val) uint64 {
		count, _ := arguments[0].(types.Int)
		return uint64(max(count, 0))
	},
	"join": func(arguments []ref.Val) uint64 {
		return whole(arguments) + sizeOf(arguments[0])*whole(arguments[1:])
	},
	"split": func(arguments []ref.Val) uint64 { return whole(arguments) + occurrences(arguments)/valuesPerCost },
	"replace": func(arguments []ref.Val) uint64 {
		return whole(arguments) + occurrences(arguments)*sizeOf(arguments[2])/bytesPerCost
	},
	"find": func(arguments []ref.Val) uint64 { return matchSteps(arguments[0], arguments[1]) / bytesPerCost },
	"findAll": func(arguments []ref.Val) uint64 { // Each search can read all the rest of the text.
		return matchSteps(arguments[0], arguments[1]) / bytesPerCost * (1 + sizeOf(arguments[0])/32)
	},
}

func whole(arguments []ref.Val) uint64 {
	var b bulk
	for _, argument := range arguments {
		b.add(argument)
	}
	return b.cost()
}

func sorting(arguments []ref.Val) uint64 {
	return whole(arguments) * uint64(bits.Len64(sizeOf(arguments[0]))) //nolint:gosec // A length is not negative.
}

func pairwise(arguments []ref.Val) uint64 {
	first, last := arguments[:1], arguments[len(arguments)-1:]
	return (1+whole(first))*sizeOf(last[0]) + (1+whole(last))*sizeOf(first[0])
}

func searching(arguments []ref.Val) uint64 {
	return whole(arguments) + sizeOf(arguments[0])*whole(arguments[1:2])
}

func parsing(arguments []ref.Val) uint64 {
	if text, _ := arguments[0].(types.String); isOutsize(string(text)) {
		return CostLimit + 1
	}
	return 0
}

func occurrences(arguments []ref.Val) uint64 {
	text, _ := arguments[0].(types.String)
	part, _ := arguments[1].(types.String)
	return uint64(strings.Count(string(text), string(part))) //nolint:gosec // A count is not negative.
}

// prepay refuses a call beforehand if it alone would be past the limit, since nothing can interrupt one.
func prepay(env *cel.Env) interpreter.InterpretableDecoratorV2 {
	return func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := node.(interpreter.InterpretableCall)
		if !isCall || libraryPrices[call.Function()] == nil {
			return node, nil
		}
		bindings, err := env.Functions()[call.Function()].Bindings()
		if err != nil {
			return nil, err
		}
		anyOverload := func(binding *celfunctions.Overload) bool { return binding.Operator == call.Function() }
		binding, priceOf := bindings[slices.IndexFunc(bindings, anyOverload)], libraryPrices[call.Function()]
		return interpreter.NewCall(call.ID(), call.Function(), "", call.Args(), func(arguments ...ref.Val) ref.Val {
			if priceOf(arguments) > CostLimit {
				return types.WrapErr(errCostLimit)
			}
			return invoke(binding, arguments)
		}), nil
	}
}

func invoke(binding *celfunctions.Overload, arguments []ref.Val) ref.Val {
	switch {
	case binding.OperandTrait != 0 && !arguments[0].Type().HasTrait(binding.OperandTrait):
		return types.MaybeNoSuchOverloadErr(arguments[0])
	case len(arguments) == 1 && binding.Unary != nil:
		return binding.Unary(arguments[0])
	case len(arguments) == 2 && binding.Binary != nil:
		return binding.Binary(arguments[0], arguments[1])
	default:
		return binding.Function(arguments...)
	}
}
