package http

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pluglane/pluglane/exchange"
)

// A call is one HTTP request with the means to answer it.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	path    []string
	setup   *setup
	timeout time.Duration // for writing
}

// repliesSegment starts the path /replies/ROUTE/TOKEN.
const repliesSegment = "replies"

var (
	stopping = refusal(http.StatusServiceUnavailable, "the route is not running; try again").with("Retry-After", "1")
	full     = refusal(http.StatusTooManyRequests, "the route is full; try again").with("Retry-After", "1")
	broken   = refusal(http.StatusInternalServerError, "the store has failed")
	overdue  = refusal(http.StatusGatewayTimeout, "there is no outcome yet (reply_timeout); the request may still take effect")
	noReply  = refusal(http.StatusNotFound, "there is no such token, or its reply has expired or was deleted")
)

func (s *source) serve(c *call, asksForReply bool) {
	if refused := c.setup.guard(c.r); refused != nil {
		c.send(refused)
		return
	}
	if !c.await(s.started, s.stopped, c.setup.ReplyTimeout) || isClosed(s.stopped) {
		c.send(stopping)
		return
	}
	switch method := c.r.Method; {
	case method == http.MethodPost:
		s.post(c)
	case !asksForReply:
		c.send(refusal(http.StatusMethodNotAllowed, "a route takes POST").with("Allow", "POST"))
	case method == http.MethodGet:
		s.fetch(c, c.path[2])
	case method == http.MethodDelete:
		c.send(s.inbox.release(c.path[2]))
	default:
		c.send(refusal(http.StatusMethodNotAllowed, "a reply takes GET and DELETE").with("Allow", "GET, DELETE"))
	}
}

func (s *source) post(c *call) {
	token, wait, refused := c.preferences()
	if refused != nil {
		c.send(refused)
		return
	}
	if !s.hasRoom() {
		c.send(full)
		return
	}
	q := s.newRequest(c.setup)
	defer q.letGo()
	if refused = q.read(c); refused == nil {
		refused = q.checkRepeat()
	}
	switch {
	case refused != nil:
		c.send(refused)
	case token != "" && (q.isLines || q.batch.Inputs[0].Fault == nil):
		s.accept(c, q, token, wait)
	default:
		if q.holders.Add(1); !s.ready.push(q) {
			q.abandon()
		}
		if c.await(q.done, nil, c.setup.ReplyTimeout) {
			c.sendReply(&q.reply)
		} else {
			q.gone.Store(true)
			c.send(overdue)
		}
	}
}

// hasRoom waits a moment, since under large batches a queue that keeps moving is full much of the time.
func (s *source) hasRoom() bool {
	const tries, pause = 50, 2 * time.Millisecond
	for range tries {
		if !s.intake.Full() && !s.buffer.Full() {
			return true
		}
		time.Sleep(pause)
	}
	return false
}

// accept stores a request, so that its caller need not wait.
func (s *source) accept(c *call, q *request, token string, wait time.Duration) {
	switch refused := s.inbox.accept(q, token); {
	case refused == tokenInUse:
		c.send(c.locate(refused, token))
	case refused != nil:
		c.send(refused)
	case wait > 0 && c.await(q.done, s.stopped, wait) && !q.left:
		c.w.Header().Set("Content-Location", c.location(token))
		c.sendReply(&q.reply)
	default:
		c.send(c.pending(token).with("Preference-Applied", "respond-async"))
	}
}

func (s *source) fetch(c *call, token string) {
	c.w.Header().Set("Cache-Control", "no-store")
	_, wait := c.prefer()
	if text := c.r.URL.Query().Get("wait"); text != "" {
		if wait = parseWait(text); wait < 0 {
			c.send(refusal(http.StatusBadRequest, "wait=%.40q is neither seconds nor a duration such as 30s", text))
			return
		}
	}
	if q := s.inbox.find(token); q != nil && (!c.await(q.done, s.stopped, min(wait, c.setup.ReplyTimeout)) || q.left) {
		c.send(c.pending(token))
		return
	}
	record, refused := s.recall(replyName(token), time.Now())
	defer s.buffer.Release(exchange.Load{Bytes: len(record)})
	var stored reply
	switch {
	case record == nil:
		c.send(cmp.Or(refused, noReply))
	case stored.read(record) != nil:
		c.send(broken)
	default:
		c.sendReply(&stored)
	}
}

