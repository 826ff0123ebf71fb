package command

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// writer makes a command's writes, unless it is a dry run.
type writer struct{ dryRun bool }

func (w *writer) register(command *cobra.Command) {
	command.Flags().BoolVar(&w.dryRun, "dry-run", false, "show what would be written, and write nothing")
}

// An outcome is what a command that writes has done.
type outcome struct {
	DryRun  bool     `json:"dryRun"`
	Action  string   `json:"action"`
	Objects []string `json:"objects"`
}

func (o outcome) text(w io.Writer) {
	if o.DryRun {
		o.Action += " (dry run)"
	}
	for _, name := range o.Objects {
		row(w, name+" "+o.Action)
	}
	row(w, fmt.Sprintf("%d %s.", len(o.Objects), o.Action))
}

// A job is one write.
type job struct {
	name string
	do   func() error
}

// perform does every job, also after one has failed, and prints the outcome.
func (w *writer) perform(command *cobra.Command, output *format, action string, jobs []job) error {
	var errs []error
	result, report := outcome{DryRun: w.dryRun, Action: action, Objects: []string{}}, progress(command, len(jobs))
	for i, next := range jobs {
		var err error
		if !w.dryRun {
			err = next.do()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", next.name, err))
		} else {
			result.Objects = append(result.Objects, next.name)
		}
		report(i + 1)
		if err := command.Context().Err(); err != nil {
			errs = append(errs, err)
			break
		}
	}
	if err := output.print(command, result, result.text); err != nil || len(errs) == 0 {
		return err
	}
	return fmt.Errorf("%d failed, and it is safe to run this again; the first was %w", len(errs), errs[0])
}

// progress returns a function that reports on standard error once a run has taken a while.
func progress(command *cobra.Command, total int) func(done int) {
	last := time.Now()
	return func(done int) {
		if time.Since(last) > 2*time.Second {
			last = time.Now()
			command.PrintErrf("%d of %d\n", done, total)
		}
	}
}

// deletion deletes exactly the version of an object that was listed.
func deletion(
	ctx context.Context, server *apiserver.Server, resource schema.GroupVersionResource, obj *object.Object,
) job {
	return job{resource.GroupResource().String() + " " + obj.String(), func() error {
		return ignoreGone(server.Delete(ctx, resource, obj, metav1.DeletePropagationBackground), obj.Key)
	}}
}

// rewrite applies a change that is worked out afresh from the object's latest version.
func rewrite(
	ctx context.Context, server *apiserver.Server, resource schema.GroupVersionResource, key object.Key,
	change func(*object.Object) object.Change,
) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		latest, err := server.Get(ctx, resource, key)
		if err == nil {
			_, err = server.Patch(ctx, resource, latest, change(latest))
		}
		return ignoreGone(err, key)
	})
}

func ignoreGone(err error, key object.Key) error {
	if failure.IsGone(err, key.Name) {
		return nil
	}
	return err
}
