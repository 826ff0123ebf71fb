package engine

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// copyGrace is how long the finalizer stays on a deleted source for which a copy could still turn up.
const copyGrace = 10 * time.Second

// graceLeft is for a deleted source with no copy on the server. Releasing it
// too early would turn a copy that comes late into an orphan.
func (p *pass) graceLeft() time.Duration {
	if sent, inDoubt := p.unanswered.Get(p.key); inDoubt {
		return copyGrace - time.Since(sent.(time.Time))
	}
	if p.ledger.knows(p.key) {
		return 0
	}
	// Whoever ran before may have had a creation under way.
	left := copyGrace - time.Since(p.began)
	// Agents that split one resource by filter share the finalizer, and the one with the copy needs time.
	if selected, _ := p.selected(); !selected {
		if age := time.Since(p.source.DeletedAt()); age > -copyGrace { // A clock that is far off is ignored.
			left = max(left, copyGrace-age)
		}
	}
	return left
}

// noteCreation remembers a creation that the server may carry out although it seemed to fail.
func (p *pass) noteCreation(err error) {
	status := new(apierrors.StatusError)
	if errors.As(err, new(*url.Error)) || errors.As(err, &status) && status.ErrStatus.Code >= http.StatusInternalServerError {
		p.unanswered.Add(p.key, time.Now())
	}
}
