package failure_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

var widgets = schema.GroupResource{Resource: "widgets"}

func terminating(namespace string) error {
	err := apierrors.NewForbidden(widgets, "db", errors.New(namespace))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: namespace},
	}
	return err
}

// private stands for what no tenant may read, and for a Secret's value.
const private = "hunter2"

func invalid(faults ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{}, private, faults)
}

func TestExplanationsRevealNothingOfTheProvider(t *testing.T) {
	cause, size := errors.New(private), field.NewPath("spec", "size")
	for _, test := range []struct {
		err  error
		want string
	}{
		{cause, "the provider's side has a problem"},
		{failure.Wrap(failure.Public("it is paused"), "update %s", private), "it is paused"},
		{&failure.Taken{Key: object.Key{Name: private}, Why: private}, "choose another name"},
		{&failure.Fight{}, "keeps deleting"},
		{failure.Pruned([]string{"spec.a", "spec.b"}), "sent once it does: spec.a, spec.b"},
		{&failure.Fight{Fields: []string{"spec.a", "spec.b"}}, "keeps changing spec.a, spec.b"},
		{&failure.Rule{Rule: "spec.naming", Err: cause}, "rule spec.naming fails"},
		{&failure.Rule{Rule: "spec.naming", Err: failure.ErrMissingKey}, "needs a field"},
		{&failure.Entry{Entry: "login", Err: apierrors.NewForbidden(widgets, private, cause)}, `"login", a policy`},
		{terminating(private), "the namespace for its copy is being deleted"},
		{&failure.Outage{Err: cause}, "the provider's side has a problem"},
		{invalid(field.Invalid(size, private, private), field.Required(size, private), field.Required(size, "")),
			"refused: spec.size (invalid value), spec.size (required)"},
		{apierrors.NewBadRequest(private), "its content was refused"},
		{apierrors.NewInternalError(errors.New("etcdserver: request is too large")), "too large for the server"},
		{&failure.Rule{Rule: "spec.naming", Err: failure.ErrTooSlow}, "fails on the object: it runs for more than 5 s"},
		{failure.Limit("it is too deep"), "it is too deep"},
	} {
		if got := failure.Explain(test.err); !strings.Contains(got, test.want) || strings.Contains(got, private) {
			t.Errorf("%v is explained as %q, want %q", test.err, got, test.want)
		}
	}
}

