package copier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/merge"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

// ErrStale means that a decision rested on an outdated read, and should be made again.
var ErrStale = errors.New("the cache was behind")

// ErrPaused refuses a write to a copy that has been paused.
const ErrPaused = PublicError("its copy is paused")

// IsStale reports whether an error calls for a quiet retry: the object has changed or gone since it was read.
func IsStale(err error) bool {
	return errors.Is(err, ErrStale) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) && !errors.As(err, new(*view.OutageError))
}

// IsImmutable reports whether a write was refused because a field cannot change.
func IsImmutable(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "field is immutable")
}

// TakenError refuses a destination that is not ours to write.
type TakenError struct {
	Key kube.Key
	// Why completes the sentence "the object ...". It may name other tenants.
	Why string
}

func (e *TakenError) Error() string {
	return fmt.Sprintf("the name %s is taken by an object that %s", e.Key, e.Why)
}

// PublicError is an error whose text names nothing of the service cluster.
type PublicError string

func (e PublicError) Error() string { return string(e) }

// NotGranted says that a tenant has not let the agent see a resource.
func NotGranted(resource schema.GroupResource) error {
	return PublicError(fmt.Sprintf("the workspace's APIBinding must accept the permission claim on %s", resource))
}

// Explain words an error for a tenant. It is built from fixed phrases and field
// paths alone, since any other part of a message may name the provider's objects.
func Explain(err error) string {
	var (
		public PublicError
		rule   *expr.RuleError
		fight  *FightError
	)
	switch {
	case errors.As(err, &public):
		return string(public)
	case errors.As(err, new(*TakenError)):
		return "the name of its copy is taken by another object; choose another name, or ask the provider"
	case errors.Is(err, merge.ErrTooLarge):
		return merge.ErrTooLarge.Error()
	case errors.As(err, &rule) && errors.Is(err, expr.ErrMissingKey):
		return fmt.Sprintf("the provider's rule %s needs a field that the object does not have", rule.Rule)
	case errors.As(err, &rule):
		return fmt.Sprintf("the provider's rule %s fails on the object", rule.Rule)
	case errors.As(err, &fight):
		return fight.Error()
	case len(refusedFields(err)) > 0:
		return "these fields were refused: " + strings.Join(refusedFields(err), ", ")
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return "its content was refused; the provider can see why"
	case apierrors.IsForbidden(err):
		return "a policy or a missing right forbids it; the provider can see why"
	default:
		return "the provider's side has a problem, and will keep trying"
	}
}

func refusedFields(err error) []string {
	status := new(apierrors.StatusError)
	if !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return nil
	}
	var fields []string
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Field != "" && cause.Field != "<nil>" && cause.Type != corev1.NamespaceTerminatingCause {
			fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, describeCause(cause.Type)))
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

func describeCause(cause metav1.CauseType) string {
	switch cause {
	case metav1.CauseTypeFieldValueRequired:
		return "required"
	case metav1.CauseTypeFieldValueNotSupported:
		return "unsupported value"
	case metav1.CauseTypeFieldValueDuplicate:
		return "duplicate value"
	case metav1.CauseTypeForbidden:
		return "may not be set or changed"
	case metav1.CauseTypeTooLong, metav1.CauseTypeTooMany:
		return "too large"
	default:
		return "invalid value"
	}
}

// Redact hides the parts of an error that could quote a Secret: what a rule
// says, and what a server says about content that it was sent.
func Redact(err error) error {
	var rule *expr.RuleError
	status := new(apierrors.StatusError)
	switch {
	case errors.As(err, &rule):
		return redacted{err, rule.Rule + " failed; the cause is withheld, as it could quote a Secret"}
	case !errors.As(err, &status) || isDenial(status):
		return err
	}
	message := fmt.Sprintf("the server answered %d %s", status.ErrStatus.Code, status.ErrStatus.Reason)
	if fields := refusedFields(err); len(fields) > 0 {
		message += " for " + strings.Join(fields, ", ")
	}
	return redacted{err, message + "; its words are withheld, as they could quote a Secret"}
}

// isDenial recognises the authorizer, which answers before it has read any content.
func isDenial(status *apierrors.StatusError) bool {
	_, rest, _ := strings.Cut(status.ErrStatus.Message, " is forbidden: ")
	return apierrors.IsForbidden(status) && strings.HasPrefix(rest, `User "`)
}

type redacted struct {
	cause   error
	message string
}

func (e redacted) Error() string { return e.message }
func (e redacted) Unwrap() error { return e.cause }

// Confirm fails with [ErrStale] unless a cached object is still the newest version on its server.
func Confirm(ctx context.Context, cache *kube.Cache, object *kube.Object) error {
	live, err := cache.Fetch(ctx, object.Key)
	switch {
	case apierrors.IsNotFound(err), err == nil && live.Version != object.Version:
		return ErrStale
	case err != nil:
		return fmt.Errorf("read %s: %w", object.Key, err)
	}
	return nil
}
