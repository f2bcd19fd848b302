package meter

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

var testLimits = Limits{Declarations: 1e6, Locals: 10_000, Complexity: 2e6, TableSize: 250_000, CompileMemory: plugs.GiB}

// testFuel is so little that nearly every check that a test passes also ticks at some time.
const testFuel = 2 * longestStretch

// rewrite returns the metered form of a file, with no fuel to start with.
func rewrite(file []byte, limits Limits) ([]byte, error) {
	original, err := wasm.Decode(file, limits.Declarations)
	if err != nil {
		return nil, err
	}
	rewritten, err := Rewrite(original, limits)
	if err != nil {
		return nil, err
	}
	again, err := wasm.Decode(rewritten.File, 2*limits.Declarations+100)
	if err != nil {
		panic(err)
	}
	again.Globals[len(original.Globals)].Init.Value = 0
	return again.Encode(), nil
}

// newEngine returns an engine that has the hooks.
func newEngine(t testing.TB, config wazero.RuntimeConfig, tick func(api.Module)) wazero.Runtime {
	engine := wazero.NewRuntimeWithConfig(t.Context(), config)
	t.Cleanup(func() { engine.Close(context.Background()) })
	bulk := func(work func([]byte, []uint64, func(int))) api.GoModuleFunc {
		return func(_ context.Context, guest api.Module, stack []uint64) {
			work(memoryOf(guest), stack, func(int) { tick(guest) })
		}
	}
	builder := engine.NewHostModuleBuilder(Module)
	for hook, function := range [len(Hooks)]api.GoModuleFunc{
		Tick: func(_ context.Context, guest api.Module, stack []uint64) {
			tick(guest)
			stack[0] = testFuel
		},
		Fill: bulk(FillMemory), Copy: bulk(CopyMemory), Grown: func(context.Context, api.Module, []uint64) {},
	} {
		signature := wasm.ParseFuncType(Hooks[hook].Type)
		builder.NewFunctionBuilder().WithGoModuleFunction(function, signature.Params, signature.Results).Export(Hooks[hook].Name)
	}
	if _, err := builder.Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return engine
}

func memoryOf(guest api.Module) []byte {
	memory, _ := guest.Memory().Read(0, guest.Memory().Size())
	return memory
}

// instantiate also makes the call that takes the place of a start section.
func instantiate(ctx context.Context, engine wazero.Runtime, file []byte, name string) (api.Module, error) {
	compiled, err := engine.CompileModule(ctx, file)
	if err != nil {
		return nil, err
	}
	return engine.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithName(name).WithStartFunctions(StartExport))
}

func TestGeneratedProgramsKeepTheirMeaning(t *testing.T) {
	var ticks, lastSteps, longestGap uint64
	engine := newEngine(t, wazero.NewRuntimeConfig(), func(guest api.Module) {
		steps := guest.ExportedGlobal("steps").Get()
		ticks, lastSteps, longestGap = ticks+1, steps, max(longestGap, steps-lastSteps)
	})
	outcome := func(file []byte) (result []uint64, memory []byte) {
		guest, err := instantiate(t.Context(), engine, file, "")
		if err != nil {
			t.Fatal(err)
		}
		defer guest.Close(t.Context())
		result, _ = guest.ExportedFunction("run").Call(t.Context(), 7) // a trap leaves none
		return append(result, guest.ExportedGlobal("steps").Get(), guest.ExportedGlobal("sum").Get()), bytes.Clone(memoryOf(guest))
	}
	programs, returned := 16, 0
	if os.Getenv("PLUGLANE_TEST_LONG") != "" {
		programs = 1000
	}
	for seed := range programs {
		original := generate(rand.New(rand.NewPCG(uint64(seed), 0))).Encode()
		rewritten, err := rewrite(original, testLimits)
		if err != nil {
			t.Fatal(seed, err)
		}
		lastSteps = 0
		want, wantMemory := outcome(original)
		got, gotMemory := outcome(rewritten)
		if !slices.Equal(got, want) || !bytes.Equal(gotMemory, wantMemory) {
			t.Fatalf("seed %d: got %d, want %d; or the memories differ", seed, got, want)
		}
		longestGap, returned = max(longestGap, got[len(got)-2]-lastSteps), returned+len(got)-2
	}
	// A step is ten instructions or more. Twice the fuel allows for code that was paid for before a tick.
	t.Logf("%d programs returned, with %d ticks and at most %d steps between two", returned, ticks, longestGap)
	if 10*longestGap > 2*testFuel || ticks < 10*uint64(programs) || returned < programs/2 {
		t.Fail()
	}
}

