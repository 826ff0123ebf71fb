package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/impact"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

// The exit codes of kubectl diff.
const exitDiffers, exitTrouble = 1, 2

type differ struct {
	agent
	output   format
	crdFiles []string
	trials   int

	files compiler
	// edits are the definitions as they would be.
	edits []compiled
}

func newDiff() *cobra.Command {
	var d differ
	trouble := func(err error) error {
		if err == nil || errors.As(err, new(exit)) {
			return err
		}
		return exit{exitTrouble, err}
	}
	command := &cobra.Command{
		Use:   "diff [FILE...]",
		Short: "Show what edited definitions, or new CRDs, would do to tenants' schema and to the copies",
		Long: "With only --crd, it covers the definitions that publish those kinds. It writes nothing. " +
			"It exits with 0 if nothing would change, with 1 if something would, and with 2 on a fault.",
		Example: "  syncvisor diff publishedresource.yaml -n syncvisor\n  syncvisor diff --crd next/crds -n syncvisor",
		RunE:    func(command *cobra.Command, files []string) error { return trouble(d.run(command, files)) },
	}
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return trouble(command.Root().FlagErrorFunc()(command, err))
	})
	flags := command.Flags()
	flags.StringArrayVar(&d.crdFiles, "crd", nil, "file or folder with CRDs to take for those in the cluster; repeatable")
	flags.IntVar(&d.trials, "server-dry-runs", 200, "how many writes of each definition the server is to judge")
	d.register(command)
	d.registerClusters(command)
	d.output.register(command)
	return command
}

func (d *differ) run(command *cobra.Command, files []string) error {
	ctx := command.Context()
	documents, err := d.read(command, files)
	if err != nil {
		return err
	}
	if d.files.live, err = d.open(ctx); err != nil {
		return err
	}
	d.files.service = d.service
	if err := d.compile(command, documents); err != nil {
		return err
	}
	differences := []difference{}
	for _, edit := range d.edits {
		found, err := d.compare(command, edit)
		if err != nil {
			return err
		}
		differences = append(differences, found)
	}
	err = d.output.print(command, differences, func(w io.Writer) {
		for _, found := range differences {
			found.text(w)
		}
	})
	if err == nil && slices.ContainsFunc(differences, func(found difference) bool { return found.Differs }) {
		return exit{code: exitDiffers}
	}
	return err
}

// read returns the definitions in the files, and takes note of the CRDs.
func (d *differ) read(command *cobra.Command, files []string) ([]manifest.Document, error) {
	if len(files)+len(d.crdFiles) == 0 {
		return nil, errors.New("name a file with an edited definition, or set --crd to a new CRD")
	}
	d.files.crdFiles = d.crdFiles
	documents, err := d.files.read(command, files)
	d.files.crdFiles = nil // The cluster has the kinds that they lack.
	if errors.Is(err, errNoDefinition) && len(d.files.crds) > 0 {
		err = nil
	}
	return documents, err
}

// compile covers the files, and the definitions in the cluster whose kind gets a new CRD.
func (d *differ) compile(command *cobra.Command, documents []manifest.Document) error {
	ctx, faults := command.Context(), 0
	everyone, err := d.definitions(ctx, "")
	if err != nil {
		return err
	}
	for _, document := range documents {
		name := document.GetName()
		if definitionNamed(everyone, name) != nil && definitionNamed(d.files.live, name) == nil {
			return fmt.Errorf("%s: %s is not among the definitions of the agent %s", document.At(""), name, d.identity())
		}
		edit, err := d.files.compile(ctx, document)
		if err != nil {
			return err
		}
		findings := findingsOf(document, edit)
		for _, found := range findings {
			if found.Severity != severityNote {
				command.PrintErrln(found)
			}
		}
		d.edits, faults = append(d.edits, edit), faults+countErrors(findings)
	}
	if faults > 0 {
		return fmt.Errorf("faults found: %d", faults)
	}
	for _, def := range d.files.live {
		edit := compiled{definition: inForce(def)}
		if edit.source, err = d.files.crds.find(plan.KindOf(&edit.definition.Spec)); err != nil {
			return err
		}
		edited := slices.ContainsFunc(documents, func(d manifest.Document) bool { return d.GetName() == def.Name })
		if edit.source != nil && !edited {
			edit.plan, edit.faults = plan.Compile(edit.definition, edit.source, kcp.OwnsKey)
			d.edits = append(d.edits, edit)
		}
	}
	if len(d.edits) == 0 {
		return fmt.Errorf("no definition of the agent %s publishes a kind of those CRDs", d.identity())
	}
	return nil
}

func (d *differ) compare(command *cobra.Command, edit compiled) (found difference, err error) {
	ctx, next := command.Context(), edit.definition
	live := definitionNamed(d.files.live, next.Name)
	found.Definition, found.New = next.Name, live == nil || neverRan(live)
	if live != nil {
		found.Edited = impact.EditedFields(&inForce(live).Spec, &next.Spec)
	}
	present, err := d.Describe(ctx, plan.KindOf(&next.Spec))
	if err != nil && !errors.Is(err, apiserver.ErrNoKind) {
		return found, err
	}
	newCRD := present == nil || !object.Equal(present.Spec.Versions, edit.source.Spec.Versions) ||
		!object.Equal(present.Spec.Names, edit.source.Spec.Names) || present.Spec.Scope != edit.source.Spec.Scope

	switch {
	case edit.plan == nil:
		found.Refusal = edit.faults.ToAggregate().Error()
	case found.New:
		found.Gains = []string{"the kind " + edit.plan.Tenant.GroupVersionKind().GroupKind().String()}
		found.Refusal = d.rivalOf(edit)
	case len(found.Edited) > 0 || newCRD:
		err = d.foresee(command, live, edit, newCRD, &found)
	}
	found.Differs = found.New || found.Refusal != "" || found.NewSchema != "" || len(found.Edited)+len(found.Effects) > 0
	return found, err
}

func (d *differ) rivalOf(edit compiled) string {
	next, others := *edit.definition, []plan.Contender{}
	next.CreationTimestamp = cmp.Or(next.CreationTimestamp, metav1.Now())
	for _, def := range d.files.live {
		others = append(others, plan.Contend(def, nil))
	}
	if rival, published := plan.Contend(&next, &edit.source.Spec.Names).Rival(others); rival != "" {
		return fmt.Sprintf("the older PublishedResource %s publishes %s", rival, published)
	}
	return ""
}
