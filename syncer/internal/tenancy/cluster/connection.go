package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/conditions"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// checkTimeout is how long a cluster gets to say which it is.
const checkTimeout = 10 * time.Second

// sole routes the requests to a server that has one tenant. Nothing that the server says can change its name.
type sole string

func (sole) Prefix(string) string             { return "" }
func (s sole) TenantOf(*object.Object) string { return string(s) }

// IDOf returns the UID of a cluster's namespace kube-system.
func IDOf(ctx context.Context, server *apiserver.Server) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := server.GetMetadata(ctx, object.Namespaces, object.Key{Name: metav1.NamespaceSystem})
	if err != nil {
		return "", fmt.Errorf("read the namespace %s: %w", metav1.NamespaceSystem, err)
	}
	return string(found.UID), nil
}

// verify fails unless a server answers, and is the registered cluster.
func (r *Registration) verify(ctx context.Context, server *apiserver.Server, serviceID string) error {
	switch id, err := IDOf(ctx, server); {
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return conditions.Because(v1alpha1.ReasonUnauthorized, fmt.Errorf("%s: %w", server.URL, err))
	case errors.As(err, new(failure.Limit)):
		return conditions.Because(v1alpha1.ReasonLimitExceeded, err)
	case err != nil:
		return conditions.Because(v1alpha1.ReasonUnreachable, fmt.Errorf("%s: %w", server.URL, err))
	case id == r.Spec.ClusterID:
		return nil
	case id == serviceID:
		return errServiceCluster
	default:
		return conditions.Because(v1alpha1.ReasonClusterIDMismatch, fmt.Errorf(
			"%s has the ID %q; if that cluster is to have this tenant's copies, set spec.clusterID to it", server.URL, id))
	}
}

func (r *Registration) secret() object.Key {
	return object.Key{Namespace: r.Namespace, Name: r.Spec.KubeconfigSecretRef.Name}
}

func (r *Registration) errNoSecret() error {
	return conditions.Because(v1alpha1.ReasonKubeconfigMissing,
		fmt.Errorf("spec.kubeconfigSecretRef: there is no Secret %s", r.secret()))
}

// kubeconfig reads the registration's Secret. An error without a reason is the service cluster's.
func (r *Registration) kubeconfig(ctx context.Context, service *apiserver.Server) ([]byte, error) {
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	found, err := service.Get(ctx, object.Secrets, r.secret())
	if err == nil {
		err = found.Into(&secret)
	}
	switch key := r.Spec.KubeconfigSecretRef.Key; {
	case apierrors.IsNotFound(err):
		return nil, r.errNoSecret()
	case err != nil:
		return nil, fmt.Errorf("read the Secret %s: %w", r.secret(), err)
	case len(secret.Data[key]) == 0:
		return nil, conditions.Because(v1alpha1.ReasonKubeconfigMissing,
			fmt.Errorf("spec.kubeconfigSecretRef: the Secret %s has nothing under the key %s", r.secret(), key))
	default:
		return secret.Data[key], nil
	}
}

// dial does no I/O. prepare may add to the config. Calling hangUp frees the connections that are idle.
func (r *Registration) dial(
	kubeconfig []byte, prepare func(*rest.Config) *rest.Config, settings apiserver.Settings,
) (server *apiserver.Server, hangUp func(), _ error) {
	refuse := func(err error) error {
		return conditions.Because(v1alpha1.ReasonKubeconfigRefused,
			fmt.Errorf("the kubeconfig in the Secret %s is refused: %w", r.secret(), err))
	}
	config, err := ParseKubeconfig(kubeconfig)
	if err != nil {
		return nil, nil, refuse(err)
	}
	// With a function here, client-go neither shares the transport with another tenant nor keeps it.
	config.Proxy, config.UserAgent, config.QPS = http.ProxyFromEnvironment, rest.DefaultKubernetesUserAgent(), -1
	var base http.RoundTripper
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		base = next
		return next
	})
	config = prepare(config)
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, nil, refuse(fmt.Errorf("its certificate-authority-data or client certificate is unusable: %w", err))
	}

	settings.Tenants, settings.Index = sole(r.Tenant()), record.Terms
	settings.Namespaces, settings.Untrusted = r.Spec.Namespaces, true
	server, err = apiserver.New(config, client, settings)
	return server, func() { utilnet.CloseIdleConnectionsFor(base) }, err
}

// Connect reaches a cluster for a command, even one that is leaving.
func (r *Registration) Connect(ctx context.Context, service *apiserver.Server) (*apiserver.Server, error) {
	kubeconfig, err := r.kubeconfig(ctx, service)
	if err != nil {
		return nil, err
	}
	server, _, err := r.dial(kubeconfig, rest.CopyConfig, apiserver.Settings{})
	if err != nil {
		return nil, err
	}
	return server, r.verify(ctx, server, "")
}
