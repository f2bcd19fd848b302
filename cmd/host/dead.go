package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/steward"
)

func deadCommand() *cobra.Command {
	g := newStoreGroup("dead", "Look at, replay and drop the dead letters in the store")
	flags, request := g.PersistentFlags(), &g.request
	flags.StringVar(&request.Route, "route", "", "only the letters of the route `NAME`")
	flags.StringVar(&request.Stage, "stage", "", "only those that failed at the stage `NAME`")
	flags.StringVar(&request.Key.Text, "key", "", "only those of this `KEY`")
	do := func(op steward.Op) func([]string) error {
		return func(ids []string) error {
			request.IDs, request.Key.Given = ids, flags.Changed("key")
			return g.do(op, g.OutOrStdout())
		}
	}
	change := func(name, short string, op steward.Op) {
		var all bool
		g.add(name+" ID... | --all", short, cobra.ArbitraryArgs, func(ids []string) error {
			if all == (len(ids) > 0) {
				return errors.New("give either the ids that 'dead list' shows, or --all")
			}
			return do(op)(ids)
		}).Flags().BoolVar(&all, "all", false, "every letter that the other flags select")
	}

	g.add("list", "List the letters, each route's oldest first", cobra.NoArgs, do(steward.DeadList))
	g.add("show ID...", "Show letters whole", cobra.MinimumNArgs(1), do(steward.DeadShow)).
		Flags().BoolVar(&request.Raw, "raw", false, "write only the body, byte for byte")
	change("replay", "Send letters through their route again; one that fails becomes a new letter", steward.DeadReplay)
	change("drop", "Delete letters", steward.DeadDrop)
	return g.Command
}
