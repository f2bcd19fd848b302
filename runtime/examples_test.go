package runtime

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/tetratelabs/wazero"

	"github.com/pluglane/pluglane/internal/testenv"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime/internal/meter"
)

// event has the size of the messages in the benchmarks of the whole host.
var event = []byte(`{"id":"evt-0000012345","account":"acct-04711","amount":1200,"currency":"EUR","email":"alice@example.com",` +
	`"created":"2026-01-02T03:04:05Z","merchant":{"name":"corner shop","city":"Hamburg"},"note":"two coffees and a slice of cake"}`)

// An example is a built module of plugins/examples, with and without the meter.
type example struct {
	name              string
	metered, original plugs.Plug
	inputs            [][]byte
}

type answering string

func (a answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(a)))}, nil
}

// loadExamples leaves out modules that are not built, and those larger than largest.
func loadExamples(t testing.TB, largest plugs.Size) (examples []example) {
	r := newRuntime(t, Host{Transport: answering(`{"name":"Alice"}`)})
	paths, _ := filepath.Glob(testenv.Path("plugins", "examples", "*", "*.wasm"))
	for _, path := range paths {
		file, err := os.ReadFile(path)
		inputs, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "input.*"))
		if err != nil || len(inputs) == 0 || len(file) > int(largest) {
			continue
		}
		name, options := strings.TrimSuffix(filepath.Base(path), ".wasm"), exampleOptions(t, path)
		text, err := os.ReadFile(inputs[0])
		if err != nil {
			t.Fatal(err)
		}
		lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
		if filepath.Ext(inputs[0]) == ".txt" {
			lines = append([][]byte{event}, lines...)
		}
		examples = append(examples, example{name, plugOf(t, load(t, r, options)), plugOf(t, unmetered(t, load(t, r, options), file)), lines})
	}
	if len(examples) == 0 {
		t.Fatal("no example is built")
	}
	return examples
}

// exampleOptions has the config from the TOML file beside the module, with any URL led to the mock.
func exampleOptions(t testing.TB, path string) Options {
	var file struct {
		Module map[string]struct{ Config map[string]any }
	}
	if _, err := toml.DecodeFile(filepath.Join(filepath.Dir(path), "exchange.toml"), &file); err != nil {
		t.Fatal(err)
	}
	config := map[string]any{}
	for _, module := range file.Module {
		maps.Copy(config, module.Config)
	}
	config["url"] = "https://example.test"
	return Options{Path: path, AllowHosts: []string{"example.test"}, Config: config}
}

// unmetered has a module run its file as it is.
func unmetered(t testing.TB, module *Module, file []byte) *Module {
	code, err := compileWith(t.Context(), wazero.NewCompilationCache(), file)
	if err != nil {
		t.Fatal(err)
	}
	decoded := decodeFile(t, module.options.Path)
	if err := code.link(t.Context(), decoded, module.settings.Kind); err != nil {
		t.Fatal(err)
	}
	module.code.close()
	module.code = code
	delete(module.callable, meter.StartExport) // wazero runs the start section
	return module
}

func TestExamplesDoTheSameWithAndWithoutTheMeter(t *testing.T) {
	largest := plugs.GiB
	if raceDetector {
		largest = 32 * plugs.KiB
	}
	for _, example := range loadExamples(t, largest) {
		transcript := func(plug plugs.Plug) (lines []string) {
			attempt := plugtest.New()
			attempt.Clock = time.Unix(1e9, 0)
			for _, input := range slices.Repeat(example.inputs, 200) { // long enough for the fuel to run out
				attempt.Emitted = nil
				got := callIn(attempt, plug, string(input))
				lines = append(lines, fmt.Sprintf("%s %v %q %v", got.verdict, got.err, attempt.Values, attempt.Timers))
				for _, message := range append(attempt.Emitted, *got.message) {
					lines = append(lines, string(message.AppendEnvelope(nil)))
				}
			}
			return lines
		}
		got, want := transcript(example.metered), transcript(example.original)
		if !slices.Equal(got, want) || !strings.HasPrefix(got[0], "pass <nil>") && !strings.HasPrefix(got[0], "drop <nil>") {
			t.Errorf("%s: got %q…, want %q…", example.name, got[:2], want[:2])
		}
	}
}

// BenchmarkMeter times each example's first input, in turns with and without the meter, and reports
// the median ratio of the turns.
func BenchmarkMeter(b *testing.B) {
	const calls = 500
	var logs []float64
	for _, example := range loadExamples(b, plugs.GiB) {
		b.Run(example.name, func(b *testing.B) {
			metered, original := repeatable(b, example.metered, example.inputs[0]), repeatable(b, example.original, example.inputs[0])
			turn := func(handle func()) float64 {
				began := time.Now()
				for range calls {
					handle()
				}
				return float64(time.Since(began)) / calls
			}
			var turns [][2]float64
			for b.Loop() {
				turns = append(turns, [2]float64{turn(metered), turn(original)})
			}
			slices.SortFunc(turns, func(x, y [2]float64) int { return cmp.Compare(x[0]/x[1], y[0]/y[1]) })
			median := turns[len(turns)/2]
			logs = append(logs, math.Log(median[0]/median[1]))
			b.ReportMetric(median[0], "ns/op")
			b.ReportMetric(median[0]/median[1], "x-unmetered")
		})
	}
	sum := 0.0
	for _, log := range logs {
		sum += log
	}
	fmt.Printf("geometric mean of %d ratios: %.3f\n", len(logs), math.Exp(sum/float64(len(logs))))
}

// BenchmarkCall is a call with one get and one set.
func BenchmarkCall(b *testing.B) {
	handle := repeatable(b, loadPlug(b, Options{Path: guestPath}), event)
	b.ReportAllocs()
	for b.Loop() {
		handle()
	}
}

// BenchmarkLoad loads a small module with no cache.
func BenchmarkLoad(b *testing.B) {
	for _, path := range []string{guestPath, testenv.Path("plugins", "examples", "redact", "redact.wasm")} {
		b.Run(filepath.Base(path), func(b *testing.B) {
			for b.Loop() {
				if _, err := Inspect(b.Context(), Options{Path: path}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
