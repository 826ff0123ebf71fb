// Package cli holds the subcommands with which providers check, inspect and
// migrate what the agent runs.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"
)

// Commands returns the subcommands.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{newValidate(), newRender(), newStatus(), newRelease(), newOrphans(), newMigrate()}
	for _, command := range commands {
		// Whatever matters comes back as an error.
		command.PreRun = func(*cobra.Command, []string) { klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true)) }
	}
	return commands
}

// format is the value of -o. Empty means text for people.
type format string

func (f *format) register(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "json or yaml")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("it takes json or yaml")
	}
	*f = format(value)
	return nil
}

// print writes a value in the chosen format. With none chosen it uses text, or failing that YAML.
func (f *format) print(command *cobra.Command, value any, text func(w io.Writer)) error {
	if *f == "" && text != nil {
		table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 3, ' ', 0)
		text(table)
		return table.Flush()
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	if encoded = append(encoded, '\n'); err == nil && *f != "json" {
		encoded, err = yaml.JSONToYAML(encoded)
	}
	if err == nil {
		_, err = command.OutOrStdout().Write(encoded)
	}
	return err
}

// row writes one line of a table. Control characters are dropped, since a cell may hold a tenant's text.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(w, strings.Join(texts, "\t")) // Flushing the table reports the error.
}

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
	suffix := ""
	if o.DryRun {
		suffix = " (dry run)"
	}
	for _, object := range o.Objects {
		row(w, object+" "+o.Action+suffix)
	}
	row(w, fmt.Sprintf("%d %s%s.", len(o.Objects), o.Action, suffix))
}

// A job is one write.
type job struct {
	name string
	do   func() error
}

// perform does every job, also after one has failed, and prints the outcome.
func (w *writer) perform(command *cobra.Command, output *format, action string, jobs []job) error {
	var (
		result = outcome{DryRun: w.dryRun, Action: action, Objects: []string{}}
		errs   []error
		ticker = progress{command: command}
	)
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
		if ticker.tick(i+1, len(jobs)); command.Context().Err() != nil {
			errs = append(errs, command.Context().Err())
			break
		}
	}
	if err := output.print(command, result, result.text); err != nil || len(errs) == 0 {
		return err
	}
	return fmt.Errorf("%d failed, and it is safe to run this again; the first was %w", len(errs), errs[0])
}

// progress reports on standard error once a run has taken a while.
type progress struct {
	command *cobra.Command
	last    time.Time
}

func (p *progress) tick(done, total int) {
	switch {
	case p.last.IsZero():
		p.last = time.Now()
	case time.Since(p.last) > 2*time.Second:
		p.last = time.Now()
		p.command.PrintErrf("%d of %d\n", done, total)
	}
}
