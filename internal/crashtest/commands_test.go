package crashtest

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

// eitherWay runs a test on a stopped host and on a running one. catchUp returns once the output has that many lines.
func eitherWay(t *testing.T, test func(f folder, catchUp func(lines int))) {
	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		f := newLedger(t)
		test(f, func(int) { f.start("run").status() })
	})
	t.Run("running", func(t *testing.T) {
		t.Parallel()
		// The path of the socket is longer than a socket's can be.
		f := newLedger(t, `"data"`, `"`+strings.Repeat("long", 30)+`"`)
		p := f.serve()
		test(f, func(lines int) { f.awaitOutput(lines) })
		if f.stop(p); len(f.sockets()) > 0 {
			t.Error("the socket is left behind")
		}
	})
}

func TestStateCommands(t *testing.T) {
	eitherWay(t, func(f folder, catchUp func(int)) {
		f.pay(1, "ann", 5)
		f.pay(2, "bo", 7)
		catchUp(2)
		f.equal(f.ok("state", "list"), ""+
			"ROUTE  MODULE   KEY  NAME     VALUE\n"+
			"pay    balance  bo   balance  7\n"+
			"pay    balance  ann  balance  5\n")
		f.contains(f.ok("state", "list", "pay", "balance", "ann", "--json"), `{"route":"pay","module":"balance","key":"ann","name":"balance","value":"5","written":"`)
		f.equal(f.ok("state", "get", "pay", "balance", "ann", "balance", "--raw"), "5")

		f.equal(f.ok("state", "set", "pay", "balance", "ann", "balance", "--", "-100"), "set 1 value\n")
		f.equal(f.ok("state", "delete", "pay", "balance", "bo", "--json"), `{"deleted":1}`+"\n")
		f.write("seed.jsonl", "\ufeff"+`{"route":"pay","module":"balance","key":"cy","name":"balance","value":"30"}`+"\r\n")
		f.ok("state", "import", "seed.jsonl")
		for id, account := range []string{"ann", "bo", "cy"} {
			f.pay(3+id, account, 1)
		}
		catchUp(5)
		f.mustHaveBalance("ann", -99)
		f.mustHaveBalance("bo", 1)
		f.mustHaveBalance("cy", 31)

		for call, want := range map[string]string{
			"1 state get pay balance nobody balance": `the key "nobody" has no value`,
			"1 state get pay balance ann bal":        `has no value "bal"`,
			"2 state get pay balanc ann balance":     `did you mean "balance"?`,
			"2 state list pey":                       `did you mean "pay"?`,
			"2 state set pay dedup ann balance 1":    `no module "dedup"`,
			"2 state set pay balance  balance 1":     "empty key",
			"2 state delete pay balance":             "usage:",
			"2 state delete  --all":                  "is empty",
			"2 state lst":                            "unknown command",
			"2 dead drop":                            "--all",
			"1 dead show 123":                        "no dead letter 123",
		} {
			_, stderr := f.host(int(call[0]-'0'), strings.Split(call[2:], " ")...)
			f.contains(stderr, want)
		}
	})
}

type letter struct {
	ID, Stage string
	Replaying bool
}

func (f folder) letters(flags ...string) (letters []letter) {
	for line := range strings.Lines(f.ok(append([]string{"dead", "list", "--json"}, flags...)...)) {
		letters = append(letters, letter{})
		f.check(json.Unmarshal([]byte(line), &letters[len(letters)-1]))
	}
	return letters
}

func TestDeadCommands(t *testing.T) {
	eitherWay(t, func(f folder, catchUp func(int)) {
		// Until its state is a number, each payment of these accounts fails.
		for _, account := range []string{"ann", "bo"} {
			f.ok("state", "set", "pay", "balance", account, "balance", "broken")
		}
		f.feed("not JSON\n")
		f.pay(1, "ann", 1)
		f.pay(2, "ann", 10)
		f.pay(3, "bo", 100)
		catchUp(0)
		f.await("the letters", func() bool { return len(f.letters()) == 4 })
		unreadable, bo := f.letters("--stage", "source")[0].ID, f.letters("--key", "bo")[0].ID
		f.contains(f.ok("dead", "list"), bo, "pay    bo   balance")
		f.contains(f.ok("dead", "show", bo), "in.jsonl:4\n", `  {"id":3,"account":"bo","amount":100}`)
		f.equal(f.ok("dead", "show", unreadable, "--raw"), "not JSON")

		_, stderr := f.host(1, "dead", "replay", unreadable)
		f.contains(stderr, "can only fail again")
		f.host(1, "dead", "drop", bo, "mistyped")
		f.equal(f.ok("dead", "drop", bo), "dropped 1 dead letter\n")
		f.ok("state", "set", "pay", "balance", "ann", "balance", "0")
		stdout, stderr := f.host(0, "dead", "replay", "--all")
		if f.contains(stderr, "left 1 dead letter"); len(f.sockets()) == 0 {
			f.contains(stdout, "2 dead letters", "next run")
			f.contains(f.ok("dead", "list"), "to be replayed")
		}
		f.ok("dead", "replay", "--all") // runs nothing twice
		catchUp(2)
		f.equal(f.read("out.jsonl"), `{"id":1,"account":"ann","amount":1,"balance":1}`+"\n"+`{"id":2,"account":"ann","amount":10,"balance":11}`+"\n")
		f.equal(fmt.Sprint(f.letters()), fmt.Sprint([]letter{{unreadable, "source", false}}))
	})
}

func TestMessagesCannotSteerATerminal(t *testing.T) {
	f := newLedger(t)
	f.pay(1, `\u001b[2J\u009b\n\t\u202e`, 1)
	f.pay(2, "\u009b\u202e\x7f", 1, `"fail":1`)
	f.feed("\x1b]0;title\x07\xff\r\x00\n")
	f.host(1, "run")
	f.ok("state", "set", "pay", "balance", "\xff", "\x1b", "\x9b")
	shown := f.ok("state", "list") + f.ok("state", "list", "--json") + f.ok("state", "export") + f.ok("dead", "list") +
		f.ok("state", "get", "pay", "balance", "\xff", "\x1b")
	letters := f.letters()
	shown += f.ok("dead", "show", letters[0].ID, letters[1].ID) + f.ok("dead", "list", "--json")
	f.contains(shown, `"\x1b[2J\u009b\n\t\u202e"`, `"key_base64":"/w=="`, `\x1b]0;title`)
	if at := strings.IndexFunc(shown, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }); at >= 0 {
		t.Fatalf("shown as it is: %.20q", shown[at:])
	}
}

func TestExpiredStateIsNotShown(t *testing.T) {
	f := newLedger(t)
	f.ok("state", "set", "pay", "balance", "ann", "balance", "1")
	f.mustHaveBalance("ann", 1)
	f.edit("[module.balance]", "[module.balance]\nstate_ttl = '1ms'")
	f.equal(f.ok("state", "list"), "")
}

func TestCommandsMakeNoDataFolderToLookAtIt(t *testing.T) {
	f := newLedger(t)
	f.equal(f.ok("state", "list")+f.ok("dead", "list"), "")
	f.host(2, "state", "export")
	if _, err := os.Stat(f.path("data")); err == nil {
		t.Error("the folder was made")
	}
	f.edit(`data_dir  = "data"`, "")
	_, stderr := f.host(2, "dead", "list")
	f.contains(stderr, "filter run")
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
