package admin

import (
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestWhoIsShownKeysAndErrors(t *testing.T) {
	type change = func(*http.Request)
	header := func(name, value string) change { return func(r *http.Request) { r.Header.Set(name, value) } }
	named := func(host string) change { return func(r *http.Request) { r.Host = host } }
	remote := func(r *http.Request) { r.RemoteAddr = "192.0.2.1:50000" }
	open, closed := startWithTraffic(t, ""), startWithTraffic(t, `admin_token = "sesame"`)
	for name, test := range map[string]struct {
		*fixture
		changes []change
		trusted bool
	}{
		"loopback":            {open, nil, true},
		"localhost":           {open, []change{named("localhost:9090")}, true},
		"IPv6":                {open, []change{named("[::1]:9090"), func(r *http.Request) { r.RemoteAddr = "[::1]:1" }}, true},
		"another machine":     {open, []change{remote}, false},
		"a rebound name":      {open, []change{named("localhost.example.com:9090")}, false},
		"a local proxy":       {open, []change{header("X-Forwarded-For", "192.0.2.1")}, false},
		"an empty token":      {open, []change{remote, header("Authorization", "Bearer ")}, false},
		"loopback, no token":  {closed, nil, false},
		"a wrong token":       {closed, []change{header("Authorization", "Bearer sesam")}, false},
		"the token":           {closed, []change{remote, header("Authorization", "bearer sesame")}, true},
		"the token, by Basic": {closed, []change{remote, func(r *http.Request) { r.SetBasicAuth("any", "sesame") }}, true},
	} {
		for _, path := range []string{"/healthz", "/readyz", "/status.json", "/metrics", "/"} {
			want := http.StatusOK
			if test.fixture == closed && !test.trusted && !strings.HasSuffix(path, "z") {
				want = http.StatusUnauthorized
			}
			status, body := test.ask(path, test.changes...)
			if shown := strings.Contains(body, "secret-"); status != want || shown != (test.trusted && path != "/metrics" && path != "/") {
				t.Errorf("%s, %s: %d, and shown is %v", name, path, status, shown)
			}
		}
	}
}

// A proxy that adds no header differs from the user's browser only in whose socket it has.
func TestAnotherUserOfThisMachineIsShownNoKeys(t *testing.T) {
	for user, want := range map[int]bool{os.Geteuid(): runtime.GOOS == "linux", os.Geteuid() + 1: false} {
		f := startWithTraffic(t, "", func(s *Server) { s.user = user })
		response, err := http.Get(f.url + "/healthz")
		check(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if check(t, err); strings.Contains(string(body), "secret-c") != want || !strings.Contains(string(body), `"stuck_keys": 1`) {
			t.Errorf("a host that runs as user %d: %s", user, body)
		}
	}
}
