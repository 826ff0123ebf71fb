package testbed

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

// NewPlainWorld sets up a provider that has no kcp, and serves plain clusters.
func (b *Bed) NewPlainWorld(t T) *World {
	t.Helper()
	w := b.newWorld(t, uniqueName("world-"))
	w.ServeClusters()
	return w
}

// ServeClusters gives the agents that start from now on --tenant-clusters, and the documented rights for it.
func (w *World) ServeClusters() {
	w.T.Helper()
	w.servesClusters = true
	w.GrantRules(`[{apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}]`)
	w.Service.Object("rbac.authorization.k8s.io/v1", "Role", w.Name, "syncvisor").Patch(`rules: [
		{apiGroups: [syncagent.kcp.io], resources: [tenantclusters], verbs: [get, list, watch, patch]},
		{apiGroups: [syncagent.kcp.io], resources: [tenantclusters/status], verbs: [patch]},
		{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]},
		{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}]`)
}

// TenantCluster is a plain cluster as a tenant of one world. Its client is its administrator's.
type TenantCluster struct {
	*Tenant
	// Proxy is what the agent reaches it through.
	Proxy *Proxy
	// Registration and Kubeconfig are the TenantCluster and its Secret.
	Registration, Kubeconfig Object

	world *World
}

// NewCluster makes a home namespace in a cluster, under a name that no other world has. The cluster has not joined yet.
func (w *World) NewCluster(server *Service) *TenantCluster {
	w.T.Helper()
	name := uniqueName("c")
	c := &TenantCluster{
		Tenant: &Tenant{Client: NewClient(w.T, server.Admin), Name: name, Cluster: "cluster-" + name, Home: name}, world: w,
		Registration: w.Service.Object("syncagent.kcp.io/v1alpha1", "TenantCluster", w.Name, name), Kubeconfig: w.Service.Secret(w.Name, name),
	}
	c.Create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
	return c
}

// Join takes a cluster through the manual's steps, confined to its home, and waits until it is served.
func (w *World) Join(server *Service, flags ...string) *TenantCluster {
	w.T.Helper()
	c := w.NewCluster(server)
	c.Apply(c.Invitation(append([]string{"--namespaces", c.Home}, flags...)...))
	c.Register()
	c.Registration.AwaitReady()
	return c
}

func (w *World) run(config *rest.Config, arguments ...string) string {
	w.T.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(w.T.Context(), w.Bed.Binary, arguments...)
	command.Env = []string{"KUBECONFIG=" + WriteKubeconfig(w.T, filepath.Join(TempDir(w.T), "kubeconfig"), config), "GORACE=atexit_sleep_ms=0"}
	command.Stderr = &complaints
	output, err := command.Output()
	Must(w.T, Unless(err == nil, "%v: %v: %s", arguments, err, &complaints))
	return string(output)
}

// Invitation returns the output of syncvisor join.
func (c *TenantCluster) Invitation(flags ...string) string {
	c.t.Helper()
	w := c.world
	return w.run(w.Service.Config, append([]string{"join", c.Name, "-n", w.Name, "--agent-name", w.Name, "-l", "world=" + w.Name}, flags...)...)
}

// Credentials returns the output of syncvisor register.
func (c *TenantCluster) Credentials(flags ...string) string {
	c.t.Helper()
	return c.world.run(c.Config, append([]string{"register", c.Name}, flags...)...)
}

// Register applies the output of syncvisor register, with a new token and a new proxy.
func (c *TenantCluster) Register() {
	c.t.Helper()
	secret, registration, _ := strings.Cut(c.Credentials(), "\n---\n")
	var content struct{ Data map[string][]byte }
	Must(c.t, yaml.Unmarshal([]byte(secret), &content))
	account, err := clientcmd.RESTConfigFromKubeConfig(content.Data["kubeconfig"])
	Must(c.t, err)
	c.Proxy = NewProxy(c.t, account)
	c.SetKubeconfig(KubeconfigText(c.t, c.Proxy.Config))
	c.world.Service.Apply(registration)
}

// SetKubeconfig creates or replaces the registration's Secret.
func (c *TenantCluster) SetKubeconfig(text string) {
	c.t.Helper()
	c.world.Service.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, data: {kubeconfig: %q}}",
		c.Name, c.world.Name, base64.StdEncoding.EncodeToString([]byte(text))))
}

// KubeconfigText returns a config as a kubeconfig that stands alone.
func KubeconfigText(t T, config *rest.Config) string {
	t.Helper()
	text, err := os.ReadFile(WriteKubeconfig(t, filepath.Join(TempDir(t), "kubeconfig"), config))
	Must(t, err)
	return string(text)
}

// ID returns the UID of the cluster's namespace kube-system.
func (c *Client) ID() string { return c.Object("v1", "Namespace", "", "kube-system").UID() }
