package view_test

import (
	"slices"
	"testing"

	"github.com/syncvisor/syncvisor/syncer/internal/dispatch/view"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

func TestChangeWakesOnlyThoseWhoLastReadTheObject(t *testing.T) {
	var woken []string
	set := view.NewSet(object.TenantSide, nil, nil, nil, nil)
	pass := func(tenant, source, reads string) {
		v := set.Begin(nil, object.Key{Tenant: tenant, Name: source}, func() { woken = append(woken, tenant+source) })
		defer v.End()
		v.Await(object.TenantSide.Resource(object.Secrets), "default", reads)
	}
	pass("a", "1", "shared")
	pass("a", "2", "shared")
	pass("a", "3", "shared")
	pass("a", "3", "another")
	pass("b", "1", "shared")

	set.Notify(object.Secrets, &object.Object{Key: object.Key{Tenant: "a", Namespace: "default", Name: "shared"}}, nil)
	slices.Sort(woken)
	if !slices.Equal(woken, []string{"a1", "a2"}) {
		t.Errorf("%v were woken", woken)
	}
}