// recall returns a record from the shelf, if it is there, and charges it to the buffer.
func (s *source) recall(name []byte, at time.Time) ([]byte, *answer) {
	record, err := s.shelf.get(name, at)
	switch {
	case err != nil:
		return nil, stopping
	case record != nil && !s.buffer.TryAcquire(exchange.Load{Bytes: len(record)}):
		return nil, full
	}
	return record, nil
}

// await reports whether done is closed before stop is, the time is up or the client has gone.
func (c *call) await(done, stop <-chan struct{}, limit time.Duration) bool {
	if isClosed(done) {
		return true
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-stop:
	case <-timer.C:
	case <-c.r.Context().Done():
	}
	return false
}

var tokenForm = regexp.MustCompile(`^[\w~-][\w.~:-]{0,127}$`)

// preferences returns the token of a request that is to be stored, and how long its caller will wait.
func (c *call) preferences() (token string, wait time.Duration, refused *answer) {
	async, wait := c.prefer()
	chosen := c.r.Header[tokenHeader]
	if wait < 0 && !async || wait > c.setup.ReplyTimeout {
		wait = c.setup.ReplyTimeout
	}
	switch {
	case len(chosen) == 0 && async && c.setup.Async:
		return rand.Text(), wait, nil
	case len(chosen) == 0:
		return "", 0, nil
	case !c.setup.Async:
		return "", 0, refusal(http.StatusBadRequest, "this route keeps no replies, so it takes no %s", tokenHeader)
	case len(chosen) > 1 || !tokenForm.MatchString(chosen[0]):
		return "", 0, refusal(http.StatusBadRequest, "a %s is 1 to 128 letters, digits and -_.~: that start with no . or :", tokenHeader)
	}
	return chosen[0], wait, nil
}

// prefer reads the Prefer header of RFC 7240. wait is negative if it names none.
func (c *call) prefer() (async bool, wait time.Duration) {
	wait = -1
	for _, line := range c.r.Header["Prefer"] {
		for preference := range strings.SplitSeq(line, ",") {
			preference, _, _ = strings.Cut(preference, ";")
			switch name, value, _ := strings.Cut(preference, "="); strings.ToLower(strings.TrimSpace(name)) {
			case "respond-async":
				async = true
			case "wait":
				wait = parseWait(strings.Trim(value, ` "`))
			}
		}
	}
	return async, wait
}

// parseWait returns a negative duration for text that is neither seconds nor a duration.
func parseWait(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if wait, err := time.ParseDuration(text); err == nil {
		return wait
	}
	return -1
}

func (c *call) location(token string) string {
	return "/" + repliesSegment + "/" + url.PathEscape(c.setup.Route) + "/" + token
}

func (c *call) locate(a *answer, token string) *answer {
	return a.with("Location", c.location(token)).with(tokenHeader, token)
}

func (c *call) pending(token string) *answer {
	body := `{"token":"` + token + `","location":"` + c.location(token) + `"}` + "\n"
	return c.locate(&answer{status: http.StatusAccepted, header: jsonHeader, body: []byte(body)}, token)
}

func (c *call) sendReply(r *reply) {
	if r.isLines {
		c.sendLines(r.answers)
	} else {
		c.send(&r.answers[0])
	}
}

func (c *call) send(a *answer) {
	header := c.w.Header()
	for i := 0; i < len(a.header); i += 2 {
		header[a.header[i]] = a.header[i+1 : i+2 : i+2]
	}
	if a.outcome != "" {
		header[outcomeHeader] = []string{a.outcome}
	}
	if len(a.body) > 1024 { // net/http counts a small body by itself
		header.Set("Content-Length", strconv.Itoa(len(a.body)))
	}
	c.begin(a.status)
	_, _ = c.w.Write(a.body) // the client has gone, and knows that it has no answer
}

func (c *call) begin(status int) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.timeout)) // it fails only on a closed connection
	c.w.WriteHeader(status)
}
