package expr

import (
	"regexp/syntax"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/sets"
)

// CostLimit bounds one evaluation of a CEL expression. Kubernetes allows its own rules the same.
const CostLimit = 1_000_000

// What one unit of cost buys. The price of text is Kubernetes' own.
const (
	bytesPerCost  = 10
	valuesPerCost = 4
)

// sizeCosts prices calls by the size of their operands. CEL's own prices go by
// overload, which is unknown for dynamic operands, so they would all cost 1.
//
// A call is paid for when it has returned, so none may take long by itself. That is why
// joining lists costs all that they hold, although it only refers to it.
type sizeCosts struct{}

func (sizeCosts) CallCost(function, _ string, arguments []ref.Val, _ ref.Val) *uint64 {
	if price, found := libraryPrices[function]; found {
		return new(1 + price(arguments))
	}
	var b bulk
	switch function {
	case inOrder:
		return new(orderingCost(arguments[0]))
	case operators.In:
		b.add(arguments[0])
		if list, isList := arguments[1].(traits.Lister); isList {
			b.values, b.bytes = b.values*sizeOf(list), b.bytes*sizeOf(list)
		}
	case operators.Equals, operators.NotEquals:
		if sizeOf(arguments[0]) == sizeOf(arguments[1]) { // Otherwise they differ at first sight.
			b.add(arguments[0])
			b.add(arguments[1])
		}
	case overloads.Matches:
		b.bytes = matchSteps(arguments[0], arguments[1])
	default:
		for _, argument := range arguments {
			_, accumulates := argument.(traits.MutableLister) // A loop has paid for each item as it added it.
			if _, holdsValues := argument.(traits.Iterable); !holdsValues || function == operators.Add && !accumulates {
				b.add(argument)
			}
		}
	}
	return new(1 + b.cost())
}

// A bulk is all that some values hold, at any depth. Counting stops once it is past the limit.
type bulk struct{ values, bytes uint64 }

func (b *bulk) cost() uint64 { return b.values/valuesPerCost + b.bytes/bytesPerCost }

func (b *bulk) add(value ref.Val) {
	b.values++
	switch value := value.(type) {
	case types.String, types.Bytes:
		b.bytes += sizeOf(value)
	case *types.Optional:
		if value.HasValue() {
			b.add(value.GetValue())
		}
	case traits.Iterable:
		entries, isMap := value.(traits.Mapper)
		for items := value.Iterator(); b.cost() <= CostLimit && items.HasNext() == types.True; {
			item := items.Next()
			b.add(item)
			if isMap {
				b.add(entries.Get(item))
			}
		}
	}
}

// sizeOf is zero for what is neither text, list nor map.
func sizeOf(value ref.Val) uint64 {
	switch value := value.(type) {
	case types.String: // Its own Size would count characters, one by one.
		return uint64(len(value))
	case traits.Sizer:
		size, _ := value.Size().(types.Int)
		return uint64(max(size, 0))
	}
	return 0
}

// A turn wraps the condition of a loop. cel-go's cost tracker pushes the result of each step on a stack, searches
// that at every step, and pops only for the arguments of a call. Loops therefore grow the stack, and are quadratic.
// A turn claims to be a call whose argument is the turn before, so the tracker pops all that came since.
type turn struct{ interpreter.InterpretableV2 }

func (turn) Function() string                      { return "@turn" }
func (turn) OverloadID() string                    { return "" }
func (t turn) Args() []interpreter.InterpretableV2 { return []interpreter.InterpretableV2{t} }

func markTurns(checked *ast.AST) interpreter.InterpretableDecoratorV2 {
	conditions := sets.New[int64]()
	for _, loop := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.ComprehensionKind)) {
		conditions.Insert(loop.AsComprehension().LoopCondition().ID())
	}
	return func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if conditions.Has(node.ID()) {
			return turn{node}, nil
		}
		return node, nil
	}
}

// checkMatches refuses a match beforehand if it alone would be past the limit, since nothing can interrupt one.
func checkMatches(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := node.(interpreter.InterpretableCall)
	if !isCall || call.Function() != overloads.Matches {
		return node, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), match), nil
}

func match(arguments ...ref.Val) ref.Val {
	text, isText := arguments[0].(types.String)
	switch {
	case !isText:
		return types.MaybeNoSuchOverloadErr(arguments[0])
	case matchSteps(text, arguments[1])/bytesPerCost > CostLimit:
		return types.WrapErr(errCostLimit)
	}
	return text.Match(arguments[1])
}

func matchSteps(text, pattern ref.Val) uint64 {
	source, _ := pattern.(types.String)
	return regexSteps(string(source), sizeOf(text))
}

// regexSteps bounds the work of compiling a pattern, which may be a tenant's, and of running it over some bytes.
func regexSteps(pattern string, bytes uint64) uint64 {
	const compiling, longest = 64, 1 << 16
	if len(pattern) > longest {
		return WorkLimit * compiling
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return uint64(len(pattern)) * compiling
	}
	return instructions(parsed) * (bytes + compiling)
}

// instructions counts a literal as one, since a match is seldom at two places within it.
func instructions(pattern *syntax.Regexp) uint64 {
	count := uint64(len(pattern.Rune)) / 16
	for _, part := range pattern.Sub {
		count += instructions(part)
	}
	return max(count, 1) * uint64(max(1, pattern.Min, pattern.Max))
}
