package controller

import (
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

func TestConfigsShareInformersOnlyWithTheSameIdentity(t *testing.T) {
	idOf := func(change func(*rest.Config)) clusterID {
		config := &rest.Config{Host: "https://127.0.0.1", BearerToken: "token"}
		change(config)
		id, err := identify(config)
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	plain := idOf(func(*rest.Config) {})
	if plain != idOf(func(*rest.Config) {}) || plain == (clusterID{}) {
		t.Error("equal configs must share an identity, and not the manager's")
	}
	for name, change := range map[string]func(*rest.Config){
		"host":          func(c *rest.Config) { c.Host += ":1" },
		"token":         func(c *rest.Config) { c.BearerToken = "other" },
		"certificate":   func(c *rest.Config) { c.CertData = []byte("other") },
		"impersonation": func(c *rest.Config) { c.Impersonate.Groups = []string{"other"} },
		"wrapper":       func(c *rest.Config) { c.Wrap(func(next http.RoundTripper) http.RoundTripper { return next }) },
	} {
		if idOf(change) == plain {
			t.Errorf("another %s makes no other identity", name)
		}
	}
}
