package crashtest

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pluglane/pluglane/internal/testenv"
)

// A new folder that gets the backup, and the output as it was by then, goes on to the same end.
func TestExportOfABusyHostRestoresEverything(t *testing.T) {
	input := workload(rand.New(rand.NewPCG(*seed, 1)), 10_000)
	calm := newFolder(t).with(input)
	calm.setLanes(2)
	want := calm.finish()

	busy := newFolder(t).with(input)
	busy.setLanes(3)
	// The first key to fail stalls, with its later messages, so the host is in the middle for good.
	busy.edit(`delay = "1ms"`, `delay = "1h"`)
	p := busy.start("run")
	busy.awaitOutput(1)
	busy.ok("state", "export", "backup")
	_, stderr := busy.host(2, "state", "import", "backup")
	busy.contains(stderr, "the host is running", "--values")
	p.signal(syscall.SIGKILL)

	restored := newFolder(t).with(input).with(map[string]string{"backup": busy.read("backup")})
	restored.setLanes(5)
	restored.ok("state", "import", "backup")
	_, again, _ := strings.Cut(restored.ok("state", "export"), "\n")
	_, first, _ := strings.Cut(busy.read("backup"), "\n")
	restored.equal(again, first)

	got := restored.finish()
	for _, r := range []result{want, got} {
		for name := range r {
			// What the busy host had delivered is in its own files.
			if !strings.HasPrefix(name, "state") && !strings.HasPrefix(name, "letter payments") {
				delete(r, name)
			}
		}
	}
	restored.mustMatch(got, want)
}

func TestBadBackupImportsNothing(t *testing.T) {
	f := newLedger(t)
	f.pay(1, "ann", 5)
	f.ok("run")
	backup := f.ok("state", "export")
	lines := strings.SplitAfter(backup, "\n")
	f.pay(2, "ann", 5)
	f.ok("run")
	for text, want := range map[string]string{
		strings.Join(lines[:len(lines)-2], ""):               "cut short",
		backup[:len(backup)-5]:                               "cut short",
		strings.Join(lines[1:], ""):                          "first line",
		lines[0] + strings.Join(lines[2:], ""):               "was written with",
		backup + backup:                                      "after its end",
		strings.Replace(backup, `export":1`, `export":9`, 1): "format 9",
		"":         "is empty",
		"a,b\n":    "bad:1:",
		`{"id":1}`: "bad:1:",
	} {
		f.write("bad", text)
		_, stderr := f.host(2, "state", "import", "bad", "--replace")
		f.contains(stderr, want)
	}
	f.write("backup", backup)
	_, stderr := f.host(2, "state", "import", "backup")
	f.contains(stderr, "already holds route pay", "--replace")
	f.mustHaveBalance("ann", 10)

	f.ok("state", "import", "backup", "--replace")
	f.mustHaveBalance("ann", 5)
	f.ok("run") // the input is read on from the backup
	f.mustHaveBalance("ann", 10)
	f.ok("state", "import", "backup", "--values")
	f.ok("run")
	f.mustHaveBalance("ann", 5)
}

// offered runs the command that follows a phrase in an error.
func (f folder) offered(stderr, phrase string) {
	f.Helper()
	f.contains(stderr, phrase+": host ")
	_, rest, _ := strings.Cut(stderr, phrase+": host ")
	command, _, _ := strings.Cut(rest, "\n")
	f.ok(strings.Fields(command)...)
}

func TestRenameIsRefusedAndOffered(t *testing.T) {
	f := newLedger(t)
	f.pay(1, "ann", 5, `"timer":"timer.t"`, `"delay":300`)
	f.pay(2, "ann", 50, `"fail":1`)
	f.host(1, "run")

	f.edit("route.pay", "route.payments", "module.balance", "module.total", `"balance"`, `"total"`)
	_, stderr := f.host(2, "run")
	f.offered(stderr, "renamed to payments")
	_, stderr = f.host(2, "run")
	f.offered(stderr, "renamed to total")
	f.mend()
	f.edit("trouble", "mishap")
	_, stderr = f.host(2, "run")
	f.offered(stderr, "renamed to mishap")

	f.pay(1, "ann", 5)
	f.ok("dead", "replay", "--all", "--route", "payments")
	time.Sleep(300 * time.Millisecond)
	_, summary := f.host(0, "run")
	f.contains(summary, "duplicate 1")
	f.equal(f.ok("state", "get", "payments", "total", "ann", "balance"), "55\n")
	f.equal(f.read("fired.jsonl"), `{"timer":"t"}`+"\n")
}

