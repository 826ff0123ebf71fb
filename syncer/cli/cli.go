// Package cli holds the subcommands with which providers check, inspect and
// migrate what the agent runs.
package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/command"
)

// Commands returns the subcommands.
func Commands() []*cobra.Command { return command.All() }

// ServiceConfig takes the value of --kubeconfig, which may be empty, as the subcommands do.
func ServiceConfig(path string) (*rest.Config, error) { return command.ServiceConfig(path, "") }

// AgentName takes the values of --agent-name, which may be empty, and --apiexportendpointslice-ref.
func AgentName(name, slice string) string { return command.AgentName(name, slice) }

// RegisterRemaps adds --remap-endpoint to some flags, as the subcommands have it.
func RegisterRemaps(flags *pflag.FlagSet, into *map[string]string) {
	command.RegisterRemaps(flags, into)
}

// ExitCode returns the one for an error of a subcommand, and whether there is anything to print.
func ExitCode(err error) (code int, explain bool) { return command.ExitCode(err) }
