package fetch

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

func newClient(t *testing.T, rules Rules, transport http.RoundTripper) *Client {
	t.Helper()
	rules.Table, rules.Size, rules.Redirects = "module.m", plugs.KiB, 3
	if rules.Timeout == 0 {
		rules.Timeout = time.Minute
	}
	client, err := NewClient(rules, transport)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// A mirror answers with the request's secret header, and touches no network.
type mirror struct{}

func (mirror) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(request.Header.Get("Secret")))}, nil
}

func refused(err error) bool {
	_, is := errors.AsType[*Refusal](err)
	return is
}

func TestAllowHosts(t *testing.T) {
	client := newClient(t, Rules{AllowHosts: []string{"Api.test", "*.wild.test", "port.test:443", "https://tls.test/", "[::1]:81"}}, mirror{})
	for allowed, targets := range map[bool]string{
		true: `http://api.test https://API.test:8/x https://a.wild.test https://a.b.wild.test https://port.test https://tls.test:1 http://[::1]:81`,
		false: `http://other.test http://x.api.test http://api.test.other.test http://api.test@other.test http://other.test/api.test
			http://other.test#@api.test http://wild.test http://notwild.test http://.wild.test http://[::1%25.wild.test] http://ap\u0130.test
			http://port.test https://port.test:4430 http://tls.test http://[::1] ftp://api.test //api.test api.test http:///api.test`,
	} {
		for target := range strings.FieldsSeq(strings.ReplaceAll(targets, `\u0130`, "\u0130")) {
			if _, err := client.Do(t.Context(), Request{URL: target}); allowed && err != nil || !allowed && !refused(err) {
				t.Errorf("%s: %v", target, err)
			}
		}
	}
	if _, err := newClient(t, Rules{}, mirror{}).Do(t.Context(), Request{URL: "https://api.test/?token=hidden"}); !refused(err) ||
		err.Error() != `the request to "https://api.test" is not allowed; add it to module.m.allow_hosts` {
		t.Errorf("with no hosts: %v", err)
	}
}

func TestWrongRules(t *testing.T) {
	for _, host := range []string{"", "*", "*.", "a.*.test", "*a.test", "a.test/path", "a.test:x", "a.test:70000", "u@a.test", "ftp://a.test", "*.127.0.0.1", "a b"} {
		if _, err := NewClient(Rules{AllowHosts: []string{host}}, nil); err == nil {
			t.Errorf("%q was accepted", host)
		}
	}
	if _, err := NewClient(Rules{AllowNetworks: []string{"10.0.0.0/33"}}, nil); err == nil || !strings.Contains(err.Error(), "allow_networks[0]") {
		t.Errorf("got %v", err)
	}
	_, err := NewClient(Rules{AllowHosts: []string{"a.test"}, SecretHeaders: map[string]map[string]string{"a.test": {"Secret": "hidden\n"}}}, nil)
	if err == nil || strings.Contains(err.Error(), "hidden") {
		t.Errorf("got %v", err)
	}
}

func TestSecretThatCouldNeverBeSentIsRefused(t *testing.T) {
	for host, usable := range map[string]bool{
		"a.test": true, "*.test:8443": true, "x.wild.test": true, "*.x.wild.test:443": true, "*.test": true,
		"a.test:443": false, "b.test:8443": false, "wild.test": false, "http://x.wild.test": false,
	} {
		rules := Rules{AllowHosts: []string{"a.test:8443", "https://*.wild.test"}, SecretHeaders: map[string]map[string]string{host: {"A": "b"}}}
		if _, err := NewClient(rules, nil); (err == nil) != usable {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func TestWrongRequests(t *testing.T) {
	client := newClient(t, Rules{AllowHosts: []string{"api.test"}}, mirror{})
	for _, request := range []Request{
		{Method: "trace"}, {Method: "CONNECT"}, {Method: "GET /x"},
		{Header: map[string]string{"A": "b\r\nC: d"}}, {Header: map[string]string{"a b": "c"}}, {Header: map[string]string{"upgrade": "websocket"}},
	} {
		request.URL = "https://api.test"
		if _, err := client.Do(t.Context(), request); !refused(err) {
			t.Errorf("%v: %v", request, err)
		}
	}
}

func TestWhichSecretIsSent(t *testing.T) {
	client := newClient(t, Rules{AllowHosts: []string{"*.test"}, SecretHeaders: map[string]map[string]string{
		"*.a.test": {"Secret": "wild"}, "x.a.test": {"secret": "exact"}, "http://plain.test": {"Secret": "plain"},
	}}, mirror{})
	for target, want := range map[string]string{"https://x.a.test": "exact", "https://y.a.test": "wild", "http://plain.test": "plain", "https://b.test": "own"} {
		if response, err := client.Do(t.Context(), Request{URL: target, Header: map[string]string{"Secret": "own"}}); string(response.Body) != want {
			t.Errorf("%s: got %q, %v", target, response.Body, err)
		}
	}
	if _, err := client.Do(t.Context(), Request{URL: "http://x.a.test"}); !refused(err) || !strings.Contains(err.Error(), "in the clear") {
		t.Errorf("got %v", err)
	}
}

func serve(t *testing.T) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		switch request.URL.Path {
		case "/go":
			http.Redirect(w, request, request.FormValue("to"), http.StatusTemporaryRedirect)
		case "/circle":
			http.Redirect(w, request, "/circle", http.StatusFound)
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = packer.Write(make([]byte, 100<<10))
			packer.Close()
		case "/stall":
			w.(http.Flusher).Flush()
			<-request.Context().Done()
		default:
			_, _ = io.WriteString(w, request.Header.Get("Secret")+request.Referer())
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestRedirects(t *testing.T) {
	home, _ := serve(t)
	away, _ := serve(t)
	barred, barredRequests := serve(t)
	via := func(from, to string) string { return from + "/go?to=" + url.QueryEscape(to) }
	client := newClient(t, Rules{AllowHosts: []string{home, away}, SecretHeaders: map[string]map[string]string{home: {"Secret": "hidden"}}}, nil)
	for target, want := range map[string]string{home: "hidden", via(home, "/"): "hidden", via(home, away): "", via(away, home): "", via(home, via(away, home)): ""} {
		if response, err := client.Do(t.Context(), Request{URL: target}); err != nil || string(response.Body) != want {
			t.Errorf("%s: got %q, %v", target, response.Body, err)
		}
	}
	if _, err := client.Do(t.Context(), Request{URL: via(home, barred)}); !refused(err) || barredRequests.Load() > 0 {
		t.Errorf("got %v, after %d requests", err, barredRequests.Load())
	}
}

func TestLimits(t *testing.T) {
	address, _ := serve(t)
	for path, setting := range map[string]string{"/circle": "fetch_redirects", "/bomb": "fetch_size", "/stall": "fetch_timeout"} {
		rules := Rules{AllowHosts: []string{address}}
		if path == "/stall" {
			rules.Timeout = 50 * time.Millisecond
		}
		_, err := newClient(t, rules, nil).Do(t.Context(), Request{URL: address + path})
		if err == nil || refused(err) || !strings.Contains(err.Error(), "module.m."+setting) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