func TestRemovalOnlyWarns(t *testing.T) {
	f := newLedger(t)
	f.pay(1, "ann", 5)
	f.ok("run")
	f.edit(`handler  = "balance"`, "")
	_, stderr := f.host(0, "run")
	f.contains(stderr, "no longer has a module", "host state delete pay balance --all")

	// The other half of a rename may come a run later.
	f.edit("module.balance", "module.other", `["trouble"]`, `["other"]`)
	_, stderr = f.host(2, "run")
	f.offered(stderr, "is not wanted")
	if _, stderr = f.host(0, "run"); strings.Contains(stderr, "state delete pay balance") {
		t.Errorf("it still warns: %s", stderr)
	}
	f.equal(f.ok("state", "list"), "")
}

func TestReloadRefusesARename(t *testing.T) {
	f := newLedger(t)
	f.pay(1, "ann", 5)
	p := f.serve()
	f.awaitOutput(1)
	f.edit("route.pay", "route.payments")
	f.check(p.Process.Signal(syscall.SIGHUP))
	f.await("the refusal", func() bool { return strings.Contains(p.stderr.String(), "host state rename route pay payments") })
	for _, call := range []string{"rename route pay payments", "delete pay --all"} {
		_, stderr := f.host(2, strings.Fields("state "+call)...)
		f.contains(stderr, "stop")
	}
	f.pay(2, "ann", 5)
	f.awaitOutput(2)
	f.mustHaveBalance("ann", 10)
	f.stop(p)
}

// strand leaves the output of the first payment waiting for the sink `to`, whose reader has gone.
func (f folder) strand() {
	f.edit(`{ type = "file", path = "out.jsonl" }`, `{ type = "stdout" }`)
	reader, writer, err := os.Pipe()
	f.check(err)
	defer writer.Close()
	f.check(reader.Close())
	run := exec.Command(testenv.Host(f), "run")
	run.Dir, run.Stdout = f.dir, writer
	f.check(run.Run())
	f.edit(`{ type = "stdout" }`, `{ type = "file", path = "out.jsonl" }`)
}

func TestSinkWithWaitingOutputCannotBeRemoved(t *testing.T) {
	for phrase, want := range map[string]int{"to destination.fired instead": 1, "is not wanted": 0} {
		f := newLedger(t)
		f.pay(1, "ann", 5)
		f.strand()
		f.edit("to       =", "# to =")
		_, stderr := f.host(2, "run")
		f.offered(stderr, phrase)
		if f.ok("run"); strings.Count(f.read("fired.jsonl"), `"balance":5`) != want {
			t.Errorf("%s: delivered %q", phrase, f.read("fired.jsonl"))
		}
	}
}

func TestTwoFilesInOneFolder(t *testing.T) {
	f := newLedger(t, `data_dir  = "data"`, "", "follow = false", "follow = true")
	f.write("other.toml", f.read("exchange.toml"))
	p := f.serve()
	_, stderr := f.host(1, "run", "other.toml")
	f.contains(stderr, "another host is using it", "data_dir")
	_, stderr = f.host(2, "state", "list", "-f", "other.toml")
	f.contains(stderr, "belongs to exchange.toml")
	f.stop(p)
	for _, call := range []string{"run other.toml", "dead list -f other.toml"} {
		_, stderr = f.host(2, strings.Fields(call)...)
		f.contains(stderr, "belongs to exchange.toml", `data_dir = "other.data"`)
	}
	f.check(os.Remove(f.path("exchange.toml")))
	f.ok("state", "list", "-f", "other.toml")
}
