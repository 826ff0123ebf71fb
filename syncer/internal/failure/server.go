package failure

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// answer returns what a server said, or nothing if the error is not from one.
func answer(err error) (status metav1.Status, details metav1.StatusDetails) {
	if found, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = found.ErrStatus
	}
	return status, ptr.Deref(status.Details, details)
}

// IsGone reports whether an error says that the named object does not exist, as opposed to its resource or its
// namespace. On the tenants' side even this proves nothing: an object that is hidden from us gets the same answer.
func IsGone(err error, name string) bool {
	_, details := answer(err)
	return apierrors.IsNotFound(err) && details.Name == name && !apierrors.IsUnexpectedServerError(err)
}

// IsNamespaceMissing reports whether a creation failed for lack of its namespace.
func IsNamespaceMissing(err error) bool {
	_, details := answer(err)
	return apierrors.IsNotFound(err) && details.Kind == object.Namespaces.Resource
}

// IsImmutable reports whether a write was refused because a field cannot change.
func IsImmutable(err error) bool {
	status, _ := answer(err)
	return apierrors.IsInvalid(err) && strings.Contains(status.Message, "field is immutable")
}

// IsRefusal reports whether a server has judged a write, and would judge it the same again.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

// Judgement returns the words with which a server has refused an object for its content.
// It returns "" for any other error, and if they could quote a Secret.
func Judgement(err error) string {
	status, _ := answer(err)
	denied := strings.HasPrefix(status.Message, "admission webhook ") // A webhook chooses its own code.
	ofItsPlace := IsUnauthorized(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if !IsRefusal(err) && !denied || ofItsPlace || errors.As(err, new(redacted)) {
		return ""
	}
	return strings.TrimSuffix(status.Message, ".")
}

// IsUnauthorized reports whether a request was refused for a missing right, and not for its content.
func IsUnauthorized(err error) bool {
	status, _ := answer(err)
	_, reason, _ := strings.Cut(status.Message, " is forbidden: ")
	return apierrors.IsForbidden(err) && strings.HasPrefix(reason, `User "`)
}

// IsUnanswered reports whether a server may carry out a request although it seemed to fail.
func IsUnanswered(err error) bool {
	status, _ := answer(err)
	neverStored := isTooLarge(err) || strings.HasPrefix(status.Message, "Internal error occurred: failed calling webhook")
	return errors.As(err, new(*url.Error)) || status.Code >= http.StatusInternalServerError && !neverStored
}

// IsLockedOut reports whether a server does not accept our credentials. A webhook can use the same code.
func IsLockedOut(err error) bool {
	status, _ := answer(err)
	return status.Code == http.StatusUnauthorized && !strings.Contains(status.Message, " denied ")
}

// isTooLarge also knows the refusals of etcd and of its client, which a server passes on as errors of its own.
func isTooLarge(err error) bool {
	status, _ := answer(err)
	return apierrors.IsRequestEntityTooLargeError(err) || status.Code == http.StatusInternalServerError &&
		(strings.Contains(status.Message, "request is too large") || strings.Contains(status.Message, "larger than max"))
}

var causeWords = map[metav1.CauseType]string{
	metav1.CauseTypeFieldValueRequired:     "required",
	metav1.CauseTypeFieldValueNotSupported: "unsupported value",
	metav1.CauseTypeFieldValueDuplicate:    "duplicate value",
	metav1.CauseTypeForbidden:              "may not be set or changed",
	metav1.CauseTypeTooLong:                "too large",
	metav1.CauseTypeTooMany:                "too large",
}

// RefusedPaths returns the fields that a server has named in refusing a write.
func RefusedPaths(err error) (paths []object.Path) {
	_, details := answer(err)
	for _, cause := range details.Causes {
		paths = append(paths, object.ParseField(cause.Field))
	}
	return paths
}

func refusedFields(err error) string {
	var fields []string
	_, details := answer(err)
	for _, cause := range details.Causes {
		if cause.Field != "" && cause.Field != "<nil>" && cause.Type != corev1.NamespaceTerminatingCause {
			fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cmp.Or(causeWords[cause.Type], "invalid value")))
		}
	}
	slices.Sort(fields)
	return strings.Join(slices.Compact(fields), ", ")
}
