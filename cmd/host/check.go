package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/builtin"
)

func checkCommand() *cobra.Command {
	return fileCommand("check", "Check a file, load its modules and print each route's stages", func(command *cobra.Command, path string) error {
		file, err := loadFile(path)
		if err != nil {
			return err
		}
		plan, wasm, err := loadPlan(command.Context(), file)
		if err != nil {
			return err
		}
		defer wasm.Close()
		defer plan.Close()
		out := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		describePlan(out, plan)
		return out.Flush()
	})
}

func describePlan(out io.Writer, plan *engine.Plan) {
	var worst plugs.Size
	for _, route := range plan.File.Order {
		fmt.Fprintf(out, "route %s\n", route.Name)
		worst += describeRoute(out, plan, route)
		fmt.Fprintln(out)
	}
	for _, name := range plan.File.UnusedModules() {
		fmt.Fprintf(out, "No route uses the module %s.\n", name)
	}
	if plan.File.Durable() {
		fmt.Fprintf(out, "A durable run, with its data in %s.\n", plan.File.Host.DataDir)
	} else {
		fmt.Fprintln(out, "A filter run: it starts empty and keeps nothing.")
	}
	fmt.Fprintf(out, "Its modules can take %s of memory at worst.\n", worst)
}

// describeRoute returns the most memory that the route's instances can take.
func describeRoute(out io.Writer, plan *engine.Plan, route *config.Route) (worst plugs.Size) {
	row := func(name, format string, args ...any) {
		fmt.Fprintf(out, "  %s\t%s\n", name, fmt.Sprintf(format, args...))
	}
	stages := func(stages []config.Stage, lanes int) {
		for _, stage := range stages {
			if stage.Builtin != nil {
				row(stage.List, "%s", describeBuiltin(plan.File, stage))
				continue
			}
			info := plan.Modules[stage.Name].Info()
			worst += plugs.Size(lanes) * info.WorstMemory
			row(stage.List, "%s (%s module; at worst %d × %s)", stage.Name, info.Kind, lanes, info.WorstMemory)
		}
	}
	if route.From != nil {
		row("from", "%s", route.From.Settings)
	} else {
		row("from", "other routes")
	}
	stages(route.Preparation, 1)
	lanes := engine.LaneCount(route)
	switch {
	case route.Unordered:
		row("key", "none: unordered, over %d lanes", lanes)
	case len(route.Key) == 0:
		row("key", "none: one ordered stream")
	default:
		row("key", "%s, over %d lanes", strings.Trim(fmt.Sprint(route.Key), "[]"), lanes)
	}
	if !route.ID.IsZero() {
		row("id", "%s", route.ID)
	}
	stages(route.Stages, lanes)
	sinks := route.Sinks()
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(sinks))) {
		row(name, "%s", sinks[name])
	}
	return worst
}

func describeBuiltin(file *config.File, stage config.Stage) string {
	dedup, ok := stage.Builtin.(*builtin.Dedup)
	switch {
	case !ok:
		return stage.Name
	case file.Timeless():
		return fmt.Sprintf("dedup (by %s, for the whole run)", dedup.By)
	}
	return fmt.Sprintf("dedup (by %s, for %s)", dedup.By, cmp.Or(dedup.TTL, file.Dedup.TTL))
}
