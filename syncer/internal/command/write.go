package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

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

func (o outcome) action() string {
	if o.DryRun {
		return o.Action + " (dry run)"
	}
	return o.Action
}

func (o outcome) text(w io.Writer) {
	for _, name := range o.Objects {
		row(w, name+" "+o.action())
	}
	row(w, fmt.Sprintf("%d %s.", len(o.Objects), o.action()))
}

// A job is one write.
type job struct {
	name string
	do   func() error
}

// perform does every job, and prints the outcome.
func (w *writer) perform(command *cobra.Command, output *format, action string, jobs []job) error {
	done, err := w.do(command, "Writing", jobs)
	result := outcome{DryRun: w.dryRun, Action: action, Objects: done}
	return cmp.Or(output.print(command, result, result.text), err)
}

// do goes on after a job has failed. It returns the names of those that have not.
func (w *writer) do(command *cobra.Command, work string, jobs []job) (done []string, _ error) {
	var errs []error
	done, report := []string{}, begin(command, work, len(jobs))
	defer report.stop()
	for _, next := range jobs {
		var err error
		if !w.dryRun {
			err = next.do()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", next.name, err))
		} else {
			done = append(done, next.name)
		}
		report.advance()
		if err := command.Context().Err(); err != nil {
			errs = append(errs, err)
			break
		}
	}
	if len(errs) == 0 {
		return done, nil
	}
	return done, fmt.Errorf("%d failed, and it is safe to run this again; the first was %w", len(errs), errs[0])
}

// ask returns an error unless the user types yes.
func ask(command *cobra.Command, question, otherwise string) error {
	command.PrintErrf("%s Type yes: ", question)
	answer, err := bufio.NewReader(command.InOrStdin()).ReadString('\n')
	switch {
	case strings.EqualFold(strings.TrimSpace(answer), "yes"):
		return nil
	case answer == "" && err != nil:
		command.PrintErrln()
		return errors.New(otherwise + ", since there was no answer; add --yes to go on without one")
	default:
		return errors.New(otherwise)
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
