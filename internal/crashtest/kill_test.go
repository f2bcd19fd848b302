package crashtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// finish runs a workload to its end, and once more for the timers that were not yet due.
func (f folder) finish() result {
	for range 2 {
		p := f.start("run", "--quiet")
		if status := p.status(); status > 1 || p.stderr.String() != "" {
			f.Fatalf("status %d: %.3000s", status, p.stderr.String())
		}
		time.Sleep(longestTimerMs * time.Millisecond)
	}
	return f.resultOf(f.ok("state", "list", "--json"), f.ok("dead", "list", "--json"))
}

func (f folder) outputSize() int64 {
	info, err := os.Stat(f.path("out.jsonl"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func TestKillsChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	kills, midway, rounds := 0, 0, 0
	for ; needsMore(kills, midway); rounds++ {
		input := workload(random, 20_000)
		calm := newFolder(t).with(input)
		calm.setLanes(2)
		want := calm.finish()
		calm.mustBeFull(want)

		f := newFolder(t).with(input)
		for running := true; running && needsMore(kills, midway); {
			f.setLanes(1 + random.IntN(8))
			began, before := time.Now(), f.outputSize()
			// Most kills come while output is flowing, however slow the machine. The others hit the start,
			// which recovers from the kill before.
			delay, flowing := time.Duration(random.Int64N(int64(15*time.Millisecond))), random.IntN(4) > 0
			if !flowing {
				delay *= 4
			}
			p := f.start("run", "--quiet")
			for flowing && f.outputSize() == before && !p.hasEnded() && time.Since(began) < patience {
				time.Sleep(200 * time.Microsecond)
			}
			time.Sleep(delay)
			if running = p.signal(syscall.SIGKILL) < 0; running {
				if kills++; f.outputSize() > before && f.outputSize() < calm.outputSize() {
					midway++
				}
			}
			f.equal(p.stderr.String(), "")
		}
		f.mustMatch(f.finish(), want)
	}
	if t.Logf("%d kills in %d rounds, %d of them while output was flowing", kills, rounds, midway); midway == 0 {
		t.Error("no kill came in the middle of a run")
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// ledger is a small file for the tests that say what each message does.
const ledger = `
[host]
data_dir  = "data"
cache_dir = "${CACHE}"

[module.balance]
path = "${BALANCE}"

[module.trouble]
path = "${TROUBLE}"
# mended

[route.pay]
from     = { type = "file", path = "in.jsonl", follow = false }
key      = "body.account"
id       = "body.id"
lanes    = 2
incoming = [{ use = "dedup", ttl = "876000h" }]
handler  = "balance"
outgoing = ["trouble"]
retry    = { attempts = 1, delay = "1h" }
to       = { type = "file", path = "out.jsonl" }
destination.fired = { type = "file", path = "fired.jsonl" }
`

func newLedger(t *testing.T, edits ...string) folder {
	f := newFolder(t).with(map[string]string{"exchange.toml": ledger, "in.jsonl": ""})
	f.edit(edits...)
	return f
}

func (f folder) mend() { f.edit("# mended", "config = { mended = true }") }

// pay appends a payment, with any further members.
func (f folder) pay(id int, account string, amount int, members ...string) {
	f.feed(fmt.Sprintf(`{"id":%d,"account":"%s","amount":%d%s}`+"\n", id, account, amount, strings.Join(append([]string{""}, members...), ",")))
}

func (f folder) mustHaveBalance(account string, want int) {
	f.Helper()
	f.equal(f.ok("state", "get", "pay", "balance", account, "balance"), fmt.Sprintln(want))
}

func TestParkedMessageIsHandledAfterAKill(t *testing.T) {
	f := newLedger(t, "attempts = 1", "attempts = 2")
	for id := 1; id <= 10; id++ {
		if id == 5 {
			f.pay(id, "parked", 100, `"fail":1`)
		} else {
			f.pay(id, "other", 1)
		}
	}
	f.pay(11, "parked", 1000)
	p := f.start("run")
	f.awaitOutput(9)
	p.signal(syscall.SIGKILL)
	before := f.read("out.jsonl")

	f.mend()
	_, summary := f.host(0, "run")
	f.contains(summary, "read 2, delivered 2")
	f.equal(f.read("out.jsonl"), before+
		`{"id":5,"account":"parked","amount":100,"fail":1,"balance":100}`+"\n"+
		`{"id":11,"account":"parked","amount":1000,"balance":1100}`+"\n")
	f.mustHaveBalance("other", 9)
	f.mustHaveBalance("parked", 1100)
}

func TestStateAndMarksOutliveTheLaneCount(t *testing.T) {
	const accounts = 50
	f := newLedger(t)
	lanes := []string{"lanes    = 2", "lanes    = 7", "lanes    = 1", "lanes    = 20"}
	for run := 1; run < len(lanes); run++ {
		f.edit(lanes[run-1], lanes[run])
		for id := range run * accounts { // those of the earlier runs come again
			f.pay(id, fmt.Sprint("a", id%accounts), 1)
		}
		_, summary := f.host(0, "run")
		f.contains(summary, fmt.Sprintf("delivered %d, dropped 0, duplicate %d,", accounts, (run-1)*accounts))
		if got := strings.Count(f.ok("state", "list", "--json"), fmt.Sprintf(`"value":"%d"`, run)); got != accounts {
			t.Fatalf("%d accounts have a balance of %d, want all %d", got, run, accounts)
		}
	}
}
