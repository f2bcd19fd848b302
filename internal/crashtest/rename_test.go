package crashtest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pluglane/pluglane/internal/testenv"
)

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
