package file

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/csv"
	"github.com/pluglane/pluglane/plugs"
)

type record struct {
	body     string
	line     int
	from, to uint64
	failed   bool
}

// A collector is an intake that keeps what it is given.
type collector struct {
	connector.Intake
	records           []record
	unparsed, largest int // records of all batches; inputs of one
}

func (*collector) NewBatch() *connector.Batch { return new(connector.Batch) }

func (c *collector) Submit(_ context.Context, batch *connector.Batch) error {
	c.unparsed += batch.Unparsed.Records
	batch.Parse()
	c.largest = max(c.largest, len(batch.Inputs))
	for _, input := range batch.Inputs {
		c.records = append(c.records, record{string(input.Message.Body()), input.Line, input.From, input.To, input.Fault != nil})
	}
	return nil
}

func newCollector(format string, limit plugs.Size) (*collector, *recordReader) {
	c := new(collector)
	return c, newRecordReader(c, connector.Env{Limits: &plugs.Limits{MessageSize: limit}}, "in", format, csv.Options{})
}

func split(format string, limit plugs.Size, text io.Reader) ([]record, error) {
	c, r := newCollector(format, limit)
	err := r.read(context.Background(), text, true)
	return c.records, err
}

func TestSplitting(t *testing.T) {
	long := `"` + strings.Repeat("x", 2*readSize) + `"`
	nuls := strings.Repeat("\x00", 9*readSize)                 // more than a message may be
	atBufferEnd := `"` + strings.Repeat("x", readSize-3) + `"` // so that \r and \n come in different reads
	for name, c := range map[string]struct {
		format, text string
		want         []string // line:body, with ! for a failure
		err          string
	}{
		"CRLF":                      {"jsonl", "1\r\n2\r\n", []string{"1:1", "2:2"}, ""},
		"CRLF across reads":         {"jsonl", atBufferEnd + "\r\n2", []string{"1:" + atBufferEnd, "2:2"}, ""},
		"joined with BOMs":          {"jsonl", "\ufeff1\n\ufeff2\n", []string{"1:1", "2:2"}, ""},
		"blank lines":               {"jsonl", "\n1\n \t\r\n\n2", []string{"2:1", "5:2"}, ""},
		"a bad line":                {"jsonl", "1\n{\"a\":\n3\n", []string{"1:1", `2:!{"a":`, "3:3"}, ""},
		"a bad first line":          {"jsonl", "{\"a\":\n{\"b\":2}\n", []string{`1:!{"a":`, `2:{"b":2}`}, ""},
		"a long line":               {"jsonl", long + "\n2\n", []string{"1:" + long, "2:2"}, ""},
		"CR alone":                  {"jsonl", "1\r2\r", nil, "carriage return"},
		"CR alone in a document":    {"json", "[{\r}\r]", []string{"1:{\n}"}, ""},
		"only a BOM":                {"jsonl", "\ufeff", nil, ""},
		"pretty-printed":            {"jsonl", "{\n  \"a\": 1\n}\n", nil, `set format = "json"`},
		"a pretty array":            {"jsonl", "[\r\n{\"a\": 1},\r\n{\"a\": 2}\r\n]\r\n", nil, `set format = "json"`},
		"UTF-16":                    {"jsonl", "\xff\xfe1\x00\n\x00", nil, "UTF-16"},
		"UTF-16 with no BOM":        {"json", "\x00[\x001\x00]", nil, "UTF-16"},
		"gzip by another name":      {"lines", "\x1f\x8b\x08\x00", nil, "gzip"},
		"any bytes":                 {"lines", "\ufeffa\r\n\n\xff\x00\rb", []string{"1:a", "2:", "3:\xff\x00\rb"}, ""},
		"an array":                  {"json", "\ufeff[\r\n 1, {\"a\":\r\n[\"]\\\"\"]},\r\n\"x\"]\r\n", []string{"2:1", "2:{\"a\":\r\n[\"]\\\"\"]}", `4:"x"`}, ""},
		"documents":                 {"json", "{}{\"a\":1}\n\ntrue 5", []string{"1:{}", `1:{"a":1}`, "3:true", "3:5"}, ""},
		"a bad element":             {"json", "[1,\n{a},\n3]", []string{"1:1", "2:!{a}", "3:3"}, ""},
		"a long element":            {"json", "[" + long + ",2]", []string{"1:" + long, "1:2"}, ""},
		"a half-written line":       {"json", "{}\n{\"a\":1\n{\"b\":2}\n{}", []string{"1:{}", `2:!{"a":1`, `3:{"b":2}`, "4:{}"}, ""},
		"half a line, and one more": {"json", "{\"a\":\r\n{\"b\":2}\r\n", []string{`1:!{"a":`, `2:{"b":2}`}, ""},
		"two half lines":            {"json", "{\"a\":\n{\"b\":[\n{}\n{}", []string{`1:!{"a":`, `2:!{"b":[`, "3:{}", "4:{}"}, ""},
		"half an element":           {"json", "[\n {\"a\":\n {},\n {\"b\n]", []string{`2:!{"a":`, "3:{}", `4:!{"b`}, ""},
		"half a pretty document":    {"json", "{\n \"a\": [\n  {}\n{\n \"b\": 2\n}", []string{"1:!{\n \"a\": [\n  {}", "4:{\n \"b\": 2\n}"}, ""},
		"members not indented":      {"json", "{\"a\":[\n{},\n{}\n],\"b\":\n{}}", []string{"1:{\"a\":[\n{},\n{}\n],\"b\":\n{}}"}, ""},
		"those, cut short":          {"json", "{\"a\":[\n{},\n{}", []string{"1:!{\"a\":[\n{},\n{}"}, ""},
		"the second half of a line": {"json", "\"a\":1,\"b\":{}}\nat 12 o'clock\n{}", []string{`1:!"a":1,"b":{}}`, "2:!at 12 o'clock", "3:{}"}, ""},
		"NULs before a line":        {"jsonl", "\x00\x00\x00{}\n" + nuls + "2\n", []string{"1:{}", "2:2"}, ""},
		"NULs before a document":    {"json", nuls + "{}\n", []string{"1:{}"}, ""},
		"NULs before text":          {"lines", nuls + "a\n\x00b", []string{"1:a", "2:\x00b"}, ""},
		"a NUL in text":             {"lines", "\x00a\n", []string{"1:\x00a"}, ""},
		"UTF-32 with no BOM":        {"jsonl", "\x00\x00\x001\x00\x00\x00\n", nil, "UTF-32"},
		"an array cut short":        {"json", "[1,2,", []string{"1:1", "1:2"}, "cut short"},
	} {
		records, err := split(c.format, plugs.MiB, strings.NewReader(c.text))
		var got []string
		for _, r := range records {
			got = append(got, fmt.Sprintf("%d:%s%s", r.line, map[bool]string{true: "!"}[r.failed], r.body))
		}
		if !slices.Equal(got, c.want) || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: got %.60q and %v, want %.60q and %q", name, got, err, c.want, c.err)
		}
	}
}

