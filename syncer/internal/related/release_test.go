package related

import (
	"errors"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

func TestOnlyAListThatMayYetSucceedHidesCopies(t *testing.T) {
	secrets := schema.GroupResource{Resource: "secrets"}
	outage := func(err error) error { return &failure.Outage{Err: err} }
	for name, test := range map[string]struct {
		err   error
		hides bool
	}{
		"listed":               {nil, false},
		"forbidden":            {outage(apierrors.NewForbidden(secrets, "", errors.New("no role"))), false},
		"kind is not served":   {outage(apierrors.NewNotFound(secrets, "")), false},
		"still filling":        {failure.ErrFilling, true},
		"server error":         {outage(apierrors.NewInternalError(errors.New("no leader"))), true},
		"throttled":            {outage(apierrors.NewTooManyRequests("later", 1)), true},
		"token has expired":    {outage(apierrors.NewUnauthorized("expired")), true},
		"connection is broken": {outage(io.ErrUnexpectedEOF), true},
	} {
		if got := hidesCopies(test.err); got != test.hides {
			t.Errorf("%s: hides copies = %t, want %t", name, got, test.hides)
		}
	}
}
