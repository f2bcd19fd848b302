package file

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

func outputs(bodies ...string) []connector.Output {
	made := make([]connector.Output, len(bodies))
	for i, body := range bodies {
		made[i].Message.SetBody([]byte(body))
	}
	return made
}

func (r *rig) openSink() *fileSink {
	sink := must((&fileSinkSettings{r.path("out")}).Open(connector.Env{Dir: r.dir, Durable: true}))
	r.Cleanup(func() { sink.Close() })
	return sink.(*fileSink)
}

func TestBodyIsOneLineOrIsRefused(t *testing.T) {
	for body, want := range map[string]string{"a": "a", "a\n": "a", "a\r\n": "a", "{\n \"a\": \"b c\"\n}\n": `{"a":"b c"}`, "a\nb": "", "a\n\n": "", "1\n2": ""} {
		var message plugs.Message
		message.SetBody([]byte(body))
		if err := new(lineSink).Admit(&message); (err != nil) != (want == "") || err == nil && string(message.Body()) != want {
			t.Errorf("%q became %q, %v", body, message.Body(), err)
		}
	}
}

func TestAppendingResumes(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want string }{
		"nothing was written":     {"x\n", "", "x\none\ntwo\n"},
		"all was written":         {"", "one\ntwo\n", "one\ntwo\n"},
		"a line was torn":         {"", "one\ntw", "one\ntwo\n"},
		"only its end is missing": {"", "one", "one\ntwo\n"},
		"the same lines earlier":  {"one\ntwo\n", "", "one\ntwo\none\ntwo\n"},
		"foreign lines between":   {"", "x\none\ny\n", "x\none\ny\ntwo\n"},
		"a foreign open line":     {"", "one\nxyz", "one\nxyz\ntwo\n"},
		"one before the mark":     {"x", "one\n", "xone\none\ntwo\n"},
		"that was ended":          {"x", "\none\n", "x\none\ntwo\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.write("out", c.before)
			mark := must(r.openSink().Mark())
			r.append("out", c.after)
			sink, waiting := r.openSink(), outputs("one", "two")
			r.check(errors.Join(sink.Resume(mark, waiting), sink.Send(t.Context(), waiting)))
			r.expect(c.want)
		})
	}
}

func TestAppendingResumesInARotatedFile(t *testing.T) {
	r := newRig(t, "")
	r.write("out", "earlier\n")
	first := r.openSink()
	mark := must(first.Mark())
	r.check(first.Send(t.Context(), outputs("one")))
	r.move("out", "out.1")
	r.check(first.Send(t.Context(), outputs("two")))
	r.expect("two\n")

	sink, waiting := r.openSink(), outputs("one", "two", "three")
	r.check(errors.Join(sink.Resume(mark, waiting), sink.Send(t.Context(), waiting)))
	r.expect("two\nthree\n")
}

func TestSinkWaitsForAnotherToEndItsTornLine(t *testing.T) {
	r := newRig(t, "")
	mark := must(r.openSink().Mark())
	r.write("out", "on")
	torn, other := r.openSink(), r.openSink()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	r.mustFail(other.Send(ctx, outputs("other")), "deadline")
	r.check(errors.Join(torn.Resume(mark, outputs("one")), other.Send(t.Context(), outputs("other"))))
	r.expect("one\nother\n")
}

func TestTwoRoutesAppendWholeLinesToOneFile(t *testing.T) {
	r := newRig(t, "path = 'a'", "[route.s]", "from = { type = 'file', path = 'b' }", "to = { type = 'file', path = 'out' }")
	a, b := numbers(0, 20_000), strings.ReplaceAll(numbers(0, 20_000), "n", "other")
	r.write("a", a)
	r.write("b", b)
	r.check(r.run())
	var got [2]strings.Builder
	for line := range strings.Lines(r.read("out")) {
		got[strings.Count(line, "other")].WriteString(line)
	}
	if got[0].String() != a || got[1].String() != b {
		t.Fatal("the lines are not those of the inputs")
	}
}

// A smallDisk takes only so many bytes at a time.
type smallDisk struct{ bytes.Buffer }

func (d *smallDisk) Write(data []byte) (int, error) {
	const room = 3
	n, _ := d.Buffer.Write(data[:min(len(data), room)])
	if n < len(data) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestWriteGoesOnAfterAFullDisk(t *testing.T) {
	var disk smallDisk
	sink, waiting, failures := lineSink{writer: &disk}, outputs("first", "second"), 0
	for sink.Send(t.Context(), waiting) != nil {
		failures++
	}
	if disk.String() != "first\nsecond\n" || failures == 0 {
		t.Fatalf("got %q after %d failures", disk.String(), failures)
	}
}
