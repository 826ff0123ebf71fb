package takeover

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// tenantsRemembered bounds the memory of [Originals]. A takeover works through tenants in turns.
const tenantsRemembered = 256

// Originals knows what api-syncagent has copied for all of a tenant's primaries, of whichever kind.
type Originals struct {
	reader Reader
	// kinds maps a tenant to the kind of each of its entries.
	kinds *lru.Cache
}

// Originals reads nothing yet.
func (r Reader) Originals() Originals { return Originals{r, lru.New(tenantsRemembered)} }

// Has reports whether an object was synced as an original. An empty kind matches any.
func (o Originals) Has(ctx context.Context, tenant string, key object.Key, kind string) (bool, error) {
	stored, _ := o.kinds.Get(tenant)
	kinds, known := stored.(map[string]string)
	if !known {
		var err error
		if kinds, err = o.read(ctx, tenant); err != nil {
			return false, fmt.Errorf("read the state Secrets of %s: %w", tenant, err)
		}
		o.kinds.Add(tenant, kinds)
	}
	synced, found := kinds[EntryKey(key)]
	return found && (kind == "" || kind == synced), nil
}

// read takes one Secret at a time, since each holds the bodies of others.
func (o Originals) read(ctx context.Context, tenant string) (map[string]string, error) {
	service, kinds := o.reader.Service, map[string]string{}
	secrets, _, err := service.List(ctx, apiserver.Query{
		Resource: object.Secrets, Namespace: o.reader.Namespace,
		MetadataOnly: true, Labels: Selector + "," + record.TenantLabel + "=" + tenant,
	}, "Secret")
	for _, listed := range secrets {
		secret, err := service.Get(ctx, object.Secrets, listed.Key)
		var state State
		if err == nil {
			state, err = Of(secret)
		}
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for key, entry := range state {
			kinds[key] = gjson.GetBytes(entry, "kind").Str
		}
	}
	return kinds, err
}
