package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/steward"
)

func (g *storeGroup) addExport() {
	g.add("export [BACKUP]", "Write a consistent backup of everything, to a file or else to stdout", cobra.MaximumNArgs(1), func(args []string) error {
		return g.open(false, func(_ *steward.Steward, session *steward.Session) error {
			export := func(out io.Writer) error {
				return session.Do(g.Root().Context(), steward.Request{Op: steward.StateExport}, out, g.ErrOrStderr())
			}
			switch {
			case session.IsNew:
				return steward.Mistake("the data folder does not exist, so there is nothing to export")
			case len(args) == 0 || args[0] == "-":
				return export(g.OutOrStdout())
			}
			return writeWhole(args[0], export)
		})
	}).ValidArgsFunction = nil
}

// writeWhole replaces a file only with one that is complete, so that a failed export spoils no earlier one.
func writeWhole(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return steward.Mistake(path + " is not a plain file; leave the name out to write to stdout")
	} else if filepath.Ext(path) == ".toml" {
		return steward.Mistake("the argument is the backup to write; name the TOML file with -f")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (g *storeGroup) addImport() {
	var replace, values bool
	command := g.add("import BACKUP", "Restore an export, or set the values of 'state list --json'; - reads stdin", cobra.ExactArgs(1), func(args []string) error {
		file, release, err := openTwice(args[0], g.InOrStdin())
		if err != nil {
			return err
		}
		defer release()
		backup, err := steward.ReadBackup(args[0], file)
		if err != nil {
			return stewardError(err)
		}
		if replace && !backup.Whole {
			return errors.New("--replace needs a whole export, and this is a list of values")
		}
		return g.open(true, func(local *steward.Steward, session *steward.Session) error {
			switch {
			case values || !backup.Whole:
				backup.Rows = backup.Values
				err = backup.SetValues(g.Root().Context(), local.CheckValue, session)
			case session.Stopped == nil:
				err = steward.Mistake("the host is running; stop it to restore everything, or add --values to set only the state values")
			default:
				err = session.Stopped.Restore(backup, replace)
			}
			if err != nil {
				return err
			}
			others := backup.Rows - backup.Values
			sentence := "imported " + steward.Count(backup.Values, "state value") + " and " + steward.Count(others, "other row")
			return steward.Report(g.OutOrStdout(), g.request.JSON, map[string]int{"values": backup.Values, "other_rows": others}, sentence)
		})
	})
	command.ValidArgsFunction = nil
	command.Flags().BoolVar(&replace, "replace", false, "discard all that the data folder holds")
	command.Flags().BoolVar(&values, "values", false, "set only the state values, and leave the rest as it is; the host may be running")
	command.MarkFlagsMutuallyExclusive("replace", "values")
}

// openTwice opens a file that is to be read more than once. What comes through a pipe is copied first.
func openTwice(path string, stdin io.Reader) (_ io.ReadSeeker, release func(), err error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, func() { file.Close() }, nil
		}
		defer file.Close()
		stdin = file
	}
	copied, err := os.CreateTemp("", "pluglane-")
	if err != nil {
		return nil, nil, fault{err}
	}
	release = func() {
		copied.Close()
		os.Remove(copied.Name())
	}
	if _, err := io.Copy(copied, stdin); err != nil {
		release()
		return nil, nil, fault{err}
	}
	return copied, release, nil
}
