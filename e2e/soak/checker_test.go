package soak_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

const finalizer = "syncagent.kcp.io/cleanup"

// The checker knows the agent only from outside. It finds copies by what the
// tenants wrote into spec.id, and reads none of the agent's marks or records.
type checker struct {
	*soak

	mu sync.Mutex
	// uids lists, for each source, every UID that its copy has had. No id is ever used twice.
	uids map[string][]string
}

// witness notes the copies that exist now. The operator calls it all through the run.
func (c *checker) witness(copies []gjson.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, copied := range copies {
		if id, uid := copied.Get("spec.id").Str, copied.Get("metadata.uid").Str; !slices.Contains(c.uids[id], uid) {
			c.uids[id] = append(c.uids[id], uid)
		}
	}
}

type problems []error

func (p *problems) unless(holds bool, format string, arguments ...any) {
	*p = append(*p, testbed.Unless(holds, format, arguments...))
}

func byName(objects []gjson.Result) map[string]gjson.Result {
	named := map[string]gjson.Result{}
	for _, object := range objects {
		named[object.Get("metadata.name").Str] = object
	}
	return named
}

func password(secret gjson.Result) string {
	decoded, _ := base64.StdEncoding.DecodeString(secret.Get("data.password").Str)
	return string(decoded)
}

// check returns everything that is wrong with the present state.
func (c *checker) check() error {
	var found problems
	copies := map[string][]gjson.Result{}
	for _, kind := range kinds {
		all, err := c.Copies(kind).TryList("")
		found = append(found, err)
		c.witness(all)
		for _, copied := range all {
			copies[copied.Get("spec.id").Str] = append(copies[copied.Get("spec.id").Str], copied)
		}
	}
	for _, tenant := range c.tenants {
		found = append(found, c.checkTenant(tenant, copies))
	}
	for id := range copies {
		found.unless(false, "the copy of %s has outlived its source", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, uids := range c.uids {
		found.unless(len(uids) == 1, "the copy of %s has had several UIDs: %v", id, uids)
	}
	return errors.Join(found...)
}

// checkTenant takes the tenant's copies out of the map.
func (c *checker) checkTenant(tenant *testbed.Tenant, copies map[string][]gjson.Result) error {
	var found problems
	list := func(collection testbed.Object) []gjson.Result {
		all, err := collection.TryList("")
		found = append(found, err)
		return all
	}
	secrets, serviceSecrets := byName(list(tenant.Secret("default", ""))), byName(list(c.Service.Secret(tenant.Cluster, "")))
	usedKeys, usedLogins := map[string]bool{}, map[string]bool{}

	for _, kind := range kinds {
		for _, source := range list(tenant.Object(c.Group+"/v1", kind, "default", "")) {
			id, own := source.Get("spec.id").Str, copies[source.Get("spec.id").Str]
			delete(copies, id)
			found.unless(!source.Get("metadata.deletionTimestamp").Exists(), "the finalizer of %s is stuck", id)
			if found.unless(len(own) == 1, "%s has %d copies", id, len(own)); len(own) != 1 {
				continue
			}
			const sent = "spec.[id,size,key,optional]"
			copied, login := own[0], loginOf(source)
			found.unless(copied.Get("metadata.namespace").Str == tenant.Cluster, "the copy of %s is in another tenant's namespace", id)
			found.unless(copied.Get(sent).Raw == source.Get(sent).Raw && copied.Get("spec.rule").Str == c.rules[kind], "the copy of %s is wrong: %s", id, copied.Get("spec|@ugly"))
			found.unless(source.Get("status.[id,size]").Raw == source.Get("spec.[id,size]").Raw, "%s has the wrong status: %s", id, source.Get("status|@ugly"))
			found.unless(password(secrets[login]) == id, "%s has the credentials of %q", id, password(secrets[login]))
			usedKeys[source.Get("spec.key").Str], usedLogins[login] = true, true
		}
	}

	for _, name := range keyNames {
		original, copied := secrets[name], serviceSecrets[name]
		wanted := usedKeys[name] && original.Exists()
		found.unless(!original.Get("metadata.deletionTimestamp").Exists(), "the finalizer of %s's %s is stuck", tenant.Name, name)
		found.unless(strings.Contains(original.Get("metadata.finalizers").Raw, finalizer) == wanted, "%s's %s is in use: %t, but has the finalizers %s",
			tenant.Name, name, wanted, original.Get("metadata.finalizers"))
		found.unless(copied.Exists() == wanted, "%s's shared %s is in use: %t, but has a copy: %t", tenant.Name, name, wanted, copied.Exists())
		found.unless(!wanted || password(copied) == password(original), "the copy of %s's %s holds %q", tenant.Name, name, password(copied))
	}
	for name := range secrets {
		found.unless(!strings.HasPrefix(name, "login-") || usedLogins[name], "%s's %s was left behind", tenant.Name, name)
	}
	return errors.Join(found...)
}

// loginOf returns the name of the Secret that the operator makes for a source or copy.
func loginOf(object gjson.Result) string { return fmt.Sprint("login-", object.Get("spec.id").Str) }
