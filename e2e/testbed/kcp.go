package testbed

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// KCPUser is the agent's user in kcp, as in examples/kcp.
const KCPUser = "syncvisor"

// KCP is a running shard of a kcp. There is no front proxy, so a workspace is reached at its own shard.
type KCP struct {
	*Process

	Shard string
	// Beta is the root shard's only sibling, or nil.
	Beta *KCP
	// Admin points at no workspace.
	Admin *rest.Config
	// AgentTokens are two credentials of [KCPUser].
	AgentTokens [2]string

	// dir has what all shards share. shared is the flags that name it.
	dir    string
	shared []string
}

// StartKCP starts a kcp that listens on an address.
func StartKCP(t T, address string) *KCP {
	t.Helper()
	kcp := launchKCP(t, TempDir(t), address)
	kcp.AwaitReady()
	return kcp
}

func launchKCP(t T, dir, address string) *KCP {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(address, nil, []string{"localhost"})
	Must(t, err)
	port := freePort()
	root := &KCP{
		Shard: "root", AgentTokens: [2]string{rand.Text(), rand.Text()}, dir: dir,
		Admin: &rest.Config{Host: "https://" + net.JoinHostPort(address, port), BearerToken: rand.Text(), QPS: -1},
	}
	root.Admin.CAFile = writeFile(t, dir, "kcp.crt", string(certificate))
	tokens := fmt.Sprintf("%s,admin,admin,system:kcp:admin\n%s,%s,agent\n%s,%[3]s,agent\n", root.Admin.BearerToken, root.AgentTokens[0], KCPUser, root.AgentTokens[1])
	for name, group := range map[string]string{
		"shard": "system:masters", "logical-cluster-admin": "system:kcp:logical-cluster-admin",
		"external-logical-cluster-admin": "system:kcp:external-logical-cluster-admin",
	} {
		token := rand.Text()
		tokens += fmt.Sprintf("%s,%s,%[2]s,%s\n", token, name, group)
		root.writeCredentials(t, name, token)
	}
	root.shared = []string{
		"--shard-external-url", root.Admin.Host, "--token-auth-file", writeFile(t, dir, "kcp-tokens.csv", tokens),
		"--tls-cert-file", root.Admin.CAFile, "--tls-private-key-file", writeFile(t, dir, "kcp.key", string(key)),
		"--logical-cluster-admin-kubeconfig", root.credentials("logical-cluster-admin"),
		"--external-logical-cluster-admin-kubeconfig", root.credentials("external-logical-cluster-admin"),
	}
	root.launch(t, address, port)
	return root
}

func (k *KCP) credentials(name string) string { return filepath.Join(k.dir, name+".kubeconfig") }

// writeCredentials lets shards reach the root shard. Each of kcp's flags looks for a context of its own.
func (k *KCP) writeCredentials(t T, name, token string) {
	t.Helper()
	context := &clientcmdapi.Context{Cluster: "root", AuthInfo: name}
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "shard-base", Contexts: map[string]*clientcmdapi.Context{"shard-base": context, "system:admin": context},
		Clusters:  map[string]*clientcmdapi.Cluster{"root": {Server: k.Admin.Host, CertificateAuthority: k.Admin.CAFile}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
	}, k.credentials(name)))
}

func (k *KCP) home() string { return filepath.Join(k.dir, "shard-"+k.Shard) }

func (k *KCP) launch(t T, address, port string, flags ...string) {
	t.Helper()
	arguments := append([]string{
		"start", "--shard-name", k.Shard, "--root-directory", k.home(), "--bind-address", address, "--secure-port", port,
		"--embedded-etcd-client-port", freePort(), "--embedded-etcd-peer-port", freePort(),
		// Without these and the external URL, kcp advertises the machine's outward address.
		"--shard-base-url", k.Admin.Host, "--shard-virtual-workspace-url", k.Admin.Host,
	}, k.shared...)
	binary := serverBinary(t, cmp.Or(os.Getenv("KCP_BIN"), Path("bin", "kcp")))
	k.Process = startProcess(t, k.home()+".log", serverEnvironment(), binary, append(arguments, flags...)...)
}

func (k *KCP) addShard() {
	k.t.Helper()
	beta, port := *k, freePort()
	beta.Shard, beta.Admin = "beta", rest.CopyConfig(k.Admin)
	beta.Admin.Host = "https://127.0.0.1:" + port
	beta.launch(k.t, "127.0.0.1", port, "--root-shard-kubeconfig-file", k.credentials("shard"), "--cache-kubeconfig", k.credentials("shard"))
	beta.AwaitReady()
	k.Beta = &beta
}

// Shards returns the root shard, and the other if there is one.
func (k *KCP) Shards() []*KCP {
	if k.Beta == nil {
		return []*KCP{k}
	}
	return []*KCP{k, k.Beta}
}

// AwaitReady waits until workspaces can be made.
func (k *KCP) AwaitReady() {
	k.t.Helper()
	server, root := NewClient(k.t, k.Admin), k.Workspace(k.t, "root")
	k.await(func() error {
		if err := server.ping("/readyz"); err != nil || k.Shard != "root" {
			return err
		}
		_, err := root.Object("tenancy.kcp.io/v1alpha1", "WorkspaceType", "", "universal").TryGet()
		return err
	})
}

// Workspace returns an administrator's client for a workspace.
func (k *KCP) Workspace(t T, path string) *Client {
	config := rest.CopyConfig(k.Admin)
	config.Host += "/clusters/" + path
	return NewClient(t, config)
}

// NewWorkspace makes a workspace under root, and returns its client and the name of its logical cluster.
func (k *KCP) NewWorkspace(t T, name string) (client *Client, cluster string) {
	t.Helper()
	return k.newWorkspaceOn(t, k, name)
}

func (k *KCP) newWorkspaceOn(t T, shard *KCP, name string) (client *Client, cluster string) {
	t.Helper()
	workspace := k.Workspace(t, "root").Create(`{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: %s},
		spec: {type: {name: universal, path: root}, location: {selector: {matchLabels: {name: %s}}}}}`, name, shard.Shard)
	if shard == k {
		workspace.Await("status.phase", "Ready")
		return k.Workspace(t, "root:"+name), workspace.Get("spec.cluster")
	}
	// Only a front proxy would let the root shard see that it has become ready.
	workspace.AwaitText("spec|@keys", "cluster")
	client = shard.Workspace(t, workspace.Get("spec.cluster"))
	client.Object("core.kcp.io/v1alpha1", "LogicalCluster", "", "cluster").Await("status.phase", "Ready")
	return client, workspace.Get("spec.cluster")
}
