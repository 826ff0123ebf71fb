package apiserver

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// A server checks credentials when a request arrives, so open watches go on after theirs have been revoked.
// This file finds that out by other means.

const (
	// lockoutMemory outlasts the longest pause between two tries of an object.
	lockoutMemory = time.Minute
	pulseInterval = 2 * time.Second
	// pulseTimeout is less than the second that a kubelet waits for a probe.
	pulseTimeout = 800 * time.Millisecond
)

// LockedOut fails if the server has just refused our credentials. It sends no request.
func (s *Server) LockedOut() error {
	if at := s.lockedOut.Load(); at != nil && time.Since(*at) < lockoutMemory {
		return errors.New("the server does not accept the agent's credentials; renew its kubeconfig")
	}
	return nil
}

// A Pulse shows whether a server takes new requests, by reading one object.
type Pulse struct {
	Server   *Server
	Resource schema.GroupVersionResource
	Name     string

	taking sync.Mutex // guards taken
	taken  time.Time
	last   atomic.Pointer[error]
}

// Take asks the server, unless that has just been done. A server that is merely slow or busy changes nothing.
func (p *Pulse) Take(ctx context.Context) error {
	p.taking.Lock()
	defer p.taking.Unlock()
	if time.Since(p.taken) < pulseInterval {
		return p.Last()
	}
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	_, err := p.Server.GetMetadata(ctx, p.Resource, object.Key{Name: p.Name})
	p.taken = time.Now()
	if err == nil || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) ||
		ctx.Err() == nil && errors.As(err, new(*url.Error)) {
		p.last.Store(new(failure.Wrap(err, "read %s %s", p.Resource.Resource, p.Name)))
	}
	return p.Last()
}

// Last returns what [Pulse.Take] did. It does not block.
func (p *Pulse) Last() error { return ptr.Deref(p.last.Load(), nil) }
