//go:build wasip1

// This plug keeps a running total for each key.
package main

import pluglane "github.com/pluglane/pluglane/hostabi/sdk/go"

// Handle is called for each message.
//
//go:wasmexport handle
func Handle() int32 { return pluglane.Run(addUp) }

func addUp() (pluglane.Verdict, error) {
	amount, err := pluglane.Int("body.amount")
	if err != nil {
		return pluglane.Reject, err
	}
	if amount == 0 {
		return pluglane.Drop, nil
	}
	total, err := pluglane.Add("state.total", amount)
	if err != nil {
		return pluglane.Reject, err
	}
	pluglane.SetInt("json.total", total)
	return pluglane.Pass, nil
}

// The host calls Handle, and never this.
func main() {}
