// Package cli holds the subcommands with which providers check, inspect and
// migrate what the agent runs.
package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/syncvisor/syncvisor/syncer/internal/command"
)

// Commands returns the subcommands.
func Commands() []*cobra.Command { return command.All() }

// ServiceConfig takes the value of --kubeconfig, which may be empty, as the subcommands do.
func ServiceConfig(path string) (*rest.Config, error) { return command.ServiceConfig(path, "") }

// AgentName takes the values of --agent-name, which may be empty, and --apiexportendpointslice-ref.
func AgentName(name, slice string) string { return command.AgentName(name, slice) }
