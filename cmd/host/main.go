// Host runs message pipelines whose stages are sandboxed Wasm modules.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// program is the name that the binary was run by, as it may be installed as pluglane.
var program = strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")

// version is set by the release build.
var version string

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   program,
		Short: "Run message pipelines whose stages are sandboxed Wasm modules",
		Long: "Pluglane runs message pipelines whose stages are sandboxed Wasm modules.\n\n" +
			"Exit status: 0, all went well; 1, a fault at run time, or a message of a finite run failed;\n" +
			"2, a wrong call, a wrong file or a module that cannot load.",
		Version:       describeVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(runCommand(), checkCommand(), inspectCommand(), newCommand(), testCommand(), schemaCommand(), versionCommand())
	root.AddCommand(storeCommands()...)
	return root
}

func main() {
	err := rootCommand().Execute()
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintf(os.Stderr, "%s: %s\n", program, strings.TrimSuffix(line, "\n"))
		}
	}
	if errors.As(err, new(fault)) {
		os.Exit(1)
	}
	os.Exit(2)
}

// A fault is an error at run time, with exit status 1. Any other error is in the call or the file.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

// errReported is a fault that the output has told of already.
var errReported = errors.New("already reported")

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprintln(command.OutOrStdout(), "Pluglane", describeVersion())
		},
	}
}

func describeVersion() string {
	name := version
	if build, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = build.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
