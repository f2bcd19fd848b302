package crashtest

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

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

// serve starts a host that follows its input, and returns once commands reach it.
func (f folder) serve() *process {
	f.edit("follow = false", "follow = true")
	p := f.start("run")
	f.await("the socket", func() bool { return len(f.sockets()) > 0 || p.hasEnded() })
	return p
}

func (f folder) sockets() []string {
	return must(filepath.Glob(f.path("*/store/host.sock")))
}

func (f folder) stop(p *process) {
	if f.Helper(); p.signal(syscall.SIGTERM) != 0 {
		f.Fatal(p.stderr.String())
	}
	f.edit("follow = true", "follow = false")
}
