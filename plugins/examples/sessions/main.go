//go:build wasip1

// Sessions gathers each user's clicks, and sends one summary when the user has been idle for config
// `gap`. Every click sets the same timer again, so it fires only after the last.
package main

import (
	"errors"

	pluglane "github.com/pluglane/pluglane/hostabi/sdk/go"
)

// Handle is called for each message.
//
//go:wasmexport handle
func Handle() int32 {
	return pluglane.Run(func() (pluglane.Verdict, error) {
		if pluglane.FiredTimer() == "idle" {
			return summarise()
		}
		return record()
	})
}

func record() (pluglane.Verdict, error) {
	now := pluglane.Now().UnixMilli()
	clicks, err := pluglane.Add("state.clicks", 1)
	if clicks == 1 {
		pluglane.SetInt("state.first", now)
	}
	pluglane.SetInt("state.last", now)
	// The host reads a delay such as "30m" by itself; SetTimer takes a time.Duration.
	pluglane.SetText("timer.idle", pluglane.TextOr("config.gap", "30m"))
	return pluglane.Drop, err
}

// summarise builds on the empty message that comes with a timer.
func summarise() (pluglane.Verdict, error) {
	clicks, badClicks := pluglane.Int("state.clicks")
	first, badFirst := pluglane.Int("state.first")
	last, badLast := pluglane.Int("state.last")
	pluglane.SetText("body.user", pluglane.TextOr("key", ""))
	pluglane.SetInt("json.clicks", clicks)
	pluglane.SetInt("json.seconds", (last-first)/1000)
	for _, selector := range []string{"state.clicks", "state.first", "state.last"} {
		pluglane.Delete(selector)
	}
	return pluglane.Pass, errors.Join(badClicks, badFirst, badLast)
}

func main() {}
