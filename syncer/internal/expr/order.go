package expr

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// inOrder names the function that every loop's range passes through. No expression can spell it.
const inOrder = "@inOrder"

// orderedLoops makes CEL's macros walk a map by its sorted keys. By themselves they walk it at random.
func orderedLoops() []cel.EnvOption {
	var macros []cel.Macro
	for _, macro := range cel.StandardMacros {
		if !macro.IsReceiverStyle() {
			continue
		}
		expand := func(factory cel.MacroExprFactory, target ast.Expr, arguments []ast.Expr) (ast.Expr, *cel.Error) {
			return macro.Expander()(factory, factory.NewCall(inOrder, target), arguments)
		}
		macros = append(macros, cel.ReceiverMacro(macro.Function(), macro.ArgCount(), expand))
	}
	same := cel.TypeParamType("T") // A loop over a map and one over its keys have the same type.
	sorting := cel.Overload("in_order", []*cel.Type{same}, same, cel.UnaryBinding(sortKeys))
	return []cel.EnvOption{cel.Macros(macros...), cel.Function(inOrder, sorting)}
}

func sortKeys(value ref.Val) ref.Val {
	entries, isMap := value.(traits.Mapper)
	if !isMap {
		return value
	}
	var keys []ref.Val
	for iterator := entries.Iterator(); iterator.HasNext() == types.True; {
		keys = append(keys, iterator.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if ordered, can := a.(traits.Comparer); can && a.Type() == b.Type() {
			order, _ := ordered.Compare(b).(types.Int)
			return int(order)
		}
		return strings.Compare(a.Type().TypeName(), b.Type().TypeName())
	})
	return types.NewRefValList(types.DefaultTypeAdapter, keys)
}

func orderingCost(value ref.Val) uint64 {
	if _, isMap := value.(traits.Mapper); isMap {
		return sizeOf(value)
	}
	return 0
}