func TestModuleCannotNameTheMeter(t *testing.T) {
	// The original has one of each thing, so index 1 is where the rewriter puts its own.
	zero, drop, end := op(wasm.I32Const, 0), op(wasm.Drop, 0), op(wasm.End, 0)
	code := func(code ...wasm.Instr) func(*wasm.Module) {
		return func(m *wasm.Module) { m.Funcs[0].Code = wasm.AppendCode(nil, append(code, end)...) }
	}
	loop := op(wasm.Loop, wasm.NoResult)
	for _, test := range []struct {
		want   string
		change func(*wasm.Module)
	}{
		{"no global 1", code(zero, op(wasm.GlobalSet, 1))},
		{"no global 1", code(op(wasm.GlobalGet, 1), drop)},
		{"no global 1", func(m *wasm.Module) { m.Exports = []wasm.Export{{Kind: wasm.KindGlobal, Index: 1}} }},
		{"no imported global 1", func(m *wasm.Module) { m.Globals[0].Init = op(wasm.GlobalGet, 1) }},
		{"no imported global 1", func(m *wasm.Module) { m.Data = []wasm.Data{{Offset: op(wasm.GlobalGet, 1)}} }},
		{"no local 1", code(zero, op(wasm.LocalSet, 1))},
		{"no function 1", code(op(wasm.Call, 1))},
		{"no function 4294967292", code(op(wasm.Call, 1<<32-4))}, // moved past the hooks, it would wrap to the first
		{"no function 4294967292", func(m *wasm.Module) {
			m.Elements = []wasm.Element{{Offset: zero, Items: []wasm.Instr{op(wasm.RefFunc, 1<<32-4)}}}
		}},
		{"no function 1", func(m *wasm.Module) { m.Start = new(uint32(1)) }},
		{"no type 1", code(zero, op(wasm.CallIndirect, 1))},
		{"no type 1", code(op(wasm.Block, 1), end)},
		{"no label 2", code(loop, op(wasm.Br, 2), end)},
		{"no label 2", code(loop, zero, wasm.Instr{Op: wasm.BrTable, Bytes: []byte{2}}, end)},
		{"code follows the end", code(end, loop, op(wasm.Br, 0))},
		{"no end", code(loop)},
		{"reserved", func(m *wasm.Module) { m.Exports = []wasm.Export{{Name: StartExport}} }},
	} {
		module := &wasm.Module{
			Types:   []wasm.FuncType{{}},
			Funcs:   []wasm.Func{{Locals: []wasm.Locals{{Count: 1, Type: wasm.I32}}, Code: []byte{byte(wasm.End)}}},
			Globals: []wasm.Global{{Type: wasm.I32, Mutable: true, Init: zero}},
		}
		test.change(module)
		if _, err := rewrite(module.Encode(), testLimits); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestBulkHooksMatchTheInstructions(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 2)), make([]byte, 5*bulkPiece)
	for range 40 {
		_, _ = rand.NewChaCha8([32]byte{byte(random.Uint32())}).Read(memory)
		length := random.IntN(len(memory))
		to, from := random.IntN(len(memory)-length+1), random.IntN(len(memory)-length+1)
		operands, want := []uint64{uint64(to), uint64(from), uint64(length)}, bytes.Clone(memory)
		copy(want[to:], want[from:from+length])
		if CopyMemory(memory, operands, func(int) {}); !bytes.Equal(memory, want) {
			t.Fatalf("copy %d", operands)
		}
		copy(want[to:], bytes.Repeat([]byte{byte(from)}, length))
		if FillMemory(memory, operands, func(int) {}); !bytes.Equal(memory, want) {
			t.Fatalf("fill %d", operands)
		}
	}
}

// FuzzRewrite checks that no file crashes the decoder, the rewriter or the compiler, that rewriting
// neither mends nor breaks a module, and that whatever runs can be stopped.
func FuzzRewrite(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(generate(rand.New(rand.NewPCG(seed, 1))).Encode())
	}
	seeds, _ := filepath.Glob("../../testdata/*.wasm")
	if suite := os.Getenv(specSuite); suite != "" {
		more, _ := filepath.Glob(filepath.Join(suite, "*.[0-9].wasm"))
		seeds = append(seeds, more...)
	}
	for _, path := range seeds {
		if file, err := os.ReadFile(path); err == nil && len(file) < 8<<10 {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		rewritten, err := rewrite(file, Limits{Declarations: 5000, Locals: 500, Complexity: 1e5, TableSize: 5000, CompileMemory: 64 * plugs.MiB})
		if err != nil {
			return
		}
		ticks := 0
		engine := newEngine(t, wazero.NewRuntimeConfig().WithMemoryLimitPages(8), func(api.Module) {
			if ticks++; ticks > 100 {
				panic(errors.New("stop"))
			}
		})
		original, _ := wasm.Decode(file, 5000)
		_, before := engine.CompileModule(t.Context(), original.Encode())
		_, after := engine.CompileModule(t.Context(), rewritten)
		if (before == nil) != (after == nil) {
			t.Fatalf("the original gives %v, the rewritten %v", before, after)
		}
		if len(original.Imports) > 0 {
			return
		}
		if guest, err := instantiate(t.Context(), engine, rewritten, ""); err == nil {
			for name, definition := range guest.ExportedFunctionDefinitions() {
				ticks = 0
				_ = guest.ExportedFunction(name).CallWithStack(t.Context(), make([]uint64, 2*(len(definition.ParamTypes())+len(definition.ResultTypes()))))
			}
		}
	})
}
