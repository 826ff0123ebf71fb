package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"

	"github.com/syncvisor/syncvisor/syncer"
	"github.com/syncvisor/syncvisor/syncer/cli"
)

// agentFlags holds the options that need no translation, and the flags that do.
type agentFlags struct {
	options syncer.Options

	kubeconfig, hostOverride, caFileOverride string
	selector, clusterSelector, objectEvents  string
	elect, serverSideApply                   bool
	election                                 syncer.Election
	log                                      logFlags
}

func newAgentCommand() *cobra.Command {
	var flags agentFlags
	command := &cobra.Command{
		Use:   "syncvisor",
		Short: "Offer a Kubernetes cluster's kinds to other clusters, and to the workspaces of a kcp",
		Long: "With no subcommand, syncvisor runs the agent: " +
			"it publishes each PublishedResource and syncs the tenants' objects.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := flags.complete()
			if err != nil {
				return err
			}
			log, err := flags.log.install()
			if err != nil {
				return err
			}
			if flags.serverSideApply {
				log.Info("--enable-server-side-apply has no effect: a record on each copy does its job")
			}
			// The heap is mostly text, which is cheap to collect, so collecting sooner saves memory almost for free.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(30)
			}
			return syncer.Run(command.Context(), options)
		},
	}
	flags.register(command.Flags())
	return command
}

