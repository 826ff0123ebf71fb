package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

type adopting struct {
	agent
	writer
	output                format
	to, from, file, patch string
	tenantKubeconfig      string
	confirmed, unbound    bool

	all []*definition
	// holdings has what was read of each definition, by name.
	holdings map[string]*inventory
	// asTenant is the way into the tenant that --tenant-kubeconfig gives, or nil. tenantID says which that is.
	asTenant *apiserver.Server
	tenantID string
}

func newAdopt() *cobra.Command {
	var a adopting
	command := &cobra.Command{
		Use:   "adopt [DEFINITION [NAMESPACE/NAME]]",
		Short: "Give a tenant an object that exists: create its source, and link the two",
		Long: "The object keeps its name, UID and content. It may be the provider's own, an orphan or a retained copy. " +
			"The command shows what will follow, and asks. If it is cut short, run it again.",
		Example: "  syncvisor adopt databases legacy/orders --to acme/shop/orders -n syncvisor\n" +
			"  syncvisor adopt -f adoptions.yaml -n syncvisor\n" +
			"  syncvisor adopt --from 1a2b3c4d5e6f7g8h --to root:acme -n syncvisor",
		Args: cobra.MaximumNArgs(2),
		RunE: a.run,
	}
	flags := command.Flags()
	flags.StringVar(&a.to, "to", "", "the source, as TENANT/NAMESPACE/NAME; with --from, only the tenant")
	flags.StringVar(&a.from, "from", "", "adopt every copy that this former tenant has left, under the same names")
	flags.StringVarP(&a.file, "filename", "f", "", "YAML list of {definition, object, to, patch}, or - for standard input")
	flags.StringVar(&a.patch, "patch", "", "YAML or JSON to merge into the source, such as {spec: {tier: large}}")
	flags.StringVar(&a.tenantKubeconfig, "tenant-kubeconfig", "", "credentials that create sources and namespaces")
	flags.BoolVarP(&a.confirmed, "yes", "y", false, "do not ask")
	flags.BoolVar(&a.unbound, "include-unbound", false, "also take a copy whose whole tenant is out of sight")
	a.agent.register(command)
	a.registerClusters(command)
	a.writer.register(command)
	a.output.register(command)
	return command
}

func (a *adopting) run(command *cobra.Command, arguments []string) (err error) {
	ctx := command.Context()
	wishes, err := a.readWishes(command, arguments)
	if err != nil {
		return err
	}
	if a.all, err = a.open(ctx); err != nil {
		return err
	}
	if err := a.connectTenant(ctx); err != nil {
		return fmt.Errorf("--tenant-kubeconfig: %w", err)
	}
	a.holdings = map[string]*inventory{}
	if a.from != "" {
		if wishes, err = a.leftBy(command, arguments); err != nil {
			return err
		}
	}
	cases := a.plan(command, wishes)
	if ctx.Err() != nil {
		return errors.New("it was interrupted, and nothing was written")
	}
	due := dueOf(cases)
	if !a.dryRun && len(due) > 0 {
		previewAdoptions(command.ErrOrStderr(), cases)
		if !a.confirmed {
			if err := ask(command, fmt.Sprintf("Adopt the objects above (%d)?", len(due)), "nothing was written"); err != nil {
				return err
			}
		}
		a.carryOut(command, due)
	}
	if err := a.report(command, cases); ctx.Err() == nil {
		return err
	}
	return errors.New("it was interrupted, and may have left objects paused; run it again to finish")
}

func (a *adopting) report(command *cobra.Command, cases []*adoptee) error {
	counts := map[string]int{}
	for _, c := range cases {
		counts[c.Result]++
	}
	err := a.output.print(command, cases, func(w io.Writer) {
		if a.dryRun {
			previewAdoptions(w, cases)
			row(w, fmt.Sprintf("%d would be adopted.", counts[resultDue]))
			return
		}
		for _, c := range cases {
			row(w, c.headline())
		}
		row(w, fmt.Sprintf("%d adopted.", counts[resultAdopted]))
	})
	switch {
	case counts[resultFailed] > 0:
		return fmt.Errorf("%d failed, and may be left paused; it is safe to run this again", counts[resultFailed])
	case counts[resultRefused] > 0:
		return fmt.Errorf("%d refused", counts[resultRefused])
	}
	return err
}

// connectTenant finds out which tenant --tenant-kubeconfig leads to, so that no source is made in another.
func (a *adopting) connectTenant(ctx context.Context) error {
	if a.tenantKubeconfig == "" {
		return nil
	}
	direct := service{kubeconfig: a.tenantKubeconfig}
	if err := direct.connect(); err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	a.asTenant = direct.Server
	home, err := direct.GetMetadata(ctx, object.Namespaces, object.Key{Name: metav1.NamespaceDefault})
	if err == nil && strings.Contains(direct.URL, "/clusters/") {
		a.tenantID = home.Annotation(kcp.TenantAnnotation)
	}
	if a.tenantID == "" {
		a.tenantID, err = cluster.IDOf(ctx, direct.Server)
	}
	return err
}

func previewAdoptions(w io.Writer, cases []*adoptee) {
	for _, c := range cases {
		row(w, c.headline())
		if c.Result != resultDue {
			continue
		}
		if text, err := yaml.Marshal(c.Source); err == nil && c.Source != nil && len(cases) == 1 {
			row(w, "  The source will be:")
			for line := range strings.Lines(string(text)) {
				row(w, "    "+strings.TrimSuffix(line, "\n"))
			}
		}
		if len(c.Differences) == 0 {
			row(w, "  Later syncs change nothing until the tenant edits the source.")
		} else {
			row(w, "  The rules would send other values. Each field stays as it is until the value that they send changes:")
		}
		for _, different := range c.Differences {
			row(w, "    ~ "+different.String())
		}
		for _, note := range c.Notes {
			row(w, "  "+note)
		}
	}
}
