package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/pluglane/pluglane/bench/rig"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime"
)

func guestRows() (rows []rig.Row) {
	// The plug that `host new` writes keeps a running total.
	for _, language := range []string{"rust", "c", "zig", "assemblyscript", "go"} {
		rows = append(rows, rig.Row{Name: "language/" + language, Setup: func(r *rig.Rig) ([]rig.Contender, error) {
			// It needs no toolchain, so a failure is no reason to skip.
			scaffold := exec.Command(r.Host, "new", "plug", "--lang", language)
			scaffold.Dir = r.Dir
			if _, err := rig.Run(scaffold); err != nil {
				return nil, err
			}
			if err := build(r.Path("plug"), "./build"); err != nil {
				return nil, err
			}
			return total.handledBy(runtime.Options{Path: r.Path("plug/plug.wasm")}).setup(r)
		}})
	}
	return append(rows,
		rig.Row{Name: "kind/bento", Setup: func(r *rig.Rig) ([]rig.Contender, error) {
			return transform.handledBy(runtime.Options{Path: r.Example("upper-bento")}).setup(r)
		}},
		rig.Row{Name: "kind/extism", Setup: func(r *rig.Rig) ([]rig.Contender, error) {
			crate := filepath.Join(r.Root, "runtime/testdata/extism-rust")
			if err := build(crate, "cargo", "build", "--locked", "--release", "--target", "wasm32-unknown-unknown", "--target-dir", "target"); err != nil {
				return nil, err
			}
			module := filepath.Join(crate, "target/wasm32-unknown-unknown/release/extism_plug.wasm")
			return besideBareCalls(r, transform, runtime.Options{Path: module, Export: "upper"})
		}},
		rig.Row{Name: "kind/wasi", Setup: func(r *rig.Rig) ([]rig.Contender, error) {
			if err := build(r.Dir, "clang", "--target=wasm32-wasi", "-O2", "-o", "upper.wasm", filepath.Join(r.Root, "bench/command/upper.c")); err != nil {
				return nil, err
			}
			return besideBareCalls(r, transform.sized(50_000, usual.Size), runtime.Options{Path: r.Path("upper.wasm")})
		}},
	)
}

func build(dir, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return rig.Skip(fmt.Sprintf("the guest could not be built (see .ci/toolchains): %v: %.200q", err, output))
	}
	return nil
}

func (f fileJob) handledBy(module runtime.Options) fileJob {
	f.route, f.tables = "handler = \"guest\"\n", fmt.Sprintf("[module.guest]\npath = %q\n", module.Path)
	if module.Export != "" {
		f.tables += fmt.Sprintf("export = %q\n", module.Export)
	}
	return f
}

// besideBareCalls is for a job that its guest bounds: the floor is calling that guest, and nothing else.
func besideBareCalls(r *rig.Rig, f fileJob, options runtime.Options) ([]rig.Contender, error) {
	f = f.handledBy(options).with(func(f *fileJob) { f.peers[0].target = 0 })
	contenders, err := f.setup(r)
	if err != nil {
		return nil, err
	}
	wasm := runtime.New(runtime.Host{})
	r.Cleanup(func() { wasm.Close() })
	module, err := wasm.Load(context.Background(), "guest", options)
	if err != nil {
		return nil, err
	}
	plug, attempt := module.NewPlug(), plugtest.New()
	return append(contenders, rig.Contender{Name: "the bare calls, on one core", Target: 0.75, Run: func() (rig.Result, error) {
		var arena plugs.Arena
		var message plugs.Message
		message.UseArena(&arena)
		var line []byte
		for event := range f.events.All(r.Seed) {
			line = event.Line
			break
		}
		count, began := r.Count(f.events.Count), time.Now()
		for range count {
			arena.Reset()
			message.SetBody(line)
			if verdict, err := plug.Handle(attempt, &message); verdict != plugs.Pass {
				return rig.Result{}, fmt.Errorf("%s: %w", verdict, err)
			}
		}
		return rig.Result{Messages: count, Wall: time.Since(began)}, nil
	}}), nil
}
