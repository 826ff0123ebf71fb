package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// asPlugin fits the command to kubectl, if the binary has been called by one of the names that kubectl looks for.
func asPlugin(root *cobra.Command, arguments []string) {
	switch strings.TrimSuffix(filepath.Base(arguments[0]), ".exe") {
	case "kubectl_complete-syncvisor":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, arguments[1:]...))
	case "kubectl-syncvisor":
	default:
		return
	}
	// Nobody means to run the agent through kubectl.
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl syncvisor"}
	root.RunE, root.Args, root.Long = nil, nil, ""
	root.ResetFlags()
}
