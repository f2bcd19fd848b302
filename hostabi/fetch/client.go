// Package fetch makes HTTP requests for guests, to the hosts that they are allowed.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/pluglane/pluglane/plugs"
)

// NewTransport returns a pool of connections that is large enough for a request from each of a
// thousand lanes. It takes no proxy from the environment.
func NewTransport() *http.Transport {
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    30 * time.Second,
		MaxIdleConns:           4096,
		MaxIdleConnsPerHost:    4096,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
	}
}

// Rules are what one module may do.
type Rules struct {
	Table         string // where the rules are set, for errors: "module.NAME"
	AllowHosts    []string
	SecretHeaders map[string]map[string]string // by host, then by name
	Size          plugs.Size
	Timeout       time.Duration
	Redirects     int
}

// A Client keeps to one module's rules. It is safe for concurrent use.
type Client struct {
	rules     Rules
	allowed   []pattern
	secrets   []secret
	transport http.RoundTripper
}

type secret struct {
	hosts   pattern
	headers map[string]string
}

// A Request is what a guest asks for.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
}

// A Response is a whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// A Refusal is the error for a request that is wrong or not allowed, and would be so again.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// NewClient checks the rules. Its errors start with the setting that is wrong.
func NewClient(rules Rules, transport http.RoundTripper) (*Client, error) {
	c := &Client{rules: rules, transport: transport}
	for i, text := range rules.AllowHosts {
		hosts, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("allow_hosts[%d]: %w", i, err)
		}
		c.allowed = append(c.allowed, hosts)
	}
	// Wildcards come first, so that the header for an exact host wins.
	for _, text := range slices.SortedFunc(maps.Keys(rules.SecretHeaders), func(a, b string) int {
		return cmp.Or(strings.Count(b, "*")-strings.Count(a, "*"), len(a)-len(b), cmp.Compare(a, b))
	}) {
		hosts, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("secret_headers: %w", err)
		}
		for name, value := range rules.SecretHeaders[text] {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("secret_headers: the name or the value of %q has a character that no header may have, such as a newline", name)
			}
		}
		c.secrets = append(c.secrets, secret{hosts, rules.SecretHeaders[text]})
	}
	return c, nil
}

// Do makes the request. An error that is not a [*Refusal] means that no whole answer came. No error
// holds the path or the query, in which a guest may have put a credential.
func (c *Client) Do(ctx context.Context, request Request) (Response, error) {
	limited := ctx
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > c.rules.Timeout {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, c.rules.Timeout)
		defer cancel()
	}
	outgoing, err := newRequest(limited, request)
	if err != nil {
		return Response{}, err
	}
	response, err := c.send(outgoing)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%.200s did not answer within %s (%s.fetch_timeout)", outgoing.URL.Host, c.rules.Timeout, c.rules.Table)
	}
	return response, err
}

func newRequest(ctx context.Context, request Request) (*http.Request, error) {
	method := strings.ToUpper(cmp.Or(request.Method, http.MethodGet))
	// TRACE would send a secret header back, and CONNECT would reach other hosts.
	if method == http.MethodTrace || method == http.MethodConnect || !httpguts.ValidHeaderFieldName(method) {
		return nil, refuse("the method %.40q is not allowed", method)
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, request.URL, bytes.NewReader(request.Body))
	if err != nil || defaultPorts[outgoing.URL.Scheme] == "" || outgoing.URL.Host == "" {
		return nil, refuse("the URL is missing or wrong; write one like https://api.example.com/path")
	}
	for name, values := range request.Header {
		// After an upgrade the connection is no longer bound by the request's time limit.
		if name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, refuse("the header %.80q is not allowed, or has a character that no header may have", name)
		}
		outgoing.Header[name] = values
	}
	return outgoing, nil
}

func (c *Client) send(request *http.Request) (Response, error) {
	client := http.Client{
		Transport: &guard{Client: c, first: originOf(request.URL)},
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			if len(via) > c.rules.Redirects {
				return fmt.Errorf("more than %d redirects (%s.fetch_redirects)", c.rules.Redirects, c.rules.Table)
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return Response{}, errors.New("the server switched to another protocol")
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(c.rules.Size)+1))
	if err != nil {
		return Response{}, err
	}
	if len(body) > int(c.rules.Size) {
		return Response{}, fmt.Errorf("the response is larger than %s (%s.fetch_size)", c.rules.Size, c.rules.Table)
	}
	return Response{response.StatusCode, response.Header, body}, nil
}

// A guard sees each step of one request's redirects. It adds the secret headers to a copy, below the
// client, so that the client has none to pass on.
type guard struct {
	*Client
	first pattern
	left  bool // a redirect has led away from first
}

func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	origin := originOf(request.URL)
	g.left = g.left || origin != g.first
	if !slices.ContainsFunc(g.allowed, func(p pattern) bool { return p.matches(origin) }) {
		what := "the request"
		if g.left {
			what = "the redirect"
		}
		return nil, refuse("%s to %.200q is not allowed; add the host to %s.allow_hosts", what, origin.scheme+"://"+request.URL.Host, g.rules.Table)
	}
	for _, secret := range g.secrets {
		if g.left || !secret.hosts.matches(origin) {
			continue
		}
		if origin.scheme == "http" && secret.hosts.scheme == "" && !origin.isLoopback() {
			return nil, refuse(`a secret header would go to %.200q in the clear; use https, or start its host in %s.secret_headers with "http://"`,
				request.URL.Host, g.rules.Table)
		}
		request = request.Clone(request.Context())
		for name, value := range secret.headers {
			request.Header.Set(name, value)
		}
	}
	return g.transport.RoundTrip(request)
}
