package expr

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

var (
	errNoAmount = errors.New("it must yield a number or a quantity, and none below zero")

	longNumber  = regexp.MustCompile(`^[-+.\d]{65}`)
	farExponent = regexp.MustCompile(`^[-+.\d]*[eE][-+]?\d{3}`)
)

// isOutsize reports whether a quantity could take long to parse or compare, as 1e999999999 does.
func isOutsize(text string) bool {
	return longNumber.MatchString(text) || farExponent.MatchString(text)
}

// An Amount is a quantity, or a CEL expression that yields one.
type Amount struct {
	Reading

	fixed   resource.Quantity
	compute computation
}

// CompileAmount takes the variables that an expression may read.
func CompileAmount(text string, at *field.Path, faults *Faults, variables ...string) Amount {
	amount := Amount{Reading: Reading{At: at}}
	amount.note(text, false)
	var err error
	if amount.fixed, err = quantityOf(text); err == nil {
		return amount
	}
	compiled, err := compileExpression(text)
	if err != nil {
		faults.Add(at, "it is neither a quantity, such as 3 or 20Gi, nor a CEL expression: %v", err)
		return amount
	}
	amount.compute = evaluating(compiled)
	read := compiled.reads.Intersection(sets.New("value", "self", "other", "related", "tenant"))
	switch unknown := sets.List(read.Difference(sets.New(variables...))); {
	case len(unknown) > 0:
		faults.Add(at, "it cannot read %s; it sees only %q", unknown[0], variables)
	case slices.Contains([]string{"boolean", "array", "object"}, jsonTypes[compiled.yields.Kind()]):
		faults.Check(at, errNoAmount)
	case len(read) == 0:
		_, err := amount.Of(context.Background(), "{}", Tenant{})
		faults.Check(at, errors.Unwrap(err))
	}
	return amount
}

// Of returns the amount for a tenant, and for the JSON of an object if it reads one.
func (a Amount) Of(ctx context.Context, self string, tenant Tenant) (quantity resource.Quantity, err error) {
	if a.compute == nil {
		return a.fixed.DeepCopy(), nil
	}
	result, err := a.compute(ctx, gjson.Result{}, Scope{Tenant: tenant}.around(self))
	if number, isDouble := result.(float64); isDouble {
		result = strconv.FormatFloat(number, 'f', -1, 64)
	}
	if err == nil {
		quantity, err = quantityOf(fmt.Sprint(result))
	}
	if err != nil {
		return resource.Quantity{}, &failure.Rule{Rule: a.At.String(), Err: err}
	}
	return quantity, nil
}

func quantityOf(text string) (resource.Quantity, error) {
	if isOutsize(text) {
		return resource.Quantity{}, errNoAmount
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.Sign() < 0 {
		return resource.Quantity{}, errNoAmount
	}
	return quantity, nil
}
