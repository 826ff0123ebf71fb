package testbed

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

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

// TwoShards gives the kcp of each bed that starts from now on a second shard.
var TwoShards bool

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
	if TwoShards {
		bed.KCP.addShard()
	}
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
