package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
)

// reloadInterval is how often, at most, a kubeconfig is looked at again.
const reloadInterval = 2 * time.Second

// ErrNoKubeconfig means that nothing names a server.
var ErrNoKubeconfig = errors.New("there is no current context with a server")

// LoadKubeconfig reads a file, or with no path finds one as kubectl does. The context is optional.
// If nothing names a server and orPod is set, it takes the pod's own account.
func LoadKubeconfig(path, context string, orPod bool) (*rest.Config, error) {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: context}
	rules.ExplicitPath = path
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if loaded, err := loader.RawConfig(); err == nil && !orPod {
		loader = clientcmd.NewNonInteractiveClientConfig(loaded, "", overrides, rules)
	}
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	}
	return config, err
}

// FollowKubeconfig is [Follow] for a file.
func FollowKubeconfig(path string) (*rest.Config, error) {
	// The pod's token must not go to another server.
	return Follow(func() (*rest.Config, error) { return LoadKubeconfig(path, "", false) })
}

// Follow returns a config whose credentials and CA are always those that load yields. Its server stays the same.
func Follow(load func() (*rest.Config, error)) (*rest.Config, error) {
	transport := &reloadingTransport{load: load}
	if err := transport.reload(); err != nil {
		return nil, err
	}
	return &rest.Config{
		Host: transport.server.String(), Transport: transport, UserAgent: rest.DefaultKubernetesUserAgent(),
	}, nil
}

type reloadingTransport struct {
	load func() (*rest.Config, error)

	mu      sync.Mutex // guards the fields below
	server  *url.URL
	loaded  rest.Config
	current http.RoundTripper
	checked time.Time
	failed  error
}

// reload switches to new credentials, if there are any. On failure the former ones stay.
func (t *reloadingTransport) reload() error {
	t.checked = time.Now()
	config, err := t.load()
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	if t.server != nil && *t.server != *server { // Its credentials are not for this one.
		return fmt.Errorf("the kubeconfig names the server %s now; restart the agent to use it", config.Host)
	}
	loaded := *config
	loaded.Proxy, loaded.AuthConfigPersister = nil, nil // These cannot be compared.
	if err := rest.LoadTLSFiles(&loaded); err != nil || reflect.DeepEqual(loaded, t.loaded) {
		return err
	}
	next, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	if t.current != nil {
		utilnet.CloseIdleConnectionsFor(t.current)
		klog.Background().Info("Loaded new credentials", "server", config.Host)
	}
	t.server, t.loaded, t.current = server, loaded, next
	return nil
}

func (t *reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	if time.Since(t.checked) > reloadInterval {
		err := t.reload()
		if err != nil && !failure.Same(err, t.failed) {
			klog.Background().Error(err, "Could not take over the kubeconfig", "server", t.server.String())
		}
		t.failed = err
	}
	current := t.current
	t.mu.Unlock()
	return current.RoundTrip(request)
}
