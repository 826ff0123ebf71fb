package apiserver

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"os"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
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

// FollowKubeconfig returns a config whose credentials and CA follow a file. Its server is the one that is named now.
func FollowKubeconfig(path string) (*rest.Config, error) {
	transport := &reloadingTransport{path: path}
	err := transport.load()
	return &rest.Config{Host: transport.host, Transport: transport, UserAgent: rest.DefaultKubernetesUserAgent()}, err
}

type reloadingTransport struct {
	path string

	mu      sync.Mutex // guards the fields below
	host    string
	content []byte
	checked time.Time
	current http.RoundTripper
}

// load switches to the file's credentials. On failure the former ones stay.
func (t *reloadingTransport) load() error {
	t.checked = time.Now()
	content, err := os.ReadFile(t.path)
	if err != nil || t.current != nil && bytes.Equal(content, t.content) {
		return err
	}
	t.content = content
	config, err := LoadKubeconfig(t.path, "", false) // The pod's token must not go to another server.
	if err != nil {
		return err
	}
	t.host = cmp.Or(t.host, config.Host)
	if t.host != config.Host {
		klog.Background().Error(nil, "The kubeconfig names another server now; restart to use it", "server", config.Host)
	}
	next, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	if t.current != nil {
		utilnet.CloseIdleConnectionsFor(t.current)
		klog.Background().Info("Loaded new credentials", "kubeconfig", t.path)
	}
	t.current = next
	return nil
}

func (t *reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	if time.Since(t.checked) > reloadInterval {
		if err := t.load(); err != nil {
			klog.Background().Error(err, "Keeping the former credentials", "kubeconfig", t.path)
		}
	}
	current := t.current
	t.mu.Unlock()
	return current.RoundTrip(request)
}
