package http

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/settings"
)

type received struct {
	header http.Header
	body   string
}

// A receiver keeps the requests that its handler answers with 200.
type receiver struct {
	t      *testing.T
	handle func(http.ResponseWriter, received)
	url    string
	mu     sync.Mutex
	taken  []received
}

func receive(t *testing.T, handle func(http.ResponseWriter, received)) *receiver {
	r := &receiver{t: t, handle: handle}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	response, _ := r.RoundTrip(request)
	defer response.Body.Close()
	w.Header()["Location"] = response.Header["Location"]
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

// RoundTrip lets a test of time do without a socket.
func (r *receiver) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	got, recorder := received{request.Header, string(body)}, httptest.NewRecorder()
	if r.handle(recorder, got); recorder.Code == http.StatusOK {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.taken = append(r.taken, got)
	}
	return recorder.Result(), nil
}

func (r *receiver) sink(keys string) string {
	return fmt.Sprintf("to = { type = 'http', url = '%s/hush-path'%s }\n", r.url, keys)
}

func (r *receiver) all() []received {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.taken)
}

func (r *receiver) await(count int) []received {
	r.t.Helper()
	eventually(r.t, func() string { return fmt.Sprint(r.all()) }, func() bool { return len(r.all()) >= count })
	return r.all()
}

