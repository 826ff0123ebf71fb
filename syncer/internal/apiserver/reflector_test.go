package apiserver

import (
	"testing"
	"time"
)

func TestListThatFailsSlowlyStillBacksOff(t *testing.T) {
	const slow = 61 * time.Second
	pace := pacer{backoff: watchBackoff}
	for i, step := range []struct{ attempt, wasted, least time.Duration }{
		{slow, slow, slow}, {slow, slow, longestRest}, {slow, slow, longestRest}, {time.Hour, 0, 100 * time.Millisecond},
	} {
		if pause := pace.after(step.attempt, step.wasted); pause < step.least || pause > step.least*5/4 {
			t.Errorf("step %d is followed by a pause of %s", i, pause)
		}
	}
}
