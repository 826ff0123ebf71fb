package apiserver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// This file bounds what an untrusted server can cost.

const (
	// replyLimit is above the 3 MiB that an API server takes in one request. In a list or a watch it holds for each item.
	replyLimit, refusalLimit = 4 << 20, 64 << 10
	// objectLimit and textLimit hold for all of a server's caches together.
	objectLimit, textLimit = 50_000, 64 << 20
	// bytesPerSecond bounds the time that decoding takes. A whole textLimit may come at once.
	bytesPerSecond = 2 << 20
)

// What is past those limits.
const (
	ErrReplyTooLarge = failure.Limit("the cluster has sent an answer of more than 4 MiB")
	ErrTooMuch       = failure.Limit("the cluster has more than 50,000 objects, or 64 MiB, of the kinds that are synced")
)

// distrust returns a client that bounds each answer, and follows no redirect, to which it would send the token.
func distrust(client *http.Client) *http.Client {
	return &http.Client{
		Transport: meteredTransport{client.Transport, rate.NewLimiter(bytesPerSecond, textLimit)},
		CheckRedirect: func(*http.Request, []*http.Request) error {
			return errors.New("the server answers with a redirect, which is not followed")
		},
	}
}

type meteredTransport struct {
	next http.RoundTripper
	pace *rate.Limiter
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, refusalLimit), response.Body}
	}
	response.Body = &meteredBody{ReadCloser: response.Body, ctx: request.Context(), pace: t.pace}
	return response, nil
}

type meteredBody struct {
	io.ReadCloser
	ctx  context.Context
	pace *rate.Limiter
	read int
}

func (b *meteredBody) Read(into []byte) (int, error) {
	if b.read > replyLimit {
		return 0, ErrReplyTooLarge
	}
	n, err := b.ReadCloser.Read(into)
	b.read += n
	return n, cmp.Or(b.pace.WaitN(b.ctx, n), err)
}

// nextItem renews the limit of a stream, one of whose items has been decoded.
func nextItem(stream io.ReadCloser) {
	if metered, ok := stream.(*meteredBody); ok {
		metered.read = 0
	}
}

// A load counts objects and their text.
type load struct{ objects, text atomic.Int64 }

// add takes a sign of 1 or -1, and passes over nil.
func (l *load) add(obj *object.Object, sign int64) {
	if obj != nil {
		l.objects.Add(sign)
		l.text.Add(sign * int64(len(obj.JSON)))
	}
}

// hasRoom reports whether an object may be stored in place of another, which may be nil. It takes the server's lock.
func (s *Server) hasRoom(obj, former *object.Object) bool {
	if !s.settings.Untrusted || former != nil && len(obj.JSON) <= len(former.JSON) {
		return true
	}
	var sum load
	sum.add(obj, 1)
	sum.add(former, -1)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cache := range s.caches {
		sum.objects.Add(cache.load.objects.Load())
		sum.text.Add(cache.load.text.Load())
	}
	return sum.objects.Load() <= objectLimit && sum.text.Load() <= textLimit
}
