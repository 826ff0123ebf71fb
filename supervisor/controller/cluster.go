package controller

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// discoveryTimeout is needed because a mapper's requests take no context.
const discoveryTimeout = 30 * time.Second

// A cluster is an API server as one identity sees it.
type cluster struct {
	id     clusterID
	config *rest.Config
	http   *http.Client

	mu     sync.Mutex
	mapper meta.RESTMapper
}

// clusterID is equal for configs that may share informers. It is zero for the manager's cluster.
type clusterID struct {
	digest [sha256.Size]byte
	// opaque is set for a config with functions in it, which cannot be compared.
	opaque *rest.Config
}

func identify(c *rest.Config) (clusterID, error) {
	values, err := json.Marshal([]any{
		c.Host, c.APIPath, c.Username, c.Password, c.BearerToken, c.BearerTokenFile, c.Impersonate,
		c.AuthProvider, c.ExecProvider, c.TLSClientConfig, c.UserAgent, c.QPS, c.Burst, c.Timeout,
	})
	id := clusterID{digest: sha256.Sum256(values)}
	if c.Transport != nil || c.WrapTransport != nil || c.Dial != nil || c.Proxy != nil {
		id.opaque = c
	}
	return id, err
}

// currentMapper returns the mapper for a new child. It makes no request.
func (c *cluster) currentMapper() (_ meta.RESTMapper, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mapper == nil {
		impatient := *c.http
		impatient.Timeout = discoveryTimeout
		c.mapper, err = apiutil.NewDynamicRESTMapper(c.config, &impatient)
	}
	return c.mapper, err
}

// forgetKinds is needed because a mapper learns of new kinds, but never that one has gone.
func (c *cluster) forgetKinds() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mapper = nil
}

// notServedError is a meta.NoKindMatchError. It is never a 404, which a reconciler would take for a deletion.
type notServedError struct{ gvk schema.GroupVersionKind }

func (e notServedError) Error() string {
	return fmt.Sprintf("the server does not serve %s in %s; check the spelling, the version and the CRD",
		e.gvk.Kind, e.gvk.GroupVersion())
}

func (notServedError) Reason() string { return ReasonKindNotServed }

func (e notServedError) Unwrap() error {
	return &meta.NoKindMatchError{GroupKind: e.gvk.GroupKind(), SearchedVersions: []string{e.gvk.Version}}
}
