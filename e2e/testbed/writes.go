package testbed

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"time"
)

// A Write is a request that a proxy has passed on, with what the server made of it, whether or not the client learnt that.
type Write struct {
	Request
	UserAgent string
	// Began is when it reached the proxy, and Ended when the server had answered.
	Began, Ended time.Time
	Body, Answer string
	// Code is 502 if the server gave no answer.
	Code int
}

// Observe tells a function of each request other than a GET that is passed on from now on.
func (p *Proxy) Observe(observer func(Write)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observer = observer
}

// observed sees a request through even if its client goes away, so that its result is known.
func observed(forward http.Handler, observer func(Write)) http.Handler {
	began := time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), Patience)
		defer cancel()
		r, answer := r.WithContext(ctx), httptest.NewRecorder()
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(answer, r)
		observer(Write{describe(r), r.UserAgent(), began, time.Now(), string(body), answer.Body.String(), answer.Code})
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}
