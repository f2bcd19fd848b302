package runtime

import (
	"os"
	"os/exec"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// stalling are the exports of guest.wat that only the time limit stops.
var stalling = strings.Fields(`spin spin_with_parameter spin_by_table recurse_widely fill fill_short copy init fill_table
	take_references sleep flood_log flood_stdout burn_copying burn_random burn_json`)

// overreaching are those that another limit stops.
var overreaching = []struct {
	export  string
	verdict plugs.Verdict
	want    string
}{
	{"recurse_deeply", plugs.Retry, "stack of 8 MiB (module.m.stack)\n  in deeper, which calls itself"},
	{"recurse_indirectly", plugs.Retry, "module.m.stack"},
	{"grow_memory", plugs.Retry, "out of memory at its limit of 32 MiB (module.m.memory)"},
	{"grow_table", plugs.Retry, "module.m.table_size"},
	{"exit", plugs.Retry, "exited with status 0"},
	{"wild_load", plugs.Retry, "out of bounds memory access\n  in wild_load"},
	{"wild_pointer", plugs.Reject, "16 bytes at address 4294967288"},
	{"huge_body", plugs.Reject, "limits.message_size"},
	{"huge_member", plugs.Reject, "limits.message_size"},
	{"flood_emit", plugs.Reject, "limits.emitted)"},
	{"flood_large_emit", plugs.Reject, "limits.emitted_size"},
	{"flood_headers", plugs.Reject, "limits.headers"},
	{"flood_state", plugs.Reject, "limits.state_size"},
}

// TestContainment runs in a process of its own, to have one processor and a peak of memory that is its own.
func TestContainment(t *testing.T) {
	if os.Getenv("PLUGLANE_TEST_CHILD") == "" {
		child := exec.Command(os.Args[0], "-test.run=^TestContainment$", "-test.v", "-test.timeout=2m")
		t.Log(run(t, child, "PLUGLANE_TEST_CHILD=1", "GOMAXPROCS=1"))
		return
	}
	r := newRuntime(t, Host{})
	other := plugOf(t, load(t, r, Options{Path: guestPath}))
	for _, export := range stalling {
		t.Run(export, func(t *testing.T) {
			const limit = 60 * time.Millisecond
			plug := plugOf(t, load(t, r, Options{Path: guestPath, Export: export, Timeout: limit, Memory: 32 * plugs.MiB}))
			began, got := time.Now(), call(plug, "")
			got.fails(t, plugs.Retry, "time limit of 60ms (module.m.timeout)")
			if time.Since(began) < limit || got.Logged.Len() > 5*int(64*plugs.KiB) { // the log escapes each byte
				t.Errorf("stopped after %s, having logged %d bytes", time.Since(began), got.Logged.Len())
			}
			call(other, "next").passes(t, "next")
		})
	}
	for _, test := range overreaching {
		t.Run(test.export, func(t *testing.T) {
			plug := plugOf(t, load(t, r, Options{Path: guestPath, Export: test.export, Timeout: time.Minute, Memory: 32 * plugs.MiB}))
			call(plug, "").fails(t, test.verdict, test.want)
		})
	}
	t.Run("refusals at load", TestLoadRefuses)
	peak := processMemory(t, "VmHWM")
	if t.Logf("peak memory: %s", peak); peak > 200e6 && !raceDetector {
		t.Error("that is more than 200 MB")
	}
}

// With one processor, nothing else would run again if a stalling guest did not let it.
func TestOtherLanesAndTheCollectorGoOn(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	other := loadPlug(t, Options{Path: guestPath})
	for _, export := range []string{"spin", "recurse_widely", "fill", "sleep"} {
		r, done := newRuntime(t, Host{}), make(chan result)
		plug := plugOf(t, load(t, r, Options{Path: guestPath, Export: export, Timeout: time.Hour}))
		go func() { done <- call(plug, "") }()
		time.Sleep(5 * time.Millisecond)                // ends only if the guest lets it
		goruntime.ReadMemStats(new(goruntime.MemStats)) // stops the world, as the collector does
		call(other, "on").passes(t, "on")
		r.Close()
		(<-done).fails(t, plugs.Retry, "stopped: the runtime is closed", "in ")
	}
}

func TestTimeLimitIsPerCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plug := loadPlug(t, Options{Path: guestPath, Export: "recurse_50000"})
		call(plug, "").passes(t, "")
		time.Sleep(time.Hour)
		call(plug, "").passes(t, "")
	})
}

func TestRecursion(t *testing.T) {
	call(loadPlug(t, Options{Path: guestPath, Export: "recurse_50000"}), "").passes(t, "")
	call(loadPlug(t, Options{Path: guestPath, Export: "recurse_50000", Stack: 256 * plugs.KiB}), "").fails(t, plugs.Retry, "module.m.stack")

	// Each frame keeps many values across its call.
	const values = 2000
	load := []wasm.Instr{instr(wasm.I32Const, 0), instr(wasm.I64Load, 0)}
	code := slices.Concat(slices.Repeat(load, values), []wasm.Instr{instr(wasm.Call, 0)}, []wasm.Instr{instr(wasm.Drop, 0)},
		slices.Repeat([]wasm.Instr{instr(wasm.I64Add, 0)}, values-1), []wasm.Instr{instr(wasm.I32WrapI64, 0)})
	wide := loadPlug(t, Options{Path: writeFile(t, assemble(func(m *wasm.Module) { m.Funcs[0].Code = body(code...) }))})
	for _, plug := range []plugs.Plug{wide, loadPlug(t, Options{Path: guestPath, Export: "recurse_deeply"})} {
		// All the stacks on the way, each half of the next, come to twice the last.
		if stack := allocatedBy(func() { call(plug, "").fails(t, plugs.Retry, "module.m.stack") }) / 2; stack > 17*plugs.MiB {
			t.Errorf("the stack reached %s", stack)
		}
	}
}

func TestFloodedLogSaysSo(t *testing.T) {
	for _, export := range []string{"flood_log", "flood_stdout"} {
		got := call(loadPlug(t, Options{Path: guestPath, Export: export, Timeout: 50 * time.Millisecond, LogSize: plugs.KiB}), "")
		if log := got.Logged.String(); strings.Count(log, "module.m.log_size") != 1 || len(log) > 8<<10 {
			t.Errorf("%s logged %d bytes: %.500s", export, len(log), log)
		}
	}
}

// BenchmarkOverrun reports how long after a time limit of 100 ms each call had ended, at worst.
func BenchmarkOverrun(b *testing.B) {
	const limit = 100 * time.Millisecond
	for _, export := range stalling {
		b.Run(export, func(b *testing.B) {
			plug, worst := loadPlug(b, Options{Path: guestPath, Export: export, Timeout: limit}), time.Duration(0)
			for b.Loop() {
				began, got := time.Now(), call(plug, "")
				worst = max(worst, time.Since(began)-limit)
				got.fails(b, plugs.Retry, "module.m.timeout")
			}
			b.ReportMetric(worst.Seconds()*1000, "ms-overrun")
		})
	}
}
