// Command syncvisor offers a Kubernetes cluster's kinds to the tenants of a kcp.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/syncvisor/syncvisor/syncer/cli"
)

// version is stamped by the Makefile.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	root := newRootCommand()
	asPlugin(root, os.Args)
	if err := root.ExecuteContext(ctx); err != nil {
		code, explain := cli.ExitCode(err)
		if explain {
			fmt.Fprintln(os.Stderr, "syncvisor:", strings.Join(strings.Fields(err.Error()), " "))
		}
		os.Exit(code)
	}
}

func newRootCommand() *cobra.Command {
	root := newAgentCommand()
	root.Version = currentVersion()
	root.AddCommand(cli.Commands()...)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "syncvisor version", root.Version)
			return err
		},
	})
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	return root
}

func currentVersion() string {
	if info, found := debug.ReadBuildInfo(); found && version == "" {
		return info.Main.Version
	}
	return version
}
