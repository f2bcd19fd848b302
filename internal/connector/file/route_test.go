package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/internal/store"
)

// A rig runs a durable route from files to a file, on the real engine.
type rig struct {
	*testing.T
	dir, sink string
	store     *store.Store
	written   int // lines that log has made
	clock     time.Time
}

func newRig(t *testing.T, source string, more ...string) *rig {
	r := &rig{T: t, dir: t.TempDir(), sink: "out", store: must(store.OpenMemory()), clock: time.Now().Add(-time.Hour)}
	t.Cleanup(func() { r.store.Close() })
	r.route(source, more...)
	return r
}

func (r *rig) route(source string, more ...string) {
	r.write(".toml", fmt.Sprintf("host.data_dir = '.data'\nhost.stop_timeout = '50ms'\n[route.r]\nfrom = { type = 'file', %s }\nto = { type = 'file', path = '%s' }\n%s",
		source, r.sink, strings.Join(more, "\n")))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) read(name string) string {
	text, _ := os.ReadFile(r.path(name))
	return string(text)
}

func (r *rig) write(name, text string) {
	r.check(os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
	r.check(os.WriteFile(r.path(name), []byte(text), 0o666))
}

func (r *rig) append(name, text string) {
	file := must(os.OpenFile(r.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666))
	must(file.WriteString(text))
	r.check(file.Close())
}

func (r *rig) move(from, to string) { r.check(os.Rename(r.path(from), r.path(to))) }

func numbers(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, "{\"n\":%d}\n", n)
	}
	return text.String()
}

// log appends the next numbered lines.
func (r *rig) log(name string, lines int) {
	r.append(name, numbers(r.written, r.written+lines))
	r.written += lines
}

// tick makes a file's last change later than any before it, which a coarse clock might not.
func (r *rig) tick(name string) {
	r.clock = r.clock.Add(time.Second)
	r.check(os.Chtimes(r.path(name), r.clock, r.clock))
}

func pack(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(io.WriteString(writer, text))
	writer.Close()
	return packed.String()
}

func (r *rig) load() (*config.File, error) {
	return config.Load(r.path(".toml"), []connector.Kind{File, Stdin, Stdout})
}

func (r *rig) launch(ctx context.Context, options engine.Options) (*engine.Host, error) {
	options.Store, options.Logger, options.Stderr = r.store, slog.New(slog.DiscardHandler), io.Discard
	return engine.Start(ctx, &engine.Plan{File: must(r.load())}, options)
}

// start returns the function that stops the host.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	host := must(r.launch(ctx, engine.Options{}))
	return func() {
		cancel()
		r.check(host.Wait())
	}
}

func (r *rig) run() error {
	host, err := r.launch(r.Context(), engine.Options{})
	if err != nil {
		return err
	}
	return host.Wait()
}

// expect waits until the output is as long as want, and then it must be that.
func (r *rig) expect(want string) {
	r.Helper()
	for end := time.Now().Add(15 * time.Second); len(r.read(r.sink)) < len(want) && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
	got, same := r.read(r.sink), 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if got != want {
		r.Fatalf("from byte %d on the output is %.80q, want %.80q", same, got[max(same-10, 0):], want[max(same-10, 0):])
	}
}

func (r *rig) expectAll() { r.Helper(); r.expect(numbers(0, r.written)) }

func (r *rig) mustFail(err error, want string) {
	if r.Helper(); err == nil || !strings.Contains(err.Error(), want) {
		r.Fatalf("got the error %v, want one with %q", err, want)
	}
}

func TestPatternReadsFilesInOrder(t *testing.T) {
	r := newRig(t, "path = 'in/**/*'")
	r.write("in/a.jsonl", "1\n2")
	r.write("in/b.jsonl.gz", pack("3\n")+pack("4"))
	r.write("in/c/d.json", "[5,\n{\n\"a\": 6\n}]")
	r.write("in/c/e.JSON.GZ", pack("[7]"))
	r.write("in/empty.gz", "")
	r.write("in/same-1", "8\n")
	r.write("in/same-2", "8\n")
	r.write("in/\xff", "9\n")
	r.write("in/.hidden", "0\n")
	for range 2 {
		r.check(r.run())
		r.expect("1\n2\n3\n4\n5\n{\"a\":6}\n7\n8\n8\n9\n")
	}
}

func TestNameThatLooksLikeAPattern(t *testing.T) {
	r := newRig(t, "path = 'a[1]/{b}.jsonl'")
	r.write("a[1]/{b}.jsonl", "1\n")
	r.check(r.run())
	r.expect("1\n")
}

func TestBadFileIsOneErrorAfterTheGoodRecords(t *testing.T) {
	packed := pack(numbers(0, 10))
	for want, c := range map[string][3]string{
		"b:1: the text is UTF-16":        {"b", "\xff\xfe1\x00"},
		"b.gz:1: gzip: invalid header":   {"b.gz", "this is not packed at all"},
		"b.gz:11: the packed data ends":  {"b.gz", packed[:len(packed)-4], numbers(0, 10)},
		"b.json:1: the file ends within": {"b.json", "[2,", "2\n"},
	} {
		r := newRig(t, "path = 'in/*'")
		r.write("in/a", "1\n")
		r.write("in/"+c[0], c[1])
		r.mustFail(r.run(), want)
		r.expect("1\n" + c[2])
	}
}

func TestMissingInputCreatesNoOutput(t *testing.T) {
	r := newRig(t, "path = 'in'")
	r.mustFail(r.run(), "there is no file")
	r.write("in/a", "")
	r.mustFail(r.run(), "is a folder")
	if _, err := os.Stat(r.path("out")); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the output: %v", err)
	}
}

func TestFileThatIsSourceAndSinkIsRefused(t *testing.T) {
	r := newRig(t, "path = 'out'")
	refused := func(source string) {
		r.route(source)
		_, err := r.load()
		r.mustFail(err, "is also the source")
	}
	refused("path = './x/../out'")
	refused("path = 'o*'") // before it exists
	r.write("out", "")
	r.check(errors.Join(os.Symlink("out", r.path("soft")), os.Link(r.path("out"), r.path("hard"))))
	refused("path = 'soft'")
	refused("path = 'hard'")
}

func TestSlowPipeIsAnsweredAtOnceAndAClosedOneStopsTheHost(t *testing.T) {
	for format, messages := range map[string][2]string{"jsonl": {"1\n", "2\n"}, "lines": {"1\r\n", "2\n"}, "json": {"[1,", "2 "}} {
		r := newRig(t, "")
		r.write(".toml", "[route.r]\nto = { type = 'stdout' }\nfrom = { type = 'stdin', format = '"+format+"' }")
		stdin, typed := io.Pipe()
		shown, stdout, err := os.Pipe()
		r.check(errors.Join(err, shown.SetDeadline(time.Now().Add(30*time.Second))))
		host := must(r.launch(t.Context(), engine.Options{Stdin: stdin, Stdout: stdout}))
		must(io.WriteString(typed, messages[0]))
		answer := make([]byte, 2)
		if must(io.ReadFull(shown, answer)); string(answer) != "1\n" {
			t.Errorf("%s: got %q", format, answer)
		}
		r.check(shown.Close())
		must(io.WriteString(typed, messages[1]))
		if r.check(host.Wait()); !host.ReaderGone() {
			t.Errorf("%s: the host did not see that its reader had gone", format)
		}
		r.check(errors.Join(typed.Close(), stdout.Close()))
	}
}
