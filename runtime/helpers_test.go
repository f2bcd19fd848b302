package runtime

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/testenv"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

const guestPath = "testdata/guest.wasm"

func newRuntime(t testing.TB, host Host) *Runtime {
	t.Helper()
	r := New(host)
	t.Cleanup(func() { r.Close() })
	return r
}

func load(t testing.TB, r *Runtime, options Options) *Module {
	t.Helper()
	module, err := r.Load(t.Context(), "m", options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { module.Close() })
	return module
}

func plugOf(t testing.TB, module *Module) plugs.Plug {
	plug := module.NewPlug()
	t.Cleanup(func() { plug.(io.Closer).Close() })
	return plug
}

func loadPlug(t testing.TB, options Options) plugs.Plug {
	t.Helper()
	return plugOf(t, load(t, newRuntime(t, Host{}), options))
}

// A result is what came of one call.
type result struct {
	*plugtest.Attempt
	message *plugs.Message
	verdict plugs.Verdict
	err     error
}

func call(plug plugs.Plug, body string) result { return callIn(plugtest.New(), plug, body) }

func callIn(attempt *plugtest.Attempt, plug plugs.Plug, body string) result {
	r := result{Attempt: attempt, message: plugtest.Message(body)}
	r.message.UseArena(new(plugs.Arena))
	r.verdict, r.err = plug.Handle(attempt, r.message)
	return r
}

func (r result) passes(t testing.TB, body string) result {
	t.Helper()
	if r.verdict != plugs.Pass || r.err != nil || string(r.message.Body()) != body {
		t.Fatalf("got %s, %v, %.200q; want it to pass with %.200q", r.verdict, r.err, r.message.Body(), body)
	}
	return r
}

func (r result) fails(t testing.TB, verdict plugs.Verdict, parts ...string) result {
	t.Helper()
	if r.verdict != verdict {
		t.Fatalf("got %s, %v; want %s", r.verdict, r.err, verdict)
	}
	wantError(t, r.err, parts...)
	return r
}

func (r result) logs(t testing.TB, parts ...string) {
	t.Helper()
	wantText(t, r.Logged.String(), parts...)
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in: %.2000s", part, text)
		}
	}
}

func writeFile(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.wasm")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func instr(op wasm.Op, value int64) wasm.Instr { return wasm.Instr{Op: op, Value: value} }

func body(code ...wasm.Instr) []byte {
	return wasm.AppendCode(wasm.AppendCode(nil, code...), instr(wasm.End, 0))
}

// assemble returns the file of a module whose handle passes, after change has had its way with it.
// Type 0 is that of handle, and type 1 is "()".
func assemble(change func(*wasm.Module)) []byte {
	module := &wasm.Module{
		Types:    []wasm.FuncType{wasm.ParseFuncType("() -> i32"), {}},
		Funcs:    []wasm.Func{{Code: body(instr(wasm.I32Const, 0))}},
		Memories: []wasm.Range{{Min: 1}},
		Exports:  []wasm.Export{{Name: "handle"}},
	}
	change(module)
	return module.Encode()
}

func run(t testing.TB, command *exec.Cmd, environment ...string) string {
	t.Helper()
	command.Env = append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// buildGo builds a folder of testdata. Compiling the result takes a minute under the race detector,
// and adds nothing to what the small guests show there.
func buildGo(t testing.TB, folder string, flags ...string) string {
	t.Helper()
	if raceDetector {
		t.Skip("too slow under the race detector")
	}
	path := filepath.Join(t.TempDir(), folder+".wasm")
	run(t, exec.Command("go", append(append([]string{"build", "-o", path}, flags...), "./testdata/"+folder)...), "GOOS=wasip1", "GOARCH=wasm")
	return path
}

func allocatedBy(work func()) plugs.Size {
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	work()
	goruntime.ReadMemStats(&after)
	return plugs.Size(after.TotalAlloc - before.TotalAlloc)
}

// processMemory reads a line of /proc/self/status, such as VmRSS.
func processMemory(t testing.TB, name string) plugs.Size {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	_, rest, found := strings.Cut(string(status), name+":")
	if err != nil || !found {
		t.Skipf("needs %s in /proc/self/status", name)
	}
	size, err := strconv.Atoi(strings.Fields(rest)[0])
	if err != nil {
		t.Fatal(err)
	}
	return plugs.Size(size) * plugs.KiB
}

func TestCommittedGuestsMatchTheirText(t *testing.T) {
	sources, _ := filepath.Glob("testdata/*.wat")
	if len(sources) == 0 {
		t.Fatal("no guests")
	}
	for _, source := range sources {
		built := filepath.Join(t.TempDir(), "built.wasm")
		run(t, exec.Command(testenv.Tool(t, "wat2wasm"), "--debug-names", source, "-o", built))
		if !bytes.Equal(decodeFile(t, built).Encode(), decodeFile(t, strings.TrimSuffix(source, ".wat")+".wasm").Encode()) {
			t.Errorf("run wat2wasm --debug-names on %s", source)
		}
	}
}

func decodeFile(t testing.TB, path string) *wasm.Module {
	t.Helper()
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	module, err := wasm.Decode(file, 1e6)
	if err != nil {
		t.Fatal(err)
	}
	return module
}
