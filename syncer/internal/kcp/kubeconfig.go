package kcp

import (
	"bytes"
	"fmt"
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

// LoadKubeconfig returns a config whose credentials and CA follow the file.
// Its server is the one that the file names now.
func LoadKubeconfig(path string) (*rest.Config, error) {
	transport := &reloadingTransport{path: path}
	host, err := transport.load()
	if err != nil {
		return nil, err
	}
	transport.host = host
	return &rest.Config{Host: host, Transport: transport, UserAgent: rest.DefaultKubernetesUserAgent()}, CheckURL(host)
}

type reloadingTransport struct {
	path, host string

	mu      sync.Mutex // guards the fields below
	content []byte
	checked time.Time
	current http.RoundTripper
}

// load switches to the file's credentials. On failure the former ones stay.
func (t *reloadingTransport) load() (host string, err error) {
	t.checked = time.Now()
	content, err := os.ReadFile(t.path)
	if err != nil || t.current != nil && bytes.Equal(content, t.content) {
		return t.host, err
	}
	t.content = content
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: t.path}
	loaded, err := rules.Load()
	if err != nil {
		return "", err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, "", &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return "", fmt.Errorf("%s has no current context with a server", t.path)
	}
	if err != nil {
		return "", err
	}
	next, err := rest.TransportFor(config)
	if err != nil {
		return "", err
	}
	if t.current != nil {
		utilnet.CloseIdleConnectionsFor(t.current)
		klog.Background().Info("Loaded new credentials for kcp")
	}
	t.current = next
	return config.Host, nil
}

func (t *reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	if time.Since(t.checked) > reloadInterval {
		if host, err := t.load(); err != nil {
			klog.Background().Error(err, "Keeping the former credentials for kcp")
		} else if host != t.host {
			klog.Background().Error(nil, "The kubeconfig names another kcp server now; restart the agent to use it", "server", host)
		}
	}
	current := t.current
	t.mu.Unlock()
	return current.RoundTrip(request)
}
