package view_test

import (
	"slices"
	"testing"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/kube"
	"github.com/syncvisor/syncvisor/syncer/internal/view"
)

func TestChangeWakesOnlyThoseWhoLastReadTheObject(t *testing.T) {
	var woken []string
	set := view.NewSet(nil, nil, view.Listener{Wake: func(source kube.Key) { woken = append(woken, source.Cluster+source.Name) }})
	secrets := view.Resource{Side: v1alpha1.SideKCP, GroupVersionResource: kube.Secrets}
	pass := func(cluster, source, reads string) {
		v := set.Begin(kube.Key{Cluster: cluster, Name: source})
		defer v.End()
		v.Await(secrets, v.Key(secrets.Side, "default", reads))
	}
	pass("a", "1", "shared")
	pass("a", "2", "shared")
	pass("a", "3", "shared")
	pass("a", "3", "another")
	pass("b", "1", "shared")

	set.Notify(secrets, &kube.Object{Key: kube.Key{Cluster: "a", Namespace: "default", Name: "shared"}}, nil)
	if slices.Sort(woken); !slices.Equal(woken, []string{"a1", "a2"}) {
		t.Errorf("%v were woken", woken)
	}
}