func (f *agentFlags) register(set *pflag.FlagSet) {
	o, e := &f.options, &f.election
	set.SortFlags = false
	text, period := set.StringVar, set.DurationVar
	set.BoolVar(&o.TenantClusters, "tenant-clusters", false, "serve the TenantClusters in the agent's namespace")
	text(&f.clusterSelector, "tenant-cluster-selector", "", "label selector for the TenantClusters to serve (default all)")
	text(&o.KCPKubeconfig, "kcp-kubeconfig", "", "kubeconfig for the kcp workspace of the endpoint slice")
	text(&o.EndpointSlice, "apiexportendpointslice-ref", "", "name of the APIExportEndpointSlice, for kcp")
	cli.RegisterRemaps(set, &o.EndpointRemaps)
	text(&o.Namespace, "namespace", "", "the agent's namespace in the service cluster, which holds its lease (required)")
	text(&o.Name, "agent-name", "", "name that marks this agent's copies (default <slice>-syncagent, or syncvisor)")
	text(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig for the service cluster (default $KUBECONFIG, the pod's account, or ~/.kube/config)")
	text(&f.hostOverride, "kubeconfig-host-override", "", "URL to use for the service cluster")
	text(&f.caFileOverride, "kubeconfig-ca-file-override", "", "CA file to use for the service cluster")
	text(&f.selector, "published-resource-selector", "", "label selector for the PublishedResources to run (default all)")
	set.StringSliceVar(&o.Disabled, "disabled-controllers", nil,
		"work to leave to others: apiresourceschema, apiexport or sync")

	set.BoolVar(&f.elect, "enable-leader-election", false, "run only while holding the lease syncagent.<agent name>")
	const lease = "leader-election-"
	period(&e.LeaseDuration, lease+"lease-duration", 15*time.Second, "how long standbys wait for a silent leader")
	period(&e.RenewDeadline, lease+"renew-deadline", 7*time.Second, "how long a leader keeps writing without a renewal")
	period(&e.RetryPeriod, lease+"retry-period", 500*time.Millisecond, "how often the lease is renewed, or tried")
	period(&o.DrainTimeout, "drain-timeout", 20*time.Second,
		"how long a child may finish its work before that is cancelled")

	period(&o.ResyncPeriod, "resync-period", 10*time.Minute, "how often every object is checked, from memory")
	set.IntVar(&o.Workers, "workers", 8, "objects in flight for each definition")
	set.Float32Var(&o.QPS, "qps", 0, "requests a second to each side (default no limit)")
	set.IntVar(&o.Burst, "burst", 100, "requests that may exceed --qps at once")
	set.BoolVar(&o.AdoptUnlinked, "adopt-unlinked", false,
		"take over an object that has a copy's name and is linked to no source")
	set.BoolVar(&o.DryRun, "dry-run", false, "log and count what would be written, and write nothing, not even the lease")
	text(&f.objectEvents, "object-events", "warnings", "events on tenants' objects: warnings or all")
	set.BoolVar(&f.serverSideApply, "enable-server-side-apply", false, "no effect; accepted for api-syncagent's sake")

	text(&o.MetricsAddress, "metrics-address", "127.0.0.1:8085", "address for /metrics, or 0")
	text(&o.HealthAddress, "health-address", "0", "address for /healthz and /readyz, or 0")
	text(&o.PprofAddress, "pprof-address", "0", "address for /debug/pprof, or 0")
	set.BoolVar(&f.log.debug, "log-debug", false, "log each write")
	text(&f.log.format, "log-format", "JSON", "JSON or Console")
}

func (f *agentFlags) complete() (options syncer.Options, err error) {
	if err := f.check(); err != nil {
		return options, err
	}
	options = f.options
	options.Name = cli.AgentName(options.Name, options.EndpointSlice)
	if len(validation.IsValidLabelValue(options.Name)) > 0 {
		return options, fmt.Errorf("the default agent name %s cannot be a label's value; set --agent-name", options.Name)
	}
	if options.Selector, err = labels.Parse(f.selector); err != nil {
		return options, fmt.Errorf("--published-resource-selector must be a label selector such as team=db: %w", err)
	}
	if options.TenantClusterSelector, err = labels.Parse(f.clusterSelector); err != nil {
		return options, fmt.Errorf("--tenant-cluster-selector must be a label selector such as agent=east: %w", err)
	}
	if f.elect {
		options.Election = &f.election
	}
	options.AllEvents = f.objectEvents == "all"
	options.LoadService = f.loadService
	return options, nil
}

func (f *agentFlags) loadService() (*rest.Config, error) {
	config, err := cli.ServiceConfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Host = cmp.Or(f.hostOverride, config.Host)
	if f.caFileOverride != "" {
		config.CAFile, config.CAData = f.caFileOverride, nil
	}
	return config, nil
}

// check returns the first thing that is wrong with the flags.
func (f *agentFlags) check() error {
	o, e := f.options, f.election
	parts := []string{syncer.PartSchemas, syncer.PartExport, syncer.PartSync}
	for _, rule := range []struct {
		broken bool
		cure   string
	}{
		{o.KCPKubeconfig == "" && (o.EndpointSlice != "" || !o.TenantClusters),
			"set --kcp-kubeconfig to a kubeconfig for the workspace of the APIExportEndpointSlice, " +
				"or --tenant-clusters alone to serve only plain clusters"},
		{o.EndpointSlice == "" && o.KCPKubeconfig != "",
			"set --apiexportendpointslice-ref to the name of the APIExportEndpointSlice"},
		{len(o.EndpointRemaps) > 0 && o.KCPKubeconfig == "", "--remap-endpoint is for a kcp, so it needs --kcp-kubeconfig"},
		{f.clusterSelector != "" && !o.TenantClusters, "--tenant-cluster-selector needs --tenant-clusters"},
		{len(validation.IsDNS1123Label(o.Namespace)) > 0, "set --namespace to the agent's namespace in the service cluster"},
		{o.Name != "" && len(validation.IsDNS1035Label(o.Name)) > 0,
			"--agent-name takes up to 63 lower-case letters, digits and hyphens, and starts with a letter"},
		{slices.ContainsFunc(o.Disabled, func(part string) bool { return !slices.Contains(parts, part) }),
			"--disabled-controllers takes apiresourceschema, apiexport and sync"},
		{f.objectEvents != "warnings" && f.objectEvents != "all", "--object-events takes warnings or all"},
		{o.DrainTimeout <= 0, "--drain-timeout must be positive"},
		{o.ResyncPeriod <= 0, "--resync-period must be positive"},
		{o.Workers < 1, "--workers must be at least 1"},
		{o.QPS < 0 || o.Burst < 1, "--qps must not be negative, and --burst must be at least 1"},
		{e.RetryPeriod <= 0 || float64(e.RenewDeadline) <= leaderelection.JitterFactor*float64(e.RetryPeriod),
			"--leader-election-retry-period must be positive, and --leader-election-renew-deadline more than 1.2 times as long"},
		// A leader can spend one deadline on renewing and another on releasing. The lease holds whole seconds.
		{e.LeaseDuration.Truncate(time.Second) <= e.RetryPeriod+2*e.RenewDeadline,
			"--leader-election-lease-duration must exceed the retry period plus twice the renew deadline, " +
				"or two replicas could lead at once"},
		{!isAddress(o.MetricsAddress), "--metrics-address takes host:port, :port or 0"},
		{!isAddress(o.HealthAddress), "--health-address takes host:port, :port or 0"},
		{!isAddress(o.PprofAddress), "--pprof-address takes host:port, :port or 0"},
	} {
		if rule.broken {
			return errors.New(rule.cure)
		}
	}
	return nil
}

func isAddress(address string) bool {
	_, _, err := net.SplitHostPort(address)
	return err == nil || address == "0" || address == ""
}