// What has been taken from a pipe cannot be read again.
func TestStopKeepsWhatWasTakenFromAPipe(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	c := new(collector)
	env := connector.Env{Limits: &plugs.Limits{MessageSize: plugs.MiB}}
	err := newRecordReader(stopper{c, stop}, env, "stdin", formatJSONL, csv.Options{}).readPipe(ctx, strings.NewReader(numbers(0, 3*batchInputs)), false)
	if err != nil || len(c.records) != 3*batchInputs {
		t.Fatalf("got %d records, %v", len(c.records), err)
	}
}

func TestHalfWrittenLineCostsOnlyItself(t *testing.T) {
	const line = `{"a":"x\"y","b":[1,{"c":null}],"d":{"e":[{}]}}`
	for n := 1; n < len(line); n++ {
		records, err := split(formatJSON, plugs.MiB, strings.NewReader(numbers(0, 2)+line[:n]+"\n"+numbers(2, 9)))
		var good strings.Builder
		for _, r := range records {
			if !r.failed {
				good.WriteString(r.body + "\n")
			}
		}
		if err != nil || len(records) != 10 || good.String() != numbers(0, 9) || records[2].body != line[:n] || records[9].line != 10 {
			t.Errorf("with %s: got %v, %v", line[:n], records, err)
		}
	}
}

func TestStopAccountsForAHalfReadRecordAndTakesNoMore(t *testing.T) {
	for format, half := range map[string]string{formatJSONL: "23", formatLines: "two", formatJSON: `{"a":`} {
		pipe, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		must(writer.WriteString("1\n" + half))
		ctx, stop := context.WithCancel(t.Context())
		c := new(collector)
		env := connector.Env{Limits: &plugs.Limits{MessageSize: plugs.MiB}}
		err = newRecordReader(stopper{c, func() { time.AfterFunc(10*time.Millisecond, stop) }}, env, "stdin", format, csv.Options{}).readPipe(ctx, pipe, false)
		if err != nil || len(c.records) != 2 || c.records[1].body != half || !c.records[1].failed {
			t.Errorf("%s: got %v, %v", format, c.records, err)
		}
		must(writer.WriteString("rest"))
		writer.Close()
		if rest := must(io.ReadAll(pipe)); string(rest) != "rest" && runtime.GOOS != "windows" {
			t.Errorf("%s: the pipe's next reader got %q", format, rest)
		}
		pipe.Close()
	}
}

// A stopper stops the host at its first batch.
type stopper struct {
	*collector
	stop func()
}

func (s stopper) Submit(ctx context.Context, batch *connector.Batch) error {
	s.stop()
	return s.collector.Submit(ctx, batch)
}

