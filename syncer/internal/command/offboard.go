package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

type offboarding struct {
	agent
	writer
	output          format
	confirmed, keep bool
	timeout         time.Duration
	// at is nil if the tenant is gone.
	at *apiserver.Server
}

// A parting is what offboarding does to one object.
type parting struct {
	Definition string `json:"definition"`
	Action     string `json:"action"`
	Object     string `json:"object"`

	uid types.UID
	do  func() error
}

// The actions, in the order in which they are taken.
const (
	partDelete  = "delete"
	partRetain  = "retain"
	partRelated = "delete related"
	partUnshare = "stop using"
	partRelease = "release"
)

func newOffboard() *cobra.Command {
	var o offboarding
	command := &cobra.Command{
		Use:   "offboard TENANT",
		Short: "Suspend a tenant, delete or retain their copies, and let go of their objects",
		Long: "TENANT is a TenantCluster's name, or a workspace's logical cluster or path. It shows what it will do, " +
			"and asks. Copies are retained where their definition says so. The tenant's own objects are not deleted.",
		Example: "  syncvisor offboard acme -n syncvisor --dry-run",
		Args:    cobra.ExactArgs(1),
		RunE:    o.run,
	}
	flags := command.Flags()
	flags.BoolVarP(&o.confirmed, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.keep, "keep-copies", false, "retain every copy, whatever its definition says")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long to wait for operators to tear the copies down")
	o.agent.register(command)
	o.registerClusters(command)
	o.writer.register(command)
	o.output.register(command)
	command.ValidArgsFunction = cobra.NoFileCompletions
	return command
}

func (o *offboarding) run(command *cobra.Command, names []string) error {
	all, err := o.openTenant(command.Context(), names[0])
	if err != nil {
		return err
	}
	var absence error
	if o.at, absence = o.reach(o.tenant); absence != nil && !errors.Is(absence, errNoTenant) {
		return fmt.Errorf("%w; to give up on a cluster, follow the manual's steps for leaving", absence)
	}
	if absence != nil && o.partition() != "" && !object.IsCluster(o.tenant) {
		return fmt.Errorf("%s is out of sight, but %s", o.tenant, outsidePartition)
	}
	shown, err := o.plan(command, all)
	if err != nil {
		return err
	}
	if _, suspended := suspensions(all)[o.tenant]; absence != nil && len(shown) == 0 && !suspended {
		return absence // The name is misspelt.
	}
	if absence != nil {
		command.PrintErrf("%s is out of sight, so no finalizer is taken off their objects.\n", o.tenant)
	}
	if !o.dryRun {
		partingTable(command.ErrOrStderr(), shown)
		question := fmt.Sprintf("Suspend %s and do the above? What is deleted takes its data with it.", o.tenant)
		if !o.confirmed {
			if err := ask(command, question, "nothing was written"); err != nil {
				return err
			}
		}
		shown, err = o.carryOut(command, all, shown)
	}
	result := struct {
		DryRun  bool      `json:"dryRun"`
		Tenant  string    `json:"tenant"`
		Actions []parting `json:"actions"`
	}{o.dryRun, o.tenant, append([]parting{}, shown...)}
	return errors.Join(err, o.output.print(command, result, func(w io.Writer) {
		if o.dryRun {
			partingTable(w, shown)
			row(w, "Nothing was written (dry run).")
		} else if err == nil {
			row(w, fmt.Sprintf("%s is offboarded, and stays suspended. Actions taken: %d.", o.tenant, len(shown)))
		}
	}))
}

func partingTable(w io.Writer, all []parting) {
	table := newTable(w)
	if len(all) > 0 {
		row(table, "ACTION", "OBJECT", "DEFINITION")
	}
	for _, p := range all {
		row(table, p.Action, p.Object, p.Definition)
	}
	_ = table.Flush() // The answer that follows reports a broken pipe.
}

// plan foresees every step. The later ones are worked out again when their time has come.
func (o *offboarding) plan(command *cobra.Command, all []*definition) (steps []parting, _ error) {
	defer begin(command, "Listing", 0).stop()
	for _, stage := range []stage{o.partCopies, o.partRelated, o.partHolds} {
		for _, def := range all {
			more, err := o.stageOf(command.Context(), stage, def)
			if err != nil {
				return nil, err
			}
			steps = append(steps, more...)
		}
	}
	return steps, nil
}

// A stage gets the tenant's share of one definition, as it is now.
type stage func(ctx context.Context, def *definition, found inventory) ([]parting, error)

func (o *offboarding) stageOf(ctx context.Context, of stage, def *definition) ([]parting, error) {
	if neverRan(def) {
		return nil, nil
	}
	found, err := o.emptyInventory(ctx, def)
	if err == nil {
		found.copies, err = o.listCopies(ctx, found, metadataOnly)
	}
	if err != nil {
		return nil, err
	}
	found.keep(o.covers)
	steps, err := of(ctx, def, found)
	return steps, failure.Wrap(err, "%s", def.Name)
}

// carryOut returns the steps that it has taken. It deletes no copy that was not shown.
func (o *offboarding) carryOut(command *cobra.Command, all []*definition, shown []parting) (taken []parting, _ error) {
	reason := cmp.Or(suspensions(all)[o.tenant], "the tenant has been offboarded")
	if err := o.setSuspension(command, all, &reason); err != nil {
		return nil, err
	}
	agreed := sets.New[string]()
	for _, step := range shown {
		agreed.Insert(step.Action + string(step.uid))
	}
	take := func(of stage) error {
		for _, def := range all { // One after the other, since two can share a related copy.
			steps, err := o.stageOf(command.Context(), of, def)
			if err != nil {
				return err
			}
			var jobs []job
			for _, step := range steps {
				if step.Action == partDelete && !agreed.Has(step.Action+string(step.uid)) {
					return fmt.Errorf("%s was not in the preview; the tenant is suspended now, so run this again", step.Object)
				}
				jobs = append(jobs, job{step.Object, step.do})
			}
			done, err := o.do(command, "Offboarding from "+def.Name, jobs)
			succeeded := sets.New(done...)
			taken = append(taken, slices.DeleteFunc(steps, func(step parting) bool { return !succeeded.Has(step.Object) })...)
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, next := range []func() error{
		func() error { return take(o.partCopies) },
		func() error { return o.awaitTeardown(command, all) }, // An operator may need what the tenant has supplied.
		func() error { return take(o.partRelated) },
		func() error { return take(o.partHolds) },
	} {
		if err := next(); err != nil {
			return taken, err
		}
	}
	return taken, nil
}

func (o *offboarding) awaitTeardown(command *cobra.Command, all []*definition) error {
	defer begin(command, "Waiting for the copies to go", 0).stop()
	deadline := time.Now().Add(o.timeout)
	remaining := func(_ context.Context, _ *definition, found inventory) (left []parting, _ error) {
		for _, copied := range found.copies {
			if !stays(found, copied) {
				left = append(left, parting{Object: fmt.Sprintf("%s, with the finalizers %v", copied.Key, copied.Finalizers())})
			}
		}
		return left, nil
	}
	for _, def := range all {
		for {
			left, err := o.stageOf(command.Context(), remaining, def)
			if err != nil {
				return err
			}
			if len(left) == 0 {
				break
			}
			if time.Now().After(deadline) || !apiserver.Sleep(command.Context(), time.Second) {
				return fmt.Errorf("copies of %s are still there (%d), such as %s; run this again once they have gone",
					def.Name, len(left), left[0].Object)
			}
		}
	}
	return nil
}
