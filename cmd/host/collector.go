package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/pluglane/pluglane/plugs"
)

// paceCollector lets the heap grow between collections by half of what is live, or by headroom if that is more. Of a
// large heap it is half of what a collection has to scan, but an eighth of the whole at least. Go's one ratio suits
// neither end: a large heap here is mostly caches of bytes, which cost nothing to collect around, and a small one would
// be collected hundreds of times a second for the garbage of network libraries.
func paceCollector(headroom plugs.Size) {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	// Go's own least heap is 4 MiB times the ratio.
	live := max(int(heap[0].Value.Uint64()), int(4*plugs.MiB))
	scanned := min(int(heap[1].Value.Uint64()), live)
	debug.SetGCPercent(100 * max(scanned/2, min(live/2, int(24*plugs.MiB)), live/8, int(headroom)) / live)
	runtime.AddCleanup(new(*byte), paceCollector, headroom) // runs after the next collection
}
