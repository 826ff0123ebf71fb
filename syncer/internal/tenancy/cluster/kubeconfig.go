package cluster

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ParseKubeconfig takes a kubeconfig that a tenant has written. It reads no file and runs nothing, which building a
// config in the usual way would. Its errors quote no value.
func ParseKubeconfig(text []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig; the parser's words are withheld, as they could quote a credential")
	}
	if refused := refusedFields(file); len(refused) > 0 {
		return nil, fmt.Errorf("it may not have %s; in every entry, used or not, give only an https server, "+
			"with an inline CA and an inline token or client certificate", strings.Join(refused, ", "))
	}

	current := file.Contexts[file.CurrentContext]
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		current = slices.Collect(maps.Values(file.Contexts))[0]
	}
	if current == nil || file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil {
		return nil, errors.New("its current-context must name a context whose cluster and user it has")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]

	server, err := url.Parse(cluster.Server)
	switch {
	case err != nil || server.Scheme != "https" || server.Hostname() == "":
		return nil, errors.New("its server must be a URL that starts with https://")
	case server.User != nil || server.RawQuery != "" || server.Fragment != "":
		return nil, errors.New("its server may not have a user, a query or a fragment")
	case (len(user.ClientCertificateData) == 0) != (len(user.ClientKeyData) == 0):
		return nil, errors.New("it must have both or neither of client-certificate-data and client-key-data")
	case strings.TrimSpace(user.Token) == "" && len(user.ClientKeyData) == 0:
		return nil, errors.New("it must have a token, or client-certificate-data and client-key-data")
	}
	return &rest.Config{
		Host: cluster.Server, BearerToken: strings.TrimSpace(user.Token),
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}, nil
}

// refusedFields covers the entries that are not in use too.
func refusedFields(file *clientcmdapi.Config) (refused []string) {
	note := func(fields map[string]bool) {
		for name, set := range fields {
			if set {
				refused = append(refused, name)
			}
		}
	}
	for _, c := range file.Clusters {
		note(map[string]bool{
			"certificate-authority": c.CertificateAuthority != "", "proxy-url": c.ProxyURL != "",
			"insecure-skip-tls-verify": c.InsecureSkipTLSVerify,
		})
	}
	for _, u := range file.AuthInfos {
		note(map[string]bool{
			"exec": u.Exec != nil, "auth-provider": u.AuthProvider != nil,
			"tokenFile": u.TokenFile != "", "client-certificate": u.ClientCertificate != "", "client-key": u.ClientKey != "",
			"as": u.Impersonate != "", "as-uid": u.ImpersonateUID != "", "as-groups": len(u.ImpersonateGroups) > 0,
			"as-user-extra": len(u.ImpersonateUserExtra) > 0, "username": u.Username != "", "password": u.Password != "",
		})
	}
	slices.Sort(refused)
	return slices.Compact(refused)
}
