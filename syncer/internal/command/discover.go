package command

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

var (
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
	leases      = coordinationv1.SchemeGroupVersion.WithResource("leases")
)

// RegisterRemaps adds --remap-endpoint to some flags.
func RegisterRemaps(flags *pflag.FlagSet, into *map[string]string) {
	flags.Var((*kcp.Remaps)(into), "remap-endpoint",
		"reach the shards whose URL in the slice starts with FROM at TO instead; repeatable")
}

// A setup is how an agent has been started, as its Deployment or its lease says.
type setup struct {
	// origin names that object.
	origin                    string
	namespace, name, selector string
	kcpKubeconfig, slice      string
	servesClusters            bool
	remaps                    map[string]string
	// loadKCP returns the agent's own way to kcp.
	loadKCP func(ctx context.Context) (*rest.Config, error)
}

// parseSetup returns nil for arguments that are not an agent's.
func parseSetup(origin, namespace string, arguments []string) *setup {
	s, flags := &setup{origin: origin}, pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags, flags.Usage = true, func() {}
	flags.StringVar(&s.namespace, "namespace", namespace, "")
	flags.StringVar(&s.name, "agent-name", "", "")
	flags.StringVar(&s.selector, "published-resource-selector", "", "")
	flags.StringVar(&s.kcpKubeconfig, "kcp-kubeconfig", "", "")
	flags.StringVar(&s.slice, "apiexportendpointslice-ref", "", "")
	flags.BoolVar(&s.servesClusters, "tenant-clusters", false, "")
	RegisterRemaps(flags, &s.remaps)
	if flags.Parse(arguments) != nil || s.slice == "" && !s.servesClusters {
		return nil
	}
	s.name = AgentName(s.name, s.slice)
	return s
}

// discover fills in the flags that were left out. It returns nil if it finds no agent, and notes why in a.undiscovered.
func (a *agent) discover(ctx context.Context) (*setup, error) {
	if a.namespace == "" {
		a.undiscovered = a.identify(ctx)
		if a.namespace == "" {
			return nil, nil
		}
	}
	if err := a.service.connect(); err != nil {
		return nil, err
	}
	var found []*setup
	others := sets.New[string]()
	for _, search := range []func(context.Context) ([]*setup, error){a.deployed, a.leased} {
		all, err := search(ctx)
		a.undiscovered = cmp.Or(a.undiscovered, err)
		for _, s := range all {
			known := slices.ContainsFunc(found, func(other *setup) bool { return s != nil && other.name == s.name })
			if s != nil && !known && cmp.Or(a.name, s.name) == s.name && cmp.Or(a.slice, s.slice) == s.slice {
				found = append(found, s)
			} else if s != nil {
				others.Insert(s.name)
			}
		}
		if len(found) > 0 { // A lease can outlive its agent.
			break
		}
	}
	switch {
	case len(found) == 0 && len(others) > 0 && a.name != "" && !others.Has(a.name):
		a.undiscovered = fmt.Errorf("the namespace %s has no agent %s, only %s",
			a.namespace, a.name, strings.Join(sets.List(others), ", "))
		return nil, nil
	case len(found) == 0:
		a.undiscovered = cmp.Or(a.undiscovered,
			fmt.Errorf("no Deployment or lease in the namespace %s has them; an agent has a lease only with "+
				"--enable-leader-election", a.namespace))
		return nil, nil
	case len(found) == 1:
		s := found[0]
		a.undiscovered = nil
		a.namespace, a.name, a.slice, a.selector = s.namespace, s.name, s.slice, cmp.Or(a.selector, s.selector)
		a.servesClusters = a.servesClusters || s.servesClusters
		return s, nil
	default:
		return nil, fmt.Errorf("set --agent-name, since the namespace %s has both the agents %s and %s",
			a.namespace, found[0].name, found[1].name)
	}
}

func (a *agent) leased(ctx context.Context) (setups []*setup, _ error) {
	all, _, err := a.List(ctx, apiserver.Query{Resource: leases, Namespace: a.namespace, MetadataOnly: true}, "Lease")
	for _, lease := range all {
		var arguments []string
		_ = json.Unmarshal([]byte(lease.Annotation(record.FlagsAnnotation)), &arguments) // Most leases have none.
		if s := parseSetup("the lease "+lease.String(), a.namespace, arguments); s != nil {
			// The file is at hand if the agent runs on this machine.
			s.loadKCP = func(context.Context) (*rest.Config, error) { return apiserver.FollowKubeconfig(s.kcpKubeconfig) }
			setups = append(setups, s)
		}
	}
	return setups, err
}