func TestRedactionKeepsTheKindOfErrorAndNoValue(t *testing.T) {
	for _, test := range []struct {
		err  error
		want string
	}{
		{invalid(field.Invalid(field.NewPath("data"), private, "")), "422 Invalid for data (invalid value)"},
		{apierrors.NewForbidden(widgets, "a", errors.New("a webhook saw "+private)), "403 Forbidden; its words are withheld"},
		{apierrors.NewForbidden(widgets, "a", errors.New(`User "agent" cannot get`)), `User "agent" cannot get`},
		{io.EOF, "EOF"},
		{apierrors.NewForbidden(widgets, "a", errors.New("exceeded quota: q, requested: secrets=1")), "exceeded quota: q"},
		{apierrors.NewBadRequest(`admission webhook "a.b" denied the request: ` + private), `because of the webhook "a.b"`},
		{apierrors.NewBadRequest(`admission webhook "a.b" denied the request: s "` + private + `" not found`), "withheld"},
		{&failure.Rule{Rule: "r", Err: failure.ErrTooSlow, Secret: true}, "r: it runs for more than 5 s"},
		{&failure.Rule{Rule: "r", Err: errors.New(private), Secret: true}, "r failed; the cause is withheld"},
	} {
		got := failure.Redact(test.err)
		if !strings.Contains(got.Error(), test.want) || strings.Contains(got.Error(), private) || !errors.Is(got, test.err) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestKindsOfFailure(t *testing.T) {
	tests := map[string]func(error) bool{
		"stale": failure.IsStale, "namespace": failure.IsNamespaceMissing, "immutable": failure.IsImmutable,
		"refusal": failure.IsRefusal, "unanswered": failure.IsUnanswered, "final": failure.IsFinal,
		"locked-out": failure.IsLockedOut,
		"gone":       func(err error) bool { return failure.IsGone(err, "db") },
	}
	for _, test := range []struct {
		err  error
		want string
	}{
		{failure.Wrap(nil, "nothing"), ""},
		{failure.ErrStale, "stale"},
		{failure.Limit(""), "final"},
		{&failure.Entry{Err: &failure.Rule{Err: io.EOF}}, "final"},
		{&failure.Rule{Err: failure.ErrTooSlow}, ""},
		{apierrors.NewUnauthorized("Unauthorized"), "locked-out"},
		{apierrors.NewUnauthorized(`admission webhook "a" denied the request`), ""},
		{apierrors.NewInternalError(errors.New("etcdserver: request is too large")), ""},
		{apierrors.NewConflict(widgets, "db", io.EOF), "stale"},
		{apierrors.NewNotFound(widgets, "db"), "gone stale"},
		{apierrors.NewNotFound(object.Namespaces.GroupResource(), "shop"), "namespace stale"},
		{apierrors.NewGenericServerResponse(http.StatusNotFound, "get", widgets, "db", "", 0, true), "stale"},
		{&failure.Outage{Err: apierrors.NewNotFound(widgets, "")}, ""},
		{failure.Redact(invalid(field.Forbidden(field.NewPath("data"), "field is immutable"))), "immutable refusal"},
		{&failure.Entry{Err: apierrors.NewBadRequest("")}, "refusal"},
		{apierrors.NewTimeoutError("", 0), "unanswered"},
		{&url.Error{Err: io.EOF}, "unanswered"},
	} {
		got := slices.DeleteFunc(slices.Sorted(maps.Keys(tests)), func(name string) bool { return !tests[name](test.err) })
		if strings.Join(got, " ") != test.want {
			t.Errorf("%v is %q, want %q", test.err, got, test.want)
		}
	}
}

func TestProviderReadsTheWholeCause(t *testing.T) {
	secrets := object.ServiceSide.Resource(object.Secrets)
	for want, err := range map[string]error{
		`related "login": r: EOF`: &failure.Entry{Entry: "login", Err: &failure.Rule{Rule: "r", Err: io.EOF}},

		"cannot watch secrets on the service side: EOF":    &failure.Outage{Resource: secrets, Err: io.EOF},
		"the name db is taken by an object that is theirs": &failure.Taken{Key: object.Key{Name: "db"}, Why: "is theirs"},
	} {
		if err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"abcdef": "abcdef", "abcdefg": "abc…", "ääää": "ä…"} {
		if got := failure.Shorten(text, 6); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRefusedPaths(t *testing.T) {
	fault := field.Required(field.NewPath("status", "items").Index(2), "")
	err := apierrors.NewInvalid(schema.GroupKind{}, "a", field.ErrorList{fault})
	if got := fmt.Sprint(failure.RefusedPaths(err), failure.Pruned(nil)); got != "[status.items.2] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestLastingFailureKeepsNoWordsOfASecret(t *testing.T) {
	rule := &failure.Rule{Rule: "r", Err: fmt.Errorf("hunter2: %w", failure.ErrMissingKey)}
	kept, _ := errors.AsType[*failure.Rule](failure.Lasting(rule))
	if kept == nil || kept.Err.Error() != failure.ErrMissingKey.Error() || failure.Explain(kept) != failure.Explain(rule) {
		t.Errorf("it keeps %#v", kept)
	}
	if !errors.Is(failure.Lasting(failure.ErrOutOfSight), failure.ErrOutOfSight) || failure.Lasting(io.EOF) != nil {
		t.Error("the wrong failure lasts")
	}
}

func TestCausesThatAreAlike(t *testing.T) {
	for _, test := range []struct{ a, b, want string }{
		{"read tcp a:1->b:443: reset", "read tcp a:2->b:443: reset", "true true"},
		{`create ns/a: widgets "a" is forbidden: quota 10`, `create db: widgets "db" is forbidden: quota 20`, "false true"},
		{"spec.a: no such key: size", "spec.a: no such key: name", "false false"},
	} {
		got := fmt.Sprint(failure.Same(errors.New(test.a), errors.New(test.b)), failure.Gist(test.a) == failure.Gist(test.b))
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestJudgementIsOnlyOfContentAndNeverOfASecret(t *testing.T) {
	refusal := apierrors.NewBadRequest("it is too big.")
	hook := apierrors.NewInternalError(errors.New(""))
	hook.ErrStatus.Message = `admission webhook "w" denied the request: no`
	for want, err := range map[string]error{"it is too big": refusal, hook.ErrStatus.Message: hook} {
		if got := failure.Judgement(failure.Wrap(err, "update")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, err := range []error{
		failure.Redact(refusal), apierrors.NewInternalError(errors.New("etcd")), errors.New("dial"),
		apierrors.NewForbidden(schema.GroupResource{Resource: "a"}, "b", errors.New(`User "agent" cannot`)),
	} {
		if got := failure.Judgement(err); got != "" {
			t.Errorf("%v: got %q", err, got)
		}
	}
	for want, err := range map[string]error{
		"the provider refuses it: too big": &failure.Quoted{Err: refusal, Words: "too big"},
		"for room":                         &failure.Waiting{For: "for room"},
		"the provider's side has a problem, and will keep trying": &failure.Providers{Err: refusal},
	} {
		if got := failure.Explain(err); got != want || err.Error() == "" || failure.IsFleeting(err) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
