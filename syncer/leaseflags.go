package syncer

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// flags returns those that say where the agent's tenants and definitions are.
func (o Options) flags() []string {
	flags := []string{"--agent-name=" + o.Name}
	if o.TenantClusters {
		flags = append(flags, "--tenant-clusters")
	}
	if selector := textOf(o.TenantClusterSelector); selector != "" {
		flags = append(flags, "--tenant-cluster-selector="+selector)
	}
	if o.KCPKubeconfig != "" {
		path, _ := filepath.Abs(o.KCPKubeconfig) // It has been read.
		flags = append(flags, "--kcp-kubeconfig="+path, "--apiexportendpointslice-ref="+o.EndpointSlice)
	}
	for _, remap := range kcp.Remaps(o.EndpointRemaps).Values() {
		flags = append(flags, "--remap-endpoint="+remap)
	}
	if o.Selector != nil && !o.Selector.Empty() {
		flags = append(flags, "--published-resource-selector="+o.Selector.String())
	}
	return flags
}

// tenantsOf returns those of some flags that pick an agent's tenants.
func tenantsOf(flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
		return !strings.HasPrefix(flag, "--tenant-cluster") && !strings.HasPrefix(flag, "--apiexportendpointslice-ref")
	})
}

// namesakeCheck warns a standby that was meant to be a second agent, and has the name of the first.
func (a *agent) namesakeCheck(mgr manager.Manager) everywhere {
	return func(ctx context.Context) error {
		client, err := coordinationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return err
		}
		var theirs []string
		if lease, err := client.Leases(a.Namespace).Get(ctx, record.LeasePrefix+a.Name, metav1.GetOptions{}); err == nil {
			_ = json.Unmarshal([]byte(lease.Annotations[record.FlagsAnnotation]), &theirs) // It may have none.
		}
		if ours := tenantsOf(a.flags()); len(theirs) > 0 && !slices.Equal(tenantsOf(theirs), ours) {
			logr.FromContextOrDiscard(ctx).Info("The last leader under this name had other tenants. If both are to run, "+
				"give each its own --agent-name, or one of them is only a standby", "leader", tenantsOf(theirs), "this", ours)
		}
		return nil
	}
}

// flagPublisher has each new leader note its flags on the lease, where commands find them if there is no Deployment.
func (a *agent) flagPublisher(mgr manager.Manager) manager.RunnableFunc {
	flags := string(object.Encode(a.flags()))
	publish := func(ctx context.Context) error {
		client, err := coordinationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return err
		}
		lease, err := client.Leases(a.Namespace).Get(ctx, record.LeasePrefix+a.Name, metav1.GetOptions{})
		if err == nil && lease.Annotations[record.FlagsAnnotation] != flags {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, record.FlagsAnnotation, flags)
			_, err = client.Leases(a.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	}
	return func(ctx context.Context) error {
		for {
			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return publish(ctx) })
			if err == nil || !apiserver.Sleep(ctx, time.Minute) {
				return nil
			}
			logr.FromContextOrDiscard(ctx).Info("Could not note the flags on the lease", "cause", err.Error())
		}
	}
}
