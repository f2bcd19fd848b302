package main

import (
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/plugs"
)

// headroomFor is small for a run that makes next to no garbage, as one that keeps off the network does.
func headroomFor(file *config.File) plugs.Size {
	callsOut := func(module *config.Module) bool { return len(module.AllowHosts) > 0 }
	if file.Finite() && !slices.ContainsFunc(slices.Collect(maps.Values(file.Modules)), callsOut) {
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
