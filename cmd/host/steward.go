package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/internal/steward"
	"github.com/pluglane/pluglane/plugs"
)

func storeCommands() []*cobra.Command { return []*cobra.Command{stateCommand(), deadCommand()} }

func newSteward(file *config.File, store plugs.Store) *steward.Steward {
	return &steward.Steward{Store: store, File: file, Program: program}
}

// openSteward vets the file's names, and lets commands reach the host.
func openSteward(file *config.File, options *engine.Options) (service, error) {
	if !file.Durable() {
		return nil, nil
	}
	s := newSteward(file, options.Store)
	if err := s.Vet(options.Logger, false); err != nil {
		return nil, stewardError(err)
	}
	server, err := steward.Listen(file.Host.DataDir)
	if err != nil {
		options.Logger.Warn("the commands state and dead will work only while the host is stopped", "error", err)
		return nil, nil
	}
	return stewardService{server, s}, nil
}

type stewardService struct {
	server  *steward.Server
	steward *steward.Steward
}

func (s stewardService) serve(host *engine.Host) {
	s.steward.Host = host
	s.server.Serve(s.steward)
}

func (s stewardService) close() { s.server.Close() }

// vetNames refuses a reload that would lose sight of what is stored.
func vetNames(file *config.File, options *engine.Options) error {
	if !file.Durable() {
		return nil
	}
	return newSteward(file, options.Store).Vet(options.Logger, true)
}

func stewardError(err error) error {
	if err == nil || errors.As(err, new(steward.Mistake)) {
		return err
	}
	return fault{err}
}

// A storeGroup is `state` or `dead`. Its flags fill in the request.
type storeGroup struct {
	*cobra.Command
	path    string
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
		RunE: func(_ *cobra.Command, args []string) error { return run(args) },
	}
	g.AddCommand(command)
	return command
}

// open calls use with the file's data folder. create says that the command may have to make it.
func (g *storeGroup) open(create bool, use func(*steward.Steward, *steward.Session) error) error {
	file, err := loadFile(g.path)
	if err != nil {
		return err
	}
	s := newSteward(file, nil)
	session, err := s.Open(g.Root().Context(), create)
	if err != nil {
		return stewardError(err)
	}
	err = use(s, session)
	if closeErr := session.Close(); err == nil {
		err = closeErr
	}
	return stewardError(err)
}

func (g *storeGroup) do(op steward.Op) error {
	g.request.Op = op
	return g.open(op == steward.StateSet, func(_ *steward.Steward, session *steward.Session) error {
		return session.Do(g.Root().Context(), g.request, g.OutOrStdout(), g.ErrOrStderr())
	})
}
