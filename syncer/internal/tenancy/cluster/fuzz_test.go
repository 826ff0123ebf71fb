package cluster

import (
	"net/url"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

// No kubeconfig gets the agent to read a file, run a program, skip TLS or repeat a credential.
func FuzzParseKubeconfig(f *testing.F) {
	const start = "{kind: Config, apiVersion: v1, contexts: [{name: x, context: {cluster: c, user: u}}], "
	for _, seed := range []string{
		start + "clusters: [{name: c, cluster: {server: 'https://a.example/b'}}], users: [{name: u, user: {token: s3cret}}]}",
		start + "clusters: [{name: c, cluster: {server: 'https://s3cret@a', proxy-url: s3cret}}, null], users: [{name: u}]}",
		start + "current-context: x, users: [{name: u, user: {exec: {command: s3cret}, client-key-data: eA==}}]}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := ParseKubeconfig(text)
		if err != nil {
			if strings.Contains(err.Error(), "s3cret") {
				t.Fatalf("the refusal quotes a value: %v", err)
			}
			return
		}
		inline := &rest.Config{Host: config.Host, BearerToken: config.BearerToken}
		inline.ServerName, inline.CAData = config.ServerName, config.CAData
		inline.CertData, inline.KeyData = config.CertData, config.KeyData
		if !reflect.DeepEqual(config, inline) {
			t.Fatalf("%q gives %+v", text, config)
		}
		// client-go reads the host once more, and may make another thing of it.
		used, _, err := rest.DefaultServerUrlFor(config)
		checked, _ := url.Parse(config.Host)
		if err == nil && (used.Scheme != "https" || used.Host != checked.Host || used.User != nil || used.RawQuery != "") {
			t.Fatalf("%q leads to %s", text, used)
		}
	})
}
