package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseKubeconfig(t *testing.T) {
	const server, token = "server: 'https://acme.example'", "token: s3cret"
	file := func(cluster, user string) string {
		return "{kind: Config, apiVersion: v1, contexts: [{name: x, context: {cluster: c, user: u}}],\n" +
			"clusters: [{name: c, cluster: {" + cluster + "}}], users: [{name: u, user: {" + user + "}}]}"
	}
	refusals := map[string]string{
		"s3cret: [": "not a kubeconfig", "": "current-context",
		file("server: 'http://acme.example'", token):           "https://",
		file("server: 'https://u:s3cret@acme.example'", token): "may not have a user",
		file(server, ""):                      "must have a token",
		file(server, "client-key-data: eA=="): "both or neither",
		strings.Replace(file(server, token), "users: [", "users: [{name: idle, user: {exec: {}}}, ", 1): "exec",
	}
	for _, field := range []string{
		"certificate-authority: /ca", "proxy-url: 'https://p'", "insecure-skip-tls-verify: true",
	} {
		refusals[file(server+", "+field, token)] = strings.Split(field, ":")[0] + ";"
	}
	for _, field := range []string{
		"exec: {command: s3cret}", "auth-provider: {name: oidc}", "tokenFile: /t", "client-certificate: /c",
		"client-key: /k", "as: admin", "as-uid: a", "as-groups: [g]", "as-user-extra: {a: [b]}", "password: s3cret",
	} {
		refusals[file(server, token+", "+field)] = strings.Split(field, ":")[0] + ";"
	}
	for text, want := range refusals {
		_, err := ParseKubeconfig([]byte(text))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		file(server, token), "\uFEFF" + strings.ReplaceAll(file(server, token), "\n", "\r\n"),
		file(server, "client-certificate-data: eA==, client-key-data: eA=="),
	} {
		if config, err := ParseKubeconfig([]byte(text)); err != nil || config.Host != "https://acme.example" {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
