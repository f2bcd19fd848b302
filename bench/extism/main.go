// Extism times one Extism plugin in Pluglane and in the Extism Go SDK, in turns, and prints the ratio.
//
//	go run ./extism
//
// It builds the plugin, which upper-cases its input on the official Rust PDK, so it needs cargo.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	extism "github.com/extism/go-sdk"

	"github.com/pluglane/pluglane/internal/testenv"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime"
)

const (
	export   = "upper"
	rounds   = 9
	turnTime = 200 * time.Millisecond
)

var input = bytes.Repeat([]byte("a message of 245 bytes, or nearly. "), 7)

// A host calls the plugin once. The output is valid until the next call.
type host func() (output []byte, err error)

func main() {
	if err := compare(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	path, err := build()
	if err != nil {
		return err
	}
	entrants := []struct {
		name  string
		open  func() (host, error)
		call  host
		times []time.Duration
	}{
		{name: "Pluglane, limits on", open: func() (host, error) { return pluglane(ctx, path) }},
		{name: "Extism Go SDK, no limit", open: func() (host, error) { return sdk(ctx, path, 0) }},
		{name: "Extism Go SDK, time limit", open: func() (host, error) { return sdk(ctx, path, 5*time.Second) }},
	}
	for i := range entrants {
		if entrants[i].call, err = entrants[i].open(); err != nil {
			return err
		}
	}
	for range rounds {
		for i, entrant := range entrants {
			each, err := turn(entrant.call)
			if err != nil {
				return fmt.Errorf("%s: %w", entrant.name, err)
			}
			entrants[i].times = append(entrants[i].times, each)
		}
	}
	ours := median(entrants[0].times)
	for _, entrant := range entrants {
		each := median(entrant.times)
		fmt.Printf("%-26s %7d ns a call  %5.1f×\n", entrant.name, each.Nanoseconds(), float64(each)/float64(ours))
	}
	return nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func build() (string, error) {
	cargo := exec.Command("cargo", "build", "--quiet", "--locked", "--release", "--target", "wasm32-unknown-unknown", "--target-dir", "target")
	cargo.Dir, cargo.Stderr = testenv.Path("runtime", "testdata", "extism-rust"), os.Stderr
	return filepath.Join(cargo.Dir, "target", "wasm32-unknown-unknown", "release", "extism_plug.wasm"), cargo.Run()
}

// turn returns the mean time of a call, and checks every output.
func turn(call host) (time.Duration, error) {
	const batch = 100
	want, began, calls := bytes.ToUpper(input), time.Now(), 0
	for ; time.Since(began) < turnTime; calls += batch {
		for range batch {
			if output, err := call(); err != nil {
				return 0, err
			} else if !bytes.Equal(output, want) {
				return 0, fmt.Errorf("the output is %q", output)
			}
		}
	}
	return time.Since(began) / time.Duration(calls), nil
}

func pluglane(ctx context.Context, path string) (host, error) {
	modules := runtime.New(runtime.Host{})
	module, err := modules.Load(ctx, export, runtime.Options{Path: path, Export: export})
	if err != nil {
		return nil, err
	}
	plug, attempt, arena, message := module.NewPlug(), plugtest.New(), new(plugs.Arena), new(plugs.Message)
	message.UseArena(arena)
	return func() ([]byte, error) {
		arena.Reset()
		message.SetBody(input)
		_, err := plug.Handle(attempt, message)
		return message.Body(), err
	}, nil
}

func sdk(ctx context.Context, path string, limit time.Duration) (host, error) {
	manifest := extism.Manifest{Wasm: []extism.Wasm{extism.WasmFile{Path: path}}, Timeout: uint64(limit.Milliseconds())}
	plugin, err := extism.NewPlugin(ctx, manifest, extism.PluginConfig{}, nil)
	return func() ([]byte, error) {
		_, output, err := plugin.CallWithContext(ctx, export, input)
		return output, err
	}, err
}
