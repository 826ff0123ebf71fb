package expr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// WorkLimit bounds one run of a template. The unit is a byte that goes into or
// comes out of a function.
const WorkLimit = 16 << 20

const (
	// stepCost is charged for each call, turn of a loop and nested template, which allows 65,536 of them.
	stepCost = 256
	// itemCost is charged for each value within a list or map.
	itemCost = 16
	// depthLimit also ends the weighing of a map that contains itself.
	depthLimit = 200
)

var errWorkLimit = failure.Limit(fmt.Sprintf("it does more than %d MiB of work", WorkLimit>>20))

// timed bounds one run of a rule. It catches what no price has foreseen.
func timed(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, 5*time.Second, failure.ErrTooSlow)
}

// A meter counts the work of one run of a template.
type meter struct {
	spent float64
	// stopped says why the run must end, or returns nil.
	stopped func() error
}

// step pays for a call, a turn of a loop or a nested template.
func (m *meter) step() error { return cmp.Or(m.stopped(), m.charge(stepCost)) }

func (m *meter) charge(cost float64) error {
	m.spent += cost
	if m.spent > WorkLimit {
		return errWorkLimit
	}
	return nil
}

func (m *meter) weigh(value any) error { return m.weighAt(reflect.ValueOf(value), 0) }

func (m *meter) weighAt(value reflect.Value, depth int) error {
	if depth > depthLimit {
		return errWorkLimit
	}
	// Depth is charged too, because pretty-printing indents by it.
	err := m.charge(float64(itemCost + depth))
	switch value.Kind() {
	case reflect.String:
		return m.charge(float64(value.Len()))
	case reflect.Interface:
		return m.weighAt(value.Elem(), depth)
	case reflect.Slice:
		for i := 0; err == nil && i < value.Len(); i++ {
			err = m.weighAt(value.Index(i), depth+1)
		}
	case reflect.Map:
		for entries := value.MapRange(); err == nil && entries.Next(); {
			err = errors.Join(m.weighAt(entries.Key(), depth+1), m.weighAt(entries.Value(), depth+1))
		}
	case reflect.Struct:
		for i := 0; err == nil && i < value.NumField(); i++ {
			err = m.weighAt(value.Field(i), depth+1)
		}
	default:
	}
	return err
}

// wrap returns a function of the same type that pays for its arguments, for
// what it is about to make, and for its result. It panics with its error,
// which text/template reports as if it had been returned.
func (m *meter) wrap(name string, function any) any {
	inner := reflect.ValueOf(function)
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	return reflect.MakeFunc(inner.Type(), func(arguments []reflect.Value) []reflect.Value {
		must(m.step())
		for _, argument := range arguments {
			must(m.weighAt(argument, 0))
		}
		must(checkClockless(name, arguments))
		must(m.charge(forecast(name, arguments)))
		must(m.rehearse(name, arguments))

		invoke := inner.Call
		if inner.Type().IsVariadic() {
			invoke = inner.CallSlice
		}
		results := invoke(arguments)
		must(m.weighAt(results[0], 0))
		return results
	}).Interface()
}

var findsEveryMatch = regexp.MustCompile(`(?i)regex(ReplaceAll|FindAll|Split)`)

// rehearse makes a function's search in a way that can be stopped, which the function itself cannot.
func (m *meter) rehearse(name string, arguments []reflect.Value) (err error) {
	if !findsEveryMatch.MatchString(name) || arguments[1].Len() <= shortText {
		return nil
	}
	if pattern, _ := regexp.Compile(arguments[0].String()); pattern != nil { // The function reports a bad one.
		_, err = countMatches(pattern, arguments[1].String(), m.stopped)
	}
	return err
}

var formatWidth = regexp.MustCompile(`%[^a-zA-Z%]*`)

// forecast bounds the cost of the functions that can make or do far more than they are given.
func forecast(name string, arguments []reflect.Value) float64 {
	// size is a number's magnitude, or the length of a string or list.
	size := func(value reflect.Value) float64 {
		if value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		switch value.Kind() {
		case reflect.Int:
			return math.Abs(float64(value.Int()))
		case reflect.String, reflect.Slice:
			return float64(value.Len())
		default:
			return 1
		}
	}
	at := func(i int) float64 { return size(arguments[i]) }

	matching := func() float64 { return float64(regexSteps(arguments[0].String(), uint64(at(1)))) }
	switch strings.ToLower(strings.TrimPrefix(name, "must")) {
	case "repeat", "join":
		return at(0) * at(1)
	case "until":
		return at(0) * itemCost
	case "untilstep":
		distance := math.Abs(float64(arguments[1].Int()) - float64(arguments[0].Int()))
		return distance/max(at(2), 1)*itemCost + overflowCost(at(1)+at(2))
	case "seq":
		total := 0.0
		for i := range arguments[0].Len() {
			total += size(arguments[0].Index(i))
		}
		return total * itemCost
	case "indent", "nindent":
		return at(0) * float64(1+strings.Count(arguments[1].String(), "\n"))
	case "replace":
		return at(1) * float64(strings.Count(arguments[2].String(), arguments[0].String()))
	case "wrapwith":
		return at(1) * at(2) / max(at(0), 1)
	case "regexreplaceall", "regexreplaceallliteral":
		return matching() + at(2)*(1+at(1))
	case "regexmatch", "regexfind", "regexfindall", "regexsplit":
		return matching()
	case "split", "splitlist":
		return itemCost * float64(strings.Count(arguments[1].String(), arguments[0].String()))
	case "uniq":
		return at(0) * at(0)
	case "without":
		return at(0) * at(1)
	case "derivepassword":
		return WorkLimit / 4
	case "printf":
		return formatCost(arguments[0].String(), arguments[1])
	}
	return 0
}

// overflowCost refuses bounds at which a counting loop would wrap around and never end.
func overflowCost(reach float64) float64 {
	if reach >= math.MaxInt64/2 {
		return math.Inf(1)
	}
	return 0
}

// formatCost allows that every verb pads every item of the operands to its width.
func formatCost(format string, operands reflect.Value) float64 {
	var weight meter
	_ = weight.weighAt(operands, 0) // They have been weighed before, and were within the limit.
	cost := 0.0
	for _, verb := range formatWidth.FindAllString(format, -1) {
		if strings.Contains(verb, "[") {
			cost += weight.spent
		}
		if strings.Contains(verb, "*") {
			cost += 1e6 // The largest width that fmt accepts.
		}
		for _, digits := range strings.FieldsFunc(verb, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseFloat(digits, 64)
			cost += width * weight.spent / itemCost
		}
	}
	return cost
}

// checkClockless stops the date functions where they would fall back on the current time.
func checkClockless(name string, arguments []reflect.Value) error {
	var date any
	switch name {
	case "date", "dateInZone", "date_in_zone":
		date = arguments[1].Interface()
	case "htmlDate", "htmlDateInZone":
		date = arguments[0].Interface()
	case "durationRound":
		if _, isTime := arguments[0].Interface().(time.Time); isTime {
			return errors.New("the age of a date depends on the time")
		}
		return nil
	default:
		return nil
	}
	switch date.(type) {
	case time.Time, int, int32, int64:
		return nil
	}
	return fmt.Errorf("it needs a date or a Unix time, not a %T", date)
}
