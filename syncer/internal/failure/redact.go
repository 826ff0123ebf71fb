package failure

import (
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	// harmless matches the whole of each answer that an API server makes up without looking at a Secret's values.
	harmless = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`\S+ "[^"]*" (?:not found|already exists)`,
		`\S+(?: "[^"]*")? is forbidden: (?:exceeded quota: |unable to create new content in namespace ).*`,
		`Operation cannot be fulfilled on \S+ "[^"]*": the object has been modified;.*`,
		`Unauthorized`,
		`Too many requests, please try again later\.`,
		`Timeout: request did not complete .*`,
		`(?:Internal error occurred: )?etcdserver: [a-z ,:]+`,
		`Internal error occurred: failed calling webhook "[^"]*": failed to call webhook: Post "[^"]*": ` +
			`(?:dial tcp |context deadline exceeded|tls: |no endpoints available|service "[^"]*" not found).*`,
	}, "|") + `)$`)
	// judge matches the name of whoever has refused a request, in words of their own.
	judge = regexp.MustCompile(`webhook "[a-z0-9.-]+"|ValidatingAdmissionPolicy '[a-z0-9.-]+'`)
)

// Redact hides what a server says about a write, unless it is known not to quote the content.
func Redact(err error) error {
	status, _ := answer(err)
	if status.Code == 0 || IsUnauthorized(err) || harmless.MatchString(status.Message) {
		return err
	}
	message := fmt.Sprintf("the server answered %d %s", status.Code, apierrors.ReasonForError(err))
	if fields := refusedFields(err); fields != "" {
		message += " for " + fields
	}
	if name := judge.FindString(status.Message); name != "" {
		message += " because of the " + name
	}
	return redacted{err, message + "; its words are withheld, as they could quote a Secret"}
}

type redacted struct {
	cause   error
	message string
}

func (e redacted) Error() string { return e.message }
func (e redacted) Unwrap() error { return e.cause }