func TestEverythingArrivesAfterTheSinkWasDown(t *testing.T) {
	var up atomic.Bool
	var ids sync.Map
	receiver := receive(t, func(_ http.ResponseWriter, got received) {
		id := got.header.Get(idempotencyHeader)
		if first, _ := ids.LoadOrStore(got.body, id); first != id || id == "" {
			t.Errorf("%s came with the ids %q and %q", got.body, first, id)
		}
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	file := route("", "key = 'body.k'\nincoming = [{ use = 'dedup', by = 'body' }]\n"+receiver.sink(""))
	r := start(t, file)
	const keys, each = 5, 20
	for i := range 2 * keys * each {
		r.post(fmt.Sprintf(`{"k":%d,"n":%d}`, i/2%keys, i/2/keys)).is(200+4*(i%2), "")
	}
	time.Sleep(time.Second)
	r.crash(file)
	time.Sleep(time.Second)
	up.Store(true)
	var next [keys]int
	for _, got := range receiver.await(keys * each) {
		var key, n int
		if _, err := fmt.Sscanf(got.body, `{"k":%d,"n":%d}`, &key, &n); err != nil || n != next[key] {
			t.Fatalf("%s came after %d of its key (%v)", got.body, next[key], err)
		}
		next[key]++
	}
	if len(r.rows(layout.Dead)) > 0 || strings.Contains(r.log.String(), "hush") {
		t.Errorf("dead letters: %q; log: %s", r.rows(layout.Dead), r.log)
	}
}

func TestRefusalIsADeadLetterWithNoSecret(t *testing.T) {
	receiver := receive(t, func(w http.ResponseWriter, got received) {
		if got.body == "bad" {
			http.Error(w, fmt.Sprint("wrong shape at /hush-path for ", got.header["Authorization"], got.header["X-Key"]), http.StatusBadRequest)
		}
	})
	r := start(t, route("", receiver.sink(", token = 'hush-token', headers = { x-key = 'hush-key' }")))
	r.post("bad").is(200, "")
	r.post("good", "X-Key: forged", "Idempotency-Key: a-1", "Content-Type: text/csv").is(200, "")
	taken := receiver.await(1)[0]
	for name, want := range map[string]string{"Authorization": "Bearer hush-token", "X-Key": "hush-key", idempotencyHeader: "a-1", "Content-Type": "text/csv"} {
		if taken.header.Get(name) != want {
			t.Errorf("%s is %q, want %q", name, taken.header.Get(name), want)
		}
	}
	eventually(t, r.log.String, func() bool { return len(r.rows(layout.Dead)) == 1 })
	if all := r.rows(layout.Dead)[0] + r.log.String(); !strings.Contains(all, "400 Bad Request") || !strings.Contains(all, "wrong shape") || strings.Contains(all, "hush") {
		t.Errorf("the dead letter and the log: %s", all)
	}
}

func TestHeaderThatCannotBeSentFailsTheAttempt(t *testing.T) {
	receiver := receive(t, func(http.ResponseWriter, received) {})
	r := start(t, route("", scripted+receiver.sink("")))
	r.post(`{"k":1,"do":"text"}`).is(422, "x-bad")
	check(t, r.reload(route("", scripted+receiver.sink(", drop = 'x-bad'"))))
	r.post(`{"k":1,"do":"text"}`).is(200, "")
	if taken := receiver.await(1)[0]; taken.body != "plain words" || taken.header.Get("X-Made") != "here" {
		t.Errorf("the sink sent %v", taken)
	}
}

func openSink(s *sinkSettings) (connector.Sink, error) {
	settings.Defaults(s)
	if err := s.Validate(); err != nil {
		return nil, err
	}
	return s.Open(connector.Env{Logger: slog.Default()})
}

// inTime runs a test on a virtual clock, with a sink whose requests go straight to handle.
func inTime(t *testing.T, handle func(http.ResponseWriter, received), test func(*testing.T, *sink, *receiver)) {
	synctest.Test(t, func(t *testing.T) {
		opened, err := openSink(&sinkSettings{URL: "http://127.0.0.1/"})
		check(t, err)
		r := &receiver{t: t, handle: handle}
		opened.(*sink).client.Transport = r
		test(t, opened.(*sink), r)
	})
}

// outputs have these bodies, and the first letter of each as the key.
func outputs(bodies ...string) []connector.Output {
	all := make([]connector.Output, len(bodies))
	for i, body := range bodies {
		all[i].Key = []byte(body[:1])
		all[i].Message.SetBody([]byte(body))
		all[i].Message.SetID([]byte(body))
	}
	return all
}

func fates(outputs []connector.Output) (text string) {
	for _, output := range outputs {
		switch {
		case output.Refusal != nil:
			text += "x"
		case output.Done:
			text += "+"
		default:
			text += "."
		}
	}
	return text
}

func TestStatuses(t *testing.T) {
	for want, statuses := range map[string][]int{
		"++": {200, 202, 204},
		"x+": {400, 413, 415, 422, 502},
		"..": {301, 302, 307, 401, 403, 404, 408, 409, 410, 418, 429, 500, 503, 504},
	} {
		for _, status := range statuses {
			inTime(t, func(w http.ResponseWriter, got received) {
				if got.body == "a1" {
					w.Header().Set("Location", "/elsewhere")
					w.WriteHeader(status)
				}
			}, func(t *testing.T, s *sink, r *receiver) {
				s.RetryOn, s.RefuseOn = []int{418}, []int{502}
				all := outputs("a1", "a2", "b1")
				if err := s.Send(t.Context(), all); fates(all) != want+"+" || (err != nil) != (want == "..") || len(r.all()) > 3 {
					t.Errorf("%d gave %s and %v, want %s+", status, fates(all), err, want)
				}
			})
		}
	}
}

func TestKeysGoSideBySideAndInOrder(t *testing.T) {
	var busy [128]atomic.Bool
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	inTime(t, func(w http.ResponseWriter, got received) {
		if busy[got.body[0]].Swap(true) {
			t.Errorf("%s overlaps another of its key", got.body)
		}
		defer busy[got.body[0]].Store(false)
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(10) == 0 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}, func(t *testing.T, s *sink, r *receiver) {
		var bodies []string
		for i := range 26 * 10 {
			bodies = append(bodies, fmt.Sprintf("%c%d", 'a'+i%26, i/26))
		}
		began, all := time.Now(), outputs(bodies...)
		for s.Send(t.Context(), all) != nil {
			time.Sleep(time.Millisecond)
		}
		var next [128]byte
		for _, got := range r.all() {
			if next[got.body[0]]++; got.body[1]-'0'+1 != next[got.body[0]] {
				t.Errorf("%s is out of order", got.body)
			}
		}
		if took := time.Since(began); len(r.all()) != len(bodies) || took > time.Minute {
			t.Errorf("%d arrived in %s", len(r.all()), took)
		}
	})
}

func TestUnorderedSinkIgnoresKeys(t *testing.T) {
	inTime(t, func(http.ResponseWriter, received) { time.Sleep(time.Second) }, func(t *testing.T, s *sink, _ *receiver) {
		s.unordered, s.Concurrency = true, 2
		began := time.Now()
		if check(t, s.Send(t.Context(), outputs("a1", "a2", "a3", "a4"))); time.Since(began) != 2*time.Second {
			t.Errorf("it took %s", time.Since(began))
		}
	})
}

func TestFailingKeysGiveWay(t *testing.T) {
	var tries atomic.Int32
	inTime(t, func(w http.ResponseWriter, got received) {
		if tries.Add(1); got.body[0] != 'z' {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}, func(t *testing.T, s *sink, _ *receiver) {
		s.Concurrency = 1
		all := outputs("a", "b", "c", "z1", "z2")
		if wantError(t, s.Send(t.Context(), all), "503"); tries.Load() != 2 {
			t.Errorf("a receiver that seemed down was tried %d times", tries.Load())
		}
		if wantError(t, s.Send(t.Context(), all), "503"); fates(all) != "...++" {
			t.Errorf("after two rounds: %s", fates(all))
		}
	})
}

func TestRetryAfter(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Sat, 01 Jan 2000 00:01:00 GMT": time.Minute, "999999": longestPause, "soon": 0,
	} {
		var tries atomic.Int32
		inTime(t, func(w http.ResponseWriter, _ received) {
			if tries.Add(1) == 1 {
				w.Header().Set("Retry-After", text)
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}, func(t *testing.T, s *sink, _ *receiver) {
			began, all := time.Now(), outputs("a")
			wantError(t, s.Send(t.Context(), all), "429")
			ended, cancel := context.WithCancel(t.Context())
			if cancel(); want > 0 {
				wantError(t, s.Send(ended, all), "canceled")
			}
			if check(t, s.Send(t.Context(), all)); time.Since(began) != want || tries.Load() != 2 {
				t.Errorf("Retry-After: %s gave a wait of %s", text, time.Since(began))
			}
		})
	}
}

func TestGivingUpOnA500(t *testing.T) {
	handle := func(w http.ResponseWriter, got received) {
		if got.body == "z" {
			time.Sleep(time.Second)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	// A receiver that takes other messages is up; one that takes none loses one message in each period.
	for last, want := range map[string]int{"z": 2, "c": 1} {
		inTime(t, handle, func(t *testing.T, s *sink, _ *receiver) {
			all := outputs("a", "b", last)
			for _, want := range []int{0, 0, want} {
				if _ = s.Send(t.Context(), all); strings.Count(fates(all), "x") != want {
					t.Errorf("at %s: %s, want %d refused", time.Now(), fates(all), want)
				}
				time.Sleep(3 * time.Minute)
			}
		})
	}
}

func TestAnyIDBecomesAHeader(t *testing.T) {
	seen := map[string]bool{}
	for _, id := range []string{"a", "a ", "a\n", "ä", "\xff", strings.Repeat("a", 256), strings.Repeat("a", 257)} {
		key := idempotencyKey([]byte(id))
		if seen[key] || !visible(key) || len(key) > longestIdempotencyKey {
			t.Errorf("%q became %q", id, key)
		}
		seen[key] = true
	}
}
