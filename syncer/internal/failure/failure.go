// Package failure names the ways in which a pass can fail, and words them for tenants.
package failure

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// MessageLimit bounds the text of events and causes, in bytes.
const MessageLimit = 1024

var (
	// ErrStale means that a decision rested on an outdated read, and should be made again.
	ErrStale = errors.New("the cache was behind")
	// ErrFilling is the state of a cache whose first list is still under way.
	ErrFilling = errors.New("the first list has not finished")
	// ErrUnfinished ends a long piece of work early, so that other tasks get a turn. It goes on after a [Breather].
	ErrUnfinished = errors.New("there is more to do")
)

// Breather is the pause that sends a task to the back of the queue.
const Breather = time.Millisecond

// IsStale reports whether an error calls for a quiet retry: the object has changed or gone since it was read.
func IsStale(err error) bool {
	gone := apierrors.IsNotFound(err) && !errors.As(err, new(*Outage))
	return gone || errors.Is(err, ErrStale) || apierrors.IsConflict(err)
}

// IsFleeting reports whether an error passes by itself, and is not worth a word.
func IsFleeting(err error) bool {
	return IsStale(err) || errors.Is(err, ErrFilling) || errors.As(err, new(Later))
}

// Wrap puts an action and its subject before an error. It passes nil through.
func Wrap(err error, format string, arguments ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, arguments...), err)
}

// Public is an error whose text names nothing of the service cluster, so that tenants may read it.
type Public string

func (e Public) Error() string   { return string(e) }
func (e Public) explain() string { return string(e) }

// Limit is a [Public] error for what is past one of the agent's limits. It quotes no content.
type Limit string

func (e Limit) Error() string   { return string(e) }
func (e Limit) explain() string { return string(e) }

// ErrTooSlow ends a rule that has used up its time, which a busy machine can also cause.
const ErrTooSlow = Limit("it runs for more than 5 s")

// IsFinal reports whether an error follows from the objects and rules alone, so that only a change can mend it.
func IsFinal(err error) bool {
	return (errors.As(err, new(*Rule)) || errors.As(err, new(Limit))) && !errors.Is(err, ErrTooSlow)
}

// ErrOutOfSight says that a tenant's original has vanished with no deletion that we could see.
const ErrOutOfSight = Public("the original is gone or hidden, and the provider keeps its last content")

// Taken refuses a destination that is not ours to write.
type Taken struct {
	Key object.Key
	// Why completes the sentence "the object ...". It may name other tenants.
	Why string
	// Unreadable is set if we may not see the object.
	Unreadable bool
}

func (e *Taken) Error() string {
	return fmt.Sprintf("the name %s is taken by an object that %s", e.Key, e.Why)
}

func (*Taken) explain() string {
	return "the name of its copy is taken by another object; choose another name, or ask the provider"
}

// OtherAgent holds back a source whose copy has another agent's name.
type OtherAgent struct {
	Copy  object.Key
	Agent string
}

func (e *OtherAgent) Error() string {
	return fmt.Sprintf("its copy %s was made under the agent name %q", e.Copy, e.Agent)
}

// Waiting holds a source back until something else changes, which wakes it. It is no fault of the agent's.
type Waiting struct {
	// Reason is that of the event and the condition. For names nothing of the service cluster.
	Reason, For string
}

func (e *Waiting) Error() string   { return e.For }
func (e *Waiting) explain() string { return e.For }

// Later ends a pass quietly, and asks for another after some time.
type Later time.Duration

func (Later) Error() string { return "it is too early" }

// Quoted is a server's refusal whose words the provider has chosen to pass on.
type Quoted struct {
	Err   error
	Words string
}

func (e *Quoted) Error() string   { return e.Err.Error() }
func (e *Quoted) Unwrap() error   { return e.Err }
func (e *Quoted) explain() string { return "the provider refuses it: " + e.Words }

// Providers is a failure whose fields and causes are not about the tenant's object.
type Providers struct{ Err error }

func (e *Providers) Error() string { return e.Err.Error() }
func (*Providers) explain() string { return providersProblem }

// Fight reports that we keep writing to an object with no outside edit to explain it.
type Fight struct {
	Fields  []string
	RetryIn time.Duration
}

func (e *Fight) explain() string { return e.Error() }

func (e *Fight) Error() string {
	if len(e.Fields) == 0 {
		return "another writer keeps deleting the copy, so it is made again more slowly"
	}
	fields := strings.Join(e.Fields, ", ")
	return fmt.Sprintf("another writer keeps changing %s, or a rule does, so corrections are slowed down", fields)
}

// Pruned names the fields of a source that the service cluster's schema does not have.
func Pruned(fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	const lead = "the provider does not take these fields now, and they are sent once it does: "
	return Public(Shorten(lead+strings.Join(fields, ", "), MessageLimit/2))
}

