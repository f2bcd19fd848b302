package sdk_test

import (
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/sdktest"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime"
)

// A guest is a conformance plug with an instance and state of its own.
type guest struct {
	language string
	cacheDir string
	options  runtime.Options
	plug     plugs.Plug
	attempt  *plugtest.Attempt
}

func (g guest) start(t *testing.T, module *runtime.Module) *guest {
	g.plug, g.attempt = sdktest.NewPlug(t, module), plugtest.New()
	g.attempt.RouteKey = "alice"
	return &g
}

// with starts the same plug under other options.
func (g guest) with(t *testing.T, change func(*runtime.Options)) *guest {
	change(&g.options)
	return g.start(t, sdktest.Load(t, g.cacheDir, g.options))
}

// A result is what one call of a conformance plug gave.
type result struct {
	t       *testing.T
	call    string
	message *plugs.Message
	verdict plugs.Verdict
	err     error
}

// call performs an operation. Further headers follow as pairs of name and value.
func (g *guest) call(t *testing.T, op, from, body string, headers ...string) result {
	message := plugtest.Message(body)
	headers = append(headers, "op", op, "from", from)
	for i := 0; i < len(headers); i += 2 {
		message.SetHeader(headers[i], []byte(headers[i+1]))
	}
	got := g.handle(t, message)
	got.call = op + " " + from + " on " + body[:min(len(body), 80)]
	return got
}

func (g *guest) handle(t *testing.T, message *plugs.Message) result {
	verdict, err := g.plug.Handle(g.attempt, message)
	return result{t, "a call", message, verdict, err}
}

func (r result) want(verdict plugs.Verdict, reason string) result {
	r.t.Helper()
	if r.verdict != verdict || (r.err == nil) != (reason == "") || r.err != nil && !strings.Contains(r.err.Error(), reason) {
		r.t.Fatalf("%.200q: got %v (%v), want %v (%s)", r.call, r.verdict, r.err, verdict, reason)
	}
	return r
}

func (r result) wantResult(want string) result {
	r.t.Helper()
	if got, found := r.want(plugs.Pass, "").message.Header("result"); !found || string(got) != want {
		r.t.Errorf("%.200q: the result is %.200q (found: %v), want %.200q", r.call, got, found, want)
	}
	return r
}

func (r result) wantBody(want string) result {
	r.t.Helper()
	if got := r.want(plugs.Pass, "").message.Body(); string(got) != want {
		r.t.Errorf("%.200q: the body is %.200q (%d bytes), want %.200q (%d)", r.call, got, len(got), want, len(want))
	}
	return r
}
