package http

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

// A response is what a sink needs of one.
type response struct {
	status     int
	body       []byte // its start
	retryAfter time.Duration
}

// longestPause bounds what a Retry-After that is wrong, or a clock that is, can cost.
const longestPause = 15 * time.Minute

// post sends one message. Its error holds no part of the URL but the host.
func (s *sink) post(ctx context.Context, message *plugs.Message) (response, error) {
	// The transport may still be reading the body after an early answer.
	request, err := http.NewRequestWithContext(ctx, s.Method, s.URL, bytes.NewReader(bytes.Clone(message.Body())))
	if err != nil {
		return response{}, withoutURL(err)
	}
	request.Header.Set("User-Agent", "Pluglane")
	passes := func(name string, _ []byte) bool { return name != "User-Agent" && !s.withholds(name) }
	eachHeader(message, passes, request.Header.Set)
	maps.Copy(request.Header, s.header)
	request.Header.Set(idempotencyHeader, idempotencyKey(message.ID()))
	if host := s.header.Get("Host"); host != "" {
		request.Host = host
	}
	answered, err := s.client.Do(request)
	if err != nil {
		return response{}, withoutURL(err)
	}
	defer answered.Body.Close()
	// Reading a body to its end lets the connection be used again. The status stands even if that fails.
	body, _ := io.ReadAll(io.LimitReader(answered.Body, 64<<10))
	wait := answered.Header.Get("Retry-After")
	got := response{answered.StatusCode, body, parseWait(wait)}
	if date, err := http.ParseTime(wait); err == nil {
		got.retryAfter = time.Until(date)
	}
	got.retryAfter = min(got.retryAfter, longestPause)
	return got, nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// idempotencyKey is the id itself, or its digest if a header could not carry it exactly.
func idempotencyKey(id []byte) string {
	if len(id) <= longestIdempotencyKey && visible(string(id)) {
		return string(id)
	}
	sum := sha256.Sum256(id)
	return hex.EncodeToString(sum[:])
}

// explain quotes the receiver, but for any secret of the sink's that it repeats.
func (s *sink) explain(got response) error {
	status := strings.TrimSpace(fmt.Sprint(got.status, " ", http.StatusText(got.status)))
	if got.status/100 == 3 {
		return fmt.Errorf("the receiver answered %s; redirects are not followed, so set url to where it leads", status)
	}
	text := strings.TrimSpace(string(got.body))
	for _, secret := range s.secrets() {
		text = strings.ReplaceAll(text, secret, "…")
	}
	if text == "" {
		return fmt.Errorf("the receiver answered %s", status)
	}
	return fmt.Errorf("the receiver answered %s: %.300q", status, text)
}

// secrets returns, longest first, the pieces of the settings that are long enough to be one.
func (s *sink) secrets() []string {
	const shortest = 6
	password, _ := s.target.User.Password()
	basic := http.Request{Header: http.Header{}}
	basic.SetBasicAuth(s.target.User.Username(), password)
	texts := []string{password, basic.Header.Get("Authorization"), s.target.Path, s.target.RequestURI()}
	for _, values := range slices.Concat(slices.Collect(maps.Values(s.header)), slices.Collect(maps.Values(s.target.Query()))) {
		texts = append(texts, values...)
	}
	pieces := strings.FieldsFunc(strings.Join(texts, " "), func(c rune) bool { return strings.ContainsRune(" /?&=", c) })
	pieces = slices.DeleteFunc(pieces, func(piece string) bool { return len(piece) < shortest })
	slices.SortFunc(pieces, func(a, b string) int { return len(b) - len(a) })
	return pieces
}
