package kafka_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector/connectortest"
	"github.com/pluglane/pluglane/internal/testenv"
)

func TestACacheCatchesUp(t *testing.T) {
	t.Parallel()
	l := newBroker(t).newLedger(1)
	file := l.file("", direct)
	first := l.start(file)
	l.round(300)
	l.settle()
	first.Stop()
	second := l.start(file)
	l.round(1)
	l.settle()
	second.Stop()
	first = first.again(file)
	l.round(300)
	l.settle()
	// The second host's barrier, one balance and the progress.
	first.AwaitLog("records=3 ")
}

func TestAllThatAShardKeepsMovesWithIt(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.create("in", 1)
	b.create("out", 1)
	stalled, out := b.newProxy(), b.follow("out")
	resume := stalled.Stall()
	file := b.fileTo(b.tableAt(stalled.Address, "out", ""), "", `key = "broker.key"
id = "body.id"
incoming = ["dedup", "flaky"]
handler = "balance"
retry = { delay = "1h" }
`)
	event := func(key, id, rest string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"id":%q,%s}`, id, rest)}
	}
	first := b.start(file)
	b.check(b.produce(event("parked", "1", `"tries":2,"amount":5`), event("a", "2", `"tries":1,"amount":1`), event("a", "3", `"tries":1,"amount":"bad"`)))
	first.AwaitLog("dead letter")
	// It returns once it is committed, and the letter with it.
	long := strings.Repeat("0123456789abcdef", 1<<16)
	first.command(long, "state", "set", "r", "balance", "a", "long", "-")
	first.Kill()

	resume()
	second := b.start(strings.Replace(file, `"1h"`, `"1ms"`, 1))
	b.expect(out, `"balance":1}`, `"balance":5}`)
	b.check(b.produce(event("a", "2", `"tries":1,"amount":1`), event("a", "4", `"tries":1,"amount":2`)))
	b.expect(out, `"balance":3}`)
	if got := second.command("", "state", "get", "r", "balance", "a", "long"); strings.TrimSpace(got) != long {
		t.Errorf("the long value has %d bytes; want %d", len(got), len(long))
	}
	if letters := second.command("", "dead", "list", "--json"); strings.Count(letters, `"stage":"balance"`) != 1 {
		t.Errorf("the dead letters are %s; want one", letters)
	}
	if counts := second.Stop(); counts["read"] != 3 || counts["duplicate"] != 1 {
		t.Errorf("the counts are %v; want 3 read, 1 of them a duplicate", counts)
	}
}

func TestATimerFiresOnTheNextOwner(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.create("in", 2)
	b.create("out", 1)
	module := filepath.Join(t.TempDir(), "sessions.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-o", module)
	build.Dir, build.Env = testenv.Path("plugins", "examples", "sessions"), append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	file := b.file("", fmt.Sprintf("key = \"broker.key\"\nhandler = \"idle\"\n[module.idle]\npath = '%s'\nconfig = { gap = \"2s\" }\n", module))
	b.check(b.produce(text("{}", "{}")...))
	first := b.start(file)
	b.awaitLag(0)
	first.Stop()
	b.start(file)
	b.expect(b.follow("out"), `"clicks":2`)
}

func TestRepartitioningGathersAKey(t *testing.T) {
	t.Parallel()
	l := newBroker(t).newLedger(2)
	l.start(l.file("", rekeys))
	scatter := func(partitions int) {
		client := l.dial(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(l.prefix+"in"))
		for i := range 2 * partitions {
			record := l.event("scattered")
			record.Key, record.Partition = nil, int32(i%partitions)
			l.check(client.ProduceSync(t.Context(), record).FirstErr())
			l.settle()
		}
	}
	scatter(2)
	l.check(connectortest.Must(l.admin.UpdatePartitions(t.Context(), 3, l.prefix+"in")).Error())
	l.awaitPartitions(3)
	scatter(3)
}

func (b *broker) awaitPartitions(count int) {
	connectortest.Eventually(b, func() error {
		ends, err := kadm.NewClient(b.dial()).ListEndOffsets(b.Context(), b.prefix+"in")
		if err == nil && (len(ends[b.prefix+"in"]) != count || ends.Error() != nil) {
			err = fmt.Errorf("the partitions end at %v", ends)
		}
		return err
	})
}

func TestAnUnorderedDedupSeesAllPartitions(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.create("in", 3)
	b.create("out", 1)
	var records []*kgo.Record
	for i := range 60 {
		records = append(records, &kgo.Record{Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, `{"id":%d}`, i%10)})
	}
	b.check(b.produce(records...))
	h := b.start(b.file("", "unordered = true\nid = \"body.id\"\nincoming = [\"dedup\"]\n"))
	b.awaitLag(0)
	connectortest.Eventually(t, func() error {
		if lag, err := b.lag(b.own("-repartition")); err != nil || lag > 0 {
			return fmt.Errorf("the lag is %d (%w)", lag, err)
		}
		return nil
	})
	b.collect(b.follow("out"), 10)
	if counts := h.Stop(); counts["delivered"] != 10 {
		t.Errorf("the counts are %v; want 10 delivered", counts)
	}
}

func TestARecordInTheWrongPartitionFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ source, route, reason string }{
		"by its hash": {`, partitioner = "murmur2"`, rekeys, "murmur2 puts its key in"},
		"with no key": {"", direct + "default_key = \"a\"\n", "set repartition = true"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			b.create("in", 2)
			b.create("out", 1)
			client := b.dial(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(b.prefix+"in"))
			// The hash of this key is odd.
			b.check(client.ProduceSync(t.Context(), &kgo.Record{Value: []byte(`{"account":"abc","amount":1}`)}).FirstErr())
			b.start(b.file(c.source, c.route+"dead_letter = "+b.table("out", "")))
			b.expect(b.follow("out"), c.reason)
		})
	}
}

func TestATopicThatIsMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	l := newBroker(t).newLedger(1)
	h := l.start(strings.Replace(l.file("", direct), "create = true", "create = true, partitions = 1", 1))
	l.round(20)
	l.settle()
	l.delete("in")
	h.AwaitLog("trying again")
	l.awaitPartitions(1)
	l.round(5)
	l.settle()
}

func TestStateIsNeverLookedForInTheWrongPlace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change        func(l *ledger)
		route, reason string
	}{
		"another key": {func(*ledger) {}, rekeys, "after repartitioning"},
		"more partitions": {func(l *ledger) {
			l.check(connectortest.Must(l.admin.UpdatePartitions(l.Context(), 3, l.prefix+"in")).Error())
			l.awaitPartitions(3)
		}, direct, "the 3 partitions"},
		"a deleted changelog": {func(l *ledger) {
			l.delete(l.own("-changelog"))
			l.create(l.own("-changelog"), 2, "cleanup.policy", "compact")
		}, direct, "was deleted"},
		"a changelog that expires": {func(l *ledger) {
			l.delete(l.own("-changelog"))
			l.create(l.own("-changelog"), 2, "cleanup.policy", "delete")
		}, direct, "set it to compact"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newBroker(t).newLedger(2)
			h := l.start(l.file("", direct))
			l.round(20)
			l.settle()
			h.Stop()
			c.change(l)
			connectortest.Refuses(t, l.file("", c.route), 1, c.reason)
		})
	}
}

func TestAReloadKeepsTheState(t *testing.T) {
	t.Parallel()
	l := newBroker(t).newLedger(2)
	h := l.start(l.file("", direct))
	reloads := 0
	for _, c := range []struct {
		old, replacement string
		refused          bool
	}{
		{`handler =`, "lanes = 3\nincoming = [\"dedup\"]\nhandler =", false},
		{`"3s"`, `"4s"`, false},
		{`"broker.key"`, `"body.account"`, true},
	} {
		l.round(200)
		if h.AwaitLog("restored"); c.refused {
			h.reload(c.old, c.replacement)
			h.AwaitLog("would move to other partitions")
			continue
		}
		h.reload(c.old, c.replacement)
		reloads++
		connectortest.Eventually(t, func() error {
			if strings.Count(h.Log(), "reloaded") < reloads {
				return fmt.Errorf("no reload %d", reloads)
			}
			return nil
		})
	}
	l.round(200)
	l.settle()
}

// Without its handler the route needs no repartitioning, but that topic may still hold its messages.
func TestAGroupThatKeptStateGoesOnAsItBegan(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.create("in", 1)
	b.create("out", 1)
	b.check(b.produce(text(`{"account":"a","tries":2}`)...))
	h := b.start(b.file("", "key = \"body.account\"\nhandler = \"flaky\"\nretry = { delay = \"1h\" }\n"))
	b.awaitLag(0)
	h.Stop()
	b.start(b.file("", "key = \"body.account\"\n"))
	b.expect(b.follow("out"), "tries")
}