type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = byte(e)
	}
	return len(buffer), nil
}

func TestOversizedRecordTakesLittleMemory(t *testing.T) {
	const size, limit = 16 << 20, 64 * plugs.KiB
	for _, c := range []struct {
		format, start string
		filler        endless
	}{{formatJSONL, `"`, 'x'}, {formatJSONL, "", ' '}, {formatLines, "", 'x'}, {formatJSON, `"`, 'x'}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		records, err := split(c.format, limit, io.MultiReader(strings.NewReader("1\n"+c.start), io.LimitReader(c.filler, size), strings.NewReader("\"\n2\n")))
		runtime.ReadMemStats(&after)
		if err != nil || len(records) != 3 || !records[1].failed || len(records[1].body) != excerptSize || records[2].body != "2" || records[2].line != 3 {
			t.Errorf("%s: got %.20v, %v", c.format, records, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/4 {
			t.Errorf("%s: allocated %d bytes", c.format, allocated)
		}
	}
}

// FuzzSplitting holds the splitters to simple ones, and to themselves when the text comes in pieces or grows.
func FuzzSplitting(f *testing.F) {
	for _, seed := range []string{"1\r\n\n{\"a\":[2]}\nx", "\ufeff[1, \"a\\\"]\", {\"b\":{}},\n[]]", "{}{}\n\"x\n12 3", "[[1],2e3]", "{\"a\":\n{}\n{\"b\n{}", strings.Repeat("9", 70) + "\r\n1"} {
		f.Add([]byte(seed), uint(3))
	}
	f.Fuzz(func(t *testing.T, text []byte, cut uint) {
		const limit = 64
		for _, format := range []string{formatJSONL, formatLines, formatJSON} {
			whole, err := split(format, limit, bytes.NewReader(text))
			if err != nil {
				continue
			}
			var end uint64
			for _, r := range whole {
				if r.from != end || r.to <= r.from || r.to > uint64(len(text))+1 {
					t.Fatalf("%s: the positions do not follow each other: %v", format, whole)
				}
				end = r.to
			}
			if want, known := simplySplit(format, text); known && !slices.EqualFunc(whole, want, func(r record, body string) bool {
				return r.body == body || format == formatJSONL && r.body == strings.Trim(body, " \t\r") ||
					format == formatJSON && r.body == strings.ReplaceAll(body, "\r", "\n") || len(body) > limit && r.failed
			}) {
				t.Fatalf("%s: got %v, want %q", format, whole, want)
			}
			// What is refused at the start depends on how much of the start has come.
			if bytewise, err := split(format, limit, iotest.OneByteReader(bytes.NewReader(text))); err == nil && !slices.Equal(bytewise, whole) {
				t.Fatalf("%s: a byte at a time gives %v, and all at once %v", format, bytewise, whole)
			}
			c, r := newCollector(format, limit)
			if r.read(t.Context(), bytes.NewReader(text[:cut%uint(len(text)+1)]), false) == nil &&
				r.read(t.Context(), bytes.NewReader(text[r.Offset:]), true) == nil && !slices.Equal(c.records, whole) {
				t.Fatalf("%s: in two readings it gives %v, and in one %v", format, c.records, whole)
			}
		}
	})
}

func simplySplit(format string, text []byte) (bodies []string, known bool) {
	if format == formatJSON {
		var elements []json.RawMessage
		known = json.Unmarshal(text, &elements) == nil && elements != nil
		for _, element := range elements {
			bodies = append(bodies, string(element))
		}
		return bodies, known
	}
	for line := range strings.Lines(string(text)) {
		if body, ended := strings.CutSuffix(line, "\n"); ended {
			line = strings.TrimSuffix(body, "\r")
		}
		if format == formatJSONL {
			line = strings.TrimLeft(line, "\x00")
		}
		if format == formatLines || strings.Trim(line, " \t\r") != "" {
			bodies = append(bodies, line)
		}
	}
	return bodies, !bytes.Contains(text, byteOrderMark)
}

func BenchmarkLines(b *testing.B) {
	line := `{"id":"0123456789","account":"a-17","amount":1250,"note":"` + strings.Repeat("x", 180) + "\"}\n"
	text := strings.Repeat(line, 10_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		r := newRecordReader(new(recycler), connector.Env{Limits: &plugs.Limits{MessageSize: plugs.MiB}}, "in", formatJSONL, csv.Options{})
		if err := r.read(b.Context(), strings.NewReader(text), true); err != nil {
			b.Fatal(err)
		}
	}
}

// A recycler is an intake that has one batch.
type recycler struct {
	connector.Intake
	batch connector.Batch
}

func (r *recycler) NewBatch() *connector.Batch { return &r.batch }

func (r *recycler) Submit(context.Context, *connector.Batch) error {
	r.batch.Inputs = r.batch.Inputs[:0]
	r.batch.Arena.Reset()
	return nil
}
