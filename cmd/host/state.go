package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/steward"
)

func stateCommand() *cobra.Command {
	g := newStoreGroup("state", "Look at, mend, back up and rename what a durable run keeps")
	do := func(op steward.Op) func([]string) error {
		return func(args []string) error { return g.doOn(op, args) }
	}
	g.add("list [ROUTE [MODULE [KEY]]]", "List state values", cobra.MaximumNArgs(3), do(steward.StateList))
	g.add("get ROUTE MODULE KEY NAME", "Print a value", cobra.ExactArgs(4), do(steward.StateGet)).
		Flags().BoolVar(&g.request.Raw, "raw", false, "write it byte for byte, with no quotes and no newline")
	g.add("set ROUTE MODULE KEY NAME VALUE", "Set a value; - reads it from stdin, and a negative number comes after --", cobra.ExactArgs(5), g.setState)
	g.addDelete()
	g.addExport()
	g.addImport()
	g.addRename()
	return g.Command
}

// doOn does a command on as many of ROUTE MODULE KEY NAME as there are.
func (g *storeGroup) doOn(op steward.Op, args []string) error {
	// An empty name, as from a variable that is not set, would select everything.
	if slices.Contains(args[:min(len(args), 2)], "") {
		return errors.New("the name of the route or the module is empty")
	}
	r := &g.request
	for i, target := range []*string{&r.Route, &r.Module, &r.Key.Text, &r.Name.Text}[:len(args)] {
		*target = args[i]
	}
	r.Key.Given, r.Name.Given = len(args) > 2, len(args) > 3
	return g.do(op)
}

func (g *storeGroup) setState(args []string) (err error) {
	content := []byte(args[4])
	if args[4] == "-" {
		if content, err = io.ReadAll(g.InOrStdin()); err != nil {
			return fault{err}
		}
	}
	cell := layout.Cell{Module: args[1], Key: []byte(args[2]), Name: []byte(args[3])}
	g.request.Values = []steward.Value{{Route: args[0], Cell: cell, Content: content}}
	return g.do(steward.StateSet)
}

func (g *storeGroup) addDelete() {
	var all bool
	const use = "delete ROUTE MODULE KEY [NAME] | ROUTE [MODULE] --all | ROUTE --sink SINK"
	flags := g.add(use, "Delete a value, a key's values, or all that is stored under a name", cobra.RangeArgs(1, 4), func(args []string) error {
		switch sink := g.request.Sink != ""; {
		case len(args) > 2 && !all && !sink:
			return g.doOn(steward.StateDelete, args)
		case len(args) <= 2 && all && !sink, len(args) == 1 && sink:
			return g.doOn(steward.StateForget, args)
		}
		return fmt.Errorf("usage: %s %s", g.CommandPath(), use)
	}).Flags()
	flags.BoolVar(&all, "all", false, "a module's state and timers, or everything of a route, its progress and dead letters too")
	flags.StringVar(&g.request.Sink, "sink", "", "the output that waits for the `SINK` to, dead_letter or destination.NAME")
}

func (g *storeGroup) addRename() {
	var route string
	g.add("rename route|module|sink OLD NEW", "Move what is stored under a name to another; the host must be stopped", cobra.ExactArgs(3), func(args []string) error {
		rename := steward.Rename{Of: args[0], From: args[1], To: args[2]}
		if route != "" && rename.Of == steward.OfRoute {
			return errors.New("--route goes with a module or a sink")
		} else if route != "" {
			rename.Routes = []string{route}
		}
		return g.open(false, func(_ *steward.Steward, session *steward.Session) error {
			if session.Stopped == nil {
				return steward.Mistake("the host is running, and is using the names; stop it first")
			}
			if err := session.Stopped.Rename(rename); err != nil {
				return err
			}
			sentence := fmt.Sprintf("renamed %s %s to %s", rename.Of, rename.From, rename.To)
			return steward.Report(g.OutOrStdout(), g.request.JSON, map[string]int{"renamed": 1}, sentence)
		})
	}).Flags().StringVar(&route, "route", "", "only in the route `NAME`")
}
