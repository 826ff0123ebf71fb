package apiserver

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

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

// termCost is about what the index takes for each term of an object, besides the term's text.
const termCost = 256

// A load counts objects and their bytes.
type load struct{ objects, bytes int }

func (l load) plus(other load) load  { return load{l.objects + other.objects, l.bytes + other.bytes} }
func (l load) minus(other load) load { return load{l.objects - other.objects, l.bytes - other.bytes} }

// loadOf passes over nil, and counts nothing for a server that is trusted.
func (s *Server) loadOf(objects ...*object.Object) (sum load) {
	for _, obj := range objects {
		if obj == nil || !s.settings.Untrusted {
			continue
		}
		sum = sum.plus(load{1, obj.Size()})
		for _, term := range s.settings.Index(obj) {
			sum.bytes += len(term) + termCost
		}
	}
	return sum
}

// charge changes what a cache counts as holding.
func (c *Cache) charge(change load) {
	c.heldObjects.Add(int64(change.objects))
	c.heldBytes.Add(int64(change.bytes))
}

// hasRoom reports whether an object may be stored in place of its namesake. It takes the server's lock.
func (c *Cache) hasRoom(obj *object.Object) bool {
	growth := c.Server.loadOf(obj).minus(c.Server.loadOf(c.Get(obj.Key)))
	return growth.objects <= 0 && growth.bytes <= 0 || c.Server.withinLimits(growth)
}

// withinLimits reports whether all the caches together would be, after a change.
func (s *Server) withinLimits(change load) bool {
	if !s.settings.Untrusted {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sum := change
	for _, cache := range s.caches {
		sum = sum.plus(load{int(cache.heldObjects.Load()), int(cache.heldBytes.Load())})
	}
	return sum.objects <= objectLimit && sum.bytes <= textLimit
}
