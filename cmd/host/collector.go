package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/connector/file"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/plugs"
)

var tidySinks = []string{file.Stdout.Name, file.Stderr.Name, file.File.Name, file.Discard.Name, config.RouteSinkType}

// headroomFor is small only for a run that makes next to no garbage: one that keeps off the network, and
// makes no instance for each message.
func headroomFor(plan *engine.Plan) plugs.Size {
	tidy := plan.File.Finite()
	for name, module := range plan.Modules {
		tidy = tidy && len(plan.File.Modules[name].AllowHosts) == 0 && module.Info().Entry != hostabi.CommandEntry
	}
	for _, route := range plan.File.Routes {
		for _, sink := range route.Sinks() {
			tidy = tidy && slices.Contains(tidySinks, sink.Type())
		}
	}
	if tidy {
		return 4 * plugs.MiB
	}
	return 96 * plugs.MiB
}

// paceCollector lets the heap grow between collections by half of what is live, or by headroom if that is
// more. Go's one ratio suits neither end: a large heap here is mostly caches, which need no doubling, and a
// small one would be collected hundreds of times a second for the garbage of network libraries.
func paceCollector(headroom plugs.Size) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Go's own least heap is 4 MiB times the ratio.
	debug.SetGCPercent(max(50, 100*int(headroom)/max(int(live[0].Value.Uint64()), int(4*plugs.MiB))))
	runtime.AddCleanup(new(*byte), paceCollector, headroom) // runs after the next collection
}
