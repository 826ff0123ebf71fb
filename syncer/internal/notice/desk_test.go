package notice

import (
	"fmt"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func about(name, message string) apiserver.Event {
	return apiserver.Event{Key: object.Key{Name: name}, UID: types.UID(name), Reason: "Failed", Message: message}
}

// clerk works a desk by a clock of its own.
type clerk struct {
	*desk
	now time.Time
}

// work posts all that falls due within some time, each with the same result. It returns names and counts.
func (c *clerk) work(period time.Duration, result error) (posted []string) {
	for end := c.now.Add(period); ; {
		n, wait := c.next(c.now)
		switch {
		case n != nil:
			posted = append(posted, fmt.Sprint(n.event.Key.Name, n.sending))
			c.done(n, result, c.now)
		case wait == 0 || c.now.Add(wait).After(end):
			c.now = end
			return posted
		default:
			c.now = c.now.Add(wait)
		}
	}
}

func (c *clerk) expect(t *testing.T, period time.Duration, result error, want string) {
	t.Helper()
	if got := fmt.Sprint(c.work(period, result)); got != want {
		t.Errorf("it has posted %s, want %s", got, want)
	}
}

func TestFloodIsAggregatedBoundedAndSlowed(t *testing.T) {
	c := clerk{newDesk(), time.Now()}
	for range 3 {
		c.post(about("a", ""), c.now)
	}
	c.expect(t, time.Minute, nil, "[a3]")
	for i := range 10 * backlog {
		c.post(about(fmt.Sprint(i), ""), c.now)
	}
	atOnce, soon, late := len(c.work(0, nil)), len(c.work(10*interval, nil)), len(c.work(time.Hour, nil))
	if atOnce != burst || soon != 10 || atOnce+soon+late != backlog || len(c.notices) > 0 {
		t.Errorf("it has posted %d, %d and %d, and keeps %d", atOnce, soon, late, len(c.notices))
	}
}

func TestPinIsPostedUntilItIsTakenDown(t *testing.T) {
	c, event := clerk{newDesk(), time.Now()}, about("a", "first")
	c.pin(event, c.now)
	c.expect(t, 4*time.Second, io.EOF, "[a1 a1 a1]")
	c.expect(t, time.Minute, nil, "[a1]")
	c.pin(event, c.now)
	c.expect(t, time.Minute, nil, "[]")
	c.vanished(event.Place(), c.now)
	c.expect(t, time.Minute, nil, "[a0]")
	c.expect(t, renewal, nil, "[a0]")
	c.pin(about("a", "second"), c.now)
	c.expect(t, time.Minute, nil, "[a1]")
	c.pin(about("a", "third"), c.now)
	c.unpin(event.Key)
	c.expect(t, 2*renewal, nil, "[]")
}

func TestEventThatKeepsVanishingIsPostedEverMoreSeldom(t *testing.T) {
	c, event, posts := clerk{newDesk(), time.Now()}, about("a", ""), 0
	c.pin(event, c.now)
	c.work(time.Second, nil)
	for range 3600 {
		c.vanished(event.Place(), c.now)
		posts += len(c.work(time.Second, apierrors.NewNotFound(apiserver.Events.GroupResource(), "a")))
	}
	if posts < 5 || posts > 10 {
		t.Errorf("it was posted %d times in an hour", posts)
	}
}

func TestEventThatCannotBePostedIsGivenUp(t *testing.T) {
	c := clerk{newDesk(), time.Now()}
	c.post(about("a", ""), c.now)
	c.work(patience+time.Minute, io.EOF)
	c.expect(t, time.Hour, nil, "[]")
}
