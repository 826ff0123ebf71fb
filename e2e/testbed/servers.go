package testbed

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// KCPUser is the agent's user in kcp, as in examples/kcp.
const KCPUser = "syncvisor"

// KCP is a running kcp.
type KCP struct {
	*Process

	// Admin points at no workspace.
	Admin *rest.Config
	// AgentTokens are two credentials of [KCPUser].
	AgentTokens [2]string
}

// Service is a running kube-apiserver with its etcd. It has no controllers.
type Service struct {
	*Process

	Admin *rest.Config

	etcd *Process
}

// Bed is the servers, and the agent's binary.
type Bed struct {
	KCP     *KCP
	Service *Service
	Binary  string
	Dir     string

	clusters [2]func() *Service
}

// Start builds the agent with the given flags of go build, and starts the servers.
func Start(t T, buildFlags ...string) *Bed {
	t.Helper()
	bed := &Bed{Dir: TempDir(t)}
	for i := range bed.clusters {
		bed.clusters[i] = sync.OnceValue(func() *Service { return StartCluster(t) })
	}
	bed.Binary = filepath.Join(bed.Dir, "syncvisor")
	build := exec.CommandContext(t.Context(), "go", append(append([]string{"build", "-o", bed.Binary}, buildFlags...), "./cmd/syncvisor")...)
	build.Dir = Path()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the agent: %v\n%s", err, output)
	}
	bed.KCP = launchKCP(t, bed.Dir, "127.0.0.1")
	bed.Service = StartService(t)
	bed.KCP.AwaitReady()
	return bed
}

// TempDir returns a directory that is removed at the end.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "syncvisor-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func writeFile(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func serverBinary(t T, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run make tools, or set KCP_BIN and KUBEBUILDER_ASSETS", err)
	}
	return path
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
	port, adminToken := freePort(), rand.Text()
	url := "https://" + address + ":" + port
	kcp := &KCP{
		Admin:       &rest.Config{Host: url, BearerToken: adminToken, QPS: -1},
		AgentTokens: [2]string{rand.Text(), rand.Text()},
	}
	kcp.Admin.CAFile = filepath.Join(dir, "kcp", "apiserver.crt")
	tokens := fmt.Sprintf("%s,admin,admin,system:kcp:admin\n%s,%s,agent\n%s,%[3]s,agent\n", adminToken, kcp.AgentTokens[0], KCPUser, kcp.AgentTokens[1])
	kcp.Process = startProcess(t, filepath.Join(dir, "kcp.log"), serverEnvironment(), serverBinary(t, cmp.Or(os.Getenv("KCP_BIN"), Path("bin", "kcp"))), "start",
		"--root-directory", filepath.Join(dir, "kcp"), "--bind-address", address, "--secure-port", port,
		"--embedded-etcd-client-port", freePort(), "--embedded-etcd-peer-port", freePort(),
		// Without all three, kcp advertises the machine's outward address.
		"--shard-base-url", url, "--shard-external-url", url, "--shard-virtual-workspace-url", url,
		"--token-auth-file", writeFile(t, dir, "kcp-tokens.csv", tokens))
	return kcp
}

// AwaitReady waits until workspaces can be made.
func (k *KCP) AwaitReady() {
	k.t.Helper()
	k.await(func() error {
		_, err := os.Stat(filepath.Join(filepath.Dir(k.Admin.CAFile), "admin.kubeconfig")) // It is written after the certificate.
		return err
	})
	root := k.Workspace(k.t, "root")
	k.await(func() error {
		_, err := root.Object("tenancy.kcp.io/v1alpha1", "WorkspaceType", "", "universal").TryGet()
		return cmp.Or(err, NewClient(k.t, k.Admin).ping("/readyz"))
	})
}

// Workspace returns an administrator's client for a workspace.
func (k *KCP) Workspace(t T, path string) *Client {
	config := rest.CopyConfig(k.Admin)
	config.Host += "/clusters/" + path
	return NewClient(t, config)
}

// StartService starts a service cluster, and installs the agent's CRDs.
func StartService(t T) *Service {
	t.Helper()
	service := StartCluster(t)
	for _, plural := range []string{"publishedresources", "tenantclusters"} {
		NewClient(t, service.Admin).InstallCRD(ReadFile(t, "apis/crds/syncagent.kcp.io_"+plural+".yaml"))
	}
	return service
}

// Cluster returns one of the two plain clusters that worlds share. Each is started when it is first asked for.
func (b *Bed) Cluster(number int) *Service { return b.clusters[number]() }

// StartCluster starts a cluster that has nothing installed.
func StartCluster(t T) *Service {
	t.Helper()
	dir, assets := TempDir(t), cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), Path("bin"))
	etcdURL, port, token := "http://127.0.0.1:"+freePort(), freePort(), rand.Text()
	etcd := startProcess(t, filepath.Join(dir, "etcd.log"), serverEnvironment(), serverBinary(t, filepath.Join(assets, "etcd")),
		"--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL,
		"--listen-peer-urls", "http://127.0.0.1:"+freePort())

	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	Must(t, err)
	keyFile := writeFile(t, dir, "accounts.key", string(key))
	service := &Service{etcd: etcd, Admin: &rest.Config{Host: "https://127.0.0.1:" + port, BearerToken: token, QPS: -1}}
	service.Admin.CAFile = filepath.Join(dir, "apiserver.crt")
	service.Process = startProcess(t, filepath.Join(dir, "apiserver.log"), serverEnvironment(), serverBinary(t, filepath.Join(assets, "kube-apiserver")),
		"--etcd-servers", etcdURL, "--cert-dir", dir, "--bind-address", "127.0.0.1", "--secure-port", port,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "127.1.0.0/16",
		"--authorization-mode", "RBAC", "--token-auth-file", writeFile(t, dir, "tokens.csv", token+",admin,admin,system:masters\n"),
		"--service-account-issuer", "https://syncvisor.test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	service.AwaitReady()
	NewClient(t, service.Admin).Object("v1", "Namespace", "", "kube-system").Await("status.phase", "Active")
	return service
}

// AwaitReady waits until the API server answers.
func (s *Service) AwaitReady() {
	s.t.Helper()
	s.await(func() error {
		_, err := os.Stat(filepath.Join(filepath.Dir(s.Admin.CAFile), "apiserver.key")) // It is written after the certificate.
		return err
	})
	client := NewClient(s.t, s.Admin)
	s.await(func() error { return client.ping("/readyz") })
}

// WriteKubeconfig writes a config as a file that stands alone, and returns its path.
func WriteKubeconfig(t T, path string, config *rest.Config) string {
	t.Helper()
	config = rest.CopyConfig(config)
	Must(t, rest.LoadTLSFiles(config))
	file := clientcmdapi.Config{
		CurrentContext: "default",
		Contexts:       map[string]*clientcmdapi.Context{"default": {Cluster: "default", AuthInfo: "default"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"default": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"default": {Token: config.BearerToken}},
	}
	Must(t, clientcmd.WriteToFile(file, path+".new"))
	Must(t, os.Rename(path+".new", path))
	return path
}
