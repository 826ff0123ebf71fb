// Package command holds the subcommands with which providers check, inspect and migrate what the agent runs.
package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"
)

// All returns the subcommands.
func All() []*cobra.Command {
	commands := []*cobra.Command{
		newValidate(), newRender(), newStatus(), newJoin(), newRegister(), newRelease(), newOrphans(), newMigrate(),
		newList(), newDescribe(), newDiff(), newAdopt(), newSuspend(), newResume(), newOffboard(),
	}
	for _, command := range commands {
		command.PreRun = func(*cobra.Command, []string) { // Whatever matters comes back as an error.
			klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
		}
	}
	return commands
}

// format is the value of -o. Empty means text for people.
type format string

func (f *format) register(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "json or yaml")
	choices := cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)
	_ = command.RegisterFlagCompletionFunc("output", choices)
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
		table := newTable(command.OutOrStdout())
		text(table)
		return table.Flush()
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	encoded = append(encoded, '\n')
	if err == nil && *f != "json" {
		encoded, err = yaml.JSONToYAML(encoded)
	}
	if err == nil {
		_, err = command.OutOrStdout().Write(encoded)
	}
	return err
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 3, ' ', 0) }

// row writes one line of a table. Control characters are dropped, since a cell may hold a tenant's text.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(w, strings.Join(texts, "\t")) // Flushing the table reports the error.
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