// ErrMissingKey fails a template that would print "<no value>".
var ErrMissingKey = errors.New("it prints a key that the object does not have")

// Rule says which rule of a definition failed on an object.
type Rule struct {
	// Rule is the rule's path in the definition.
	Rule string
	Err  error
	// Secret is set if the rule has read a Secret, which Err could quote.
	Secret bool
}

func (e *Rule) Unwrap() error { return e.Err }

func (e *Rule) Error() string {
	switch cause := e.harmlessCause(); {
	case !e.Secret:
		return e.Rule + ": " + e.Err.Error()
	case cause != nil:
		return e.Rule + ": " + cause.Error()
	default:
		return e.Rule + " failed; the cause is withheld, as it could quote a Secret"
	}
}

// harmlessCause returns the cause if its words are our own, or nil.
func (e *Rule) harmlessCause() error {
	if limit, past := errors.AsType[Limit](e.Err); past {
		return limit
	}
	if errors.Is(e.Err, ErrMissingKey) {
		return ErrMissingKey
	}
	return nil
}

func (e *Rule) explain() string {
	if errors.Is(e.Err, ErrMissingKey) {
		return fmt.Sprintf("the provider's rule %s needs a field that the object does not have", e.Rule)
	}
	if limit := e.harmlessCause(); limit != nil {
		return fmt.Sprintf("the provider's rule %s fails on the object: %s", e.Rule, limit)
	}
	return fmt.Sprintf("the provider's rule %s fails on the object", e.Rule)
}

// Lasting returns an error that the same Secret would cause again, without the words that could quote it, or nil.
func Lasting(err error) error {
	if !IsFinal(err) && !errors.As(err, new(Public)) || errors.Is(err, context.Canceled) {
		return nil
	}
	if rule, failed := errors.AsType[*Rule](err); failed {
		return &Rule{Rule: rule.Rule, Err: rule.harmlessCause(), Secret: true}
	}
	if limit, past := errors.AsType[Limit](err); past {
		return limit
	}
	public, _ := errors.AsType[Public](err)
	return public
}

// Entry is the failure of one related entry, which holds up no other.
type Entry struct {
	Entry string
	Err   error
}

func (e *Entry) Error() string { return fmt.Sprintf("related %q: %v", e.Entry, e.Err) }
func (e *Entry) Unwrap() error { return e.Err }
func (e *Entry) explain() string {
	return fmt.Sprintf("for the related object %q, %s", e.Entry, Explain(e.Err))
}

// Outage says that a resource is not being watched.
type Outage struct {
	Resource object.Resource
	Err      error
}

func (e *Outage) Unwrap() error { return e.Err }

func (e *Outage) Error() string {
	side := "service"
	if e.Resource.Side == object.TenantSide {
		side = "tenants'"
	}
	return fmt.Sprintf("cannot watch %s on the %s side: %v", e.Resource.GroupResource(), side, e.Err)
}

const providersProblem = "the provider's side has a problem, and will keep trying"

// Explain words an error for a tenant. It is built from fixed phrases and field
// paths alone, since any other part of a message may name the provider's objects.
func Explain(err error) string {
	var own interface{ explain() string }
	switch fields := refusedFields(err); {
	case errors.As(err, &own):
		return own.explain()
	case fields != "":
		return "these fields were refused: " + fields
	case isTooLarge(err):
		return "the object is too large for the server that is to store it"
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return "its content was refused; the provider can see why"
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return "the namespace for its copy is being deleted; the copy is made once that is over"
	case apierrors.IsForbidden(err):
		return "a policy or a missing right forbids it; the provider can see why"
	default:
		return providersProblem
	}
}

// fleeting matches what differs between two attempts that fail alike: a local port, a stream, the place in a list.
var fleeting = regexp.MustCompile(`:\d+(->)|(stream ID) \d+|(continue=|resourceVersion=|timeoutSeconds=)[^&"]*`)

// Steady returns a message as it would be on every attempt.
func Steady(message string) string { return fleeting.ReplaceAllString(message, "$1$2$3") }

// Same reports whether two errors, which may be nil, have the same cause.
func Same(a, b error) bool { return Steady(fmt.Sprint(a)) == Steady(fmt.Sprint(b)) }

// particular matches the words of a message that are about one object: its names, its values and its sizes.
var particular = regexp.MustCompile(`"[^"]*"|\S*[/|\d]\S*|\b(?:create|update|delete|of|name) \S+`)

// Gist is equal for the messages of objects that fail in the same way.
func Gist(message string) string { return particular.ReplaceAllString(message, "") }

// Shorten cuts a message to a limit in bytes.
func Shorten(message string, limit int) string {
	const ellipsis = "…"
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
}
