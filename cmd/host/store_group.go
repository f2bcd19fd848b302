package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/steward"
	"github.com/pluglane/pluglane/plugs"
)

func storeCommands() []*cobra.Command { return []*cobra.Command{stateCommand(), deadCommand()} }

// A storeGroup is `state` or `dead`. Its flags fill in the request.
type storeGroup struct {
	*cobra.Command
	path    string
	steward *steward.Steward
	request steward.Request
}

func newStoreGroup(name, short string) *storeGroup {
	g := &storeGroup{Command: &cobra.Command{
		Use: name, Short: short, Long: short + ", whether the host is running or stopped.",
		Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}}
	g.PersistentFlags().StringVarP(&g.path, "file", "f", defaultFile, "the TOML `FILE`")
	g.PersistentFlags().BoolVar(&g.request.JSON, "json", false, "write a JSON object on each line, for scripts")
	cobra.CheckErr(g.MarkPersistentFlagFilename("file", "toml"))
	return g
}

func (g *storeGroup) add(use, short string, args cobra.PositionalArgs, run func(args []string) error) *cobra.Command {
	command := &cobra.Command{
		Use: use, Short: short, ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(command *cobra.Command, given []string) error {
			if args(command, given) != nil {
				return errors.New("usage: " + command.UseLine())
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return g.run(command, args, run) },
	}
	g.AddCommand(command)
	return command
}

// run refuses an empty name, as from a variable that is not set, which would select everything.
func (g *storeGroup) run(command *cobra.Command, args []string, run func(args []string) error) error {
	for _, name := range []string{"route", "stage", "dedup", "sink", "body"} {
		if flag := command.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("the name after --%s is empty", name)
		}
	}
	file, err := loadFile(g.path)
	if g.steward = newSteward(file, nil); file == nil || err != nil && !errors.As(err, &g.steward.Problems) {
		return err
	}
	return run(args)
}

// open calls use with the file's data folder. create says that the command may have to make it.
func (g *storeGroup) open(create bool, use func(*steward.Session) error) error {
	session, err := g.steward.Open(g.Root().Context(), create)
	if err != nil {
		return stewardError(err)
	}
	return stewardError(cmp.Or(use(session), session.Close()))
}

func (g *storeGroup) do(op steward.Op, out io.Writer) error {
	g.request.Op = op
	return g.open(op == steward.StateSet, func(session *steward.Session) error {
		return session.Do(g.Root().Context(), g.request, out, g.ErrOrStderr())
	})
}

// readInput reads a file, or stdin for "-", which must keep to one of the file's limits.
func (g *storeGroup) readInput(path string, limit plugs.Size, limitName string) (string, error) {
	input, name := g.InOrStdin(), "stdin"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		input, name = file, path
	}
	content, err := io.ReadAll(io.LimitReader(input, int64(limit)+1))
	if err != nil {
		return "", fault{err}
	} else if len(content) > int(limit) {
		return "", fmt.Errorf("%s holds more than the limit of %s (limits.%s)", name, limit, limitName)
	}
	return string(content), nil
}
