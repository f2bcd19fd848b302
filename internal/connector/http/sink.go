package http

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/hostabi/fetch"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A sink sends each key's outputs one after another, and different keys side by side.
type sink struct {
	*sinkSettings
	client    http.Client
	header    http.Header // of every request
	unordered bool

	mu                     sync.Mutex
	notBefore              time.Time // from Retry-After
	lastTaken, lastGivenUp time.Time
	setbacks               map[int]setback // by the index of the output, until a Send succeeds
}

// A setback is how an output has fared so far.
type setback struct {
	tries         int
	doubtfulSince time.Time
}

func (s *sinkSettings) Open(env connector.Env) (connector.Sink, error) {
	transport := fetch.NewTransport()
	transport.DisableCompression = true
	var err error
	if transport.TLSClientConfig, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	if s.Token != nil {
		header.Set("Authorization", "Bearer "+*s.Token)
	}
	if (s.Token != nil || s.target.User != nil) && s.target.Scheme == "http" && !isLoopback(s.target.Hostname()) {
		env.Logger.Warn("credentials go to this sink in the clear; use https", "sink", s.String())
	}
	// A redirect would turn a POST into a GET, or take the message and its credentials somewhere else.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &sink{
		sinkSettings: s, header: header, unordered: s.Unordered || env.Unordered, setbacks: map[int]setback{},
		client: http.Client{Transport: transport, CheckRedirect: stay, Timeout: s.Timeout},
	}, nil
}

func (s *sink) Close() error {
	s.client.CloseIdleConnections()
	return nil
}

func (s *sink) Admit(message *plugs.Message) error {
	for label := range message.Labels() {
		if label.Kind != plugs.KindHeader {
			continue
		}
		if name := string(label.Name); !validHeader(name, string(label.Value)) && !s.withholdsHeader(http.CanonicalHeaderKey(name)) {
			return fmt.Errorf("the header %.80q has a character that HTTP does not allow; remove it, or list it in the sink's drop", name)
		}
	}
	return nil
}

func (s *sink) Send(ctx context.Context, outputs []connector.Output) error {
	if wait := s.pause(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	chains := s.chains(outputs)
	var next, failuresInARow atomic.Int64
	var failure atomic.Pointer[error]
	var senders sync.WaitGroup
	for range min(s.Concurrency, len(chains)) {
		senders.Go(func() {
			// A receiver that is down, or has asked for a pause, need not say so to every key.
			for failuresInARow.Load() < 2*int64(s.Concurrency) && s.pause() <= 0 {
				at := int(next.Add(1)) - 1
				if at >= len(chains) {
					return
				}
				for _, i := range chains[at] {
					if err := s.deliver(ctx, i, &outputs[i]); err != nil {
						failure.CompareAndSwap(nil, &err)
						failuresInARow.Add(1)
						break
					}
					failuresInARow.Store(0)
				}
			}
		})
	}
	senders.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	clear(s.setbacks)
	return nil
}

// chains returns the indexes of the unsent outputs, by key. Keys that have failed come last, so that they
// cannot keep the others from their turn.
func (s *sink) chains(outputs []connector.Output) (chains [][]int) {
	byKey := map[string]int{}
	for i := range outputs {
		if outputs[i].Done {
			continue
		}
		at, found := byKey[string(outputs[i].Key)]
		if !found || s.unordered {
			at, chains = len(chains), append(chains, nil)
			byKey[string(outputs[i].Key)] = at
		}
		chains[at] = append(chains[at], i)
	}
	if len(s.setbacks) > 0 {
		slices.SortStableFunc(chains, func(a, b []int) int { return s.setbacks[a[0]].tries - s.setbacks[b[0]].tries })
	}
	return chains
}

func (s *sink) pause() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.notBefore)
}

// deliver makes one try, and returns nil if the output is then done with.
func (s *sink) deliver(ctx context.Context, index int, output *connector.Output) error {
	got, err := s.post(ctx, &output.Message)
	ruling := delayed
	if err == nil {
		if ruling = s.rule(got.status); ruling != taken {
			err = s.explain(got)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	now, past := time.Now(), s.setbacks[index]
	switch {
	case ruling == taken:
		output.Done, s.lastTaken = true, now
		return nil
	case ruling == hopeless:
		output.Done, output.Refusal = true, err
		return nil
	case ruling == delayed:
		past.doubtfulSince = time.Time{}
	case past.doubtfulSince.IsZero():
		past.doubtfulSince = now
	case s.givesUp(past.doubtfulSince, now):
		output.Done, output.Refusal, s.lastGivenUp = true, fmt.Errorf("for %s (give_up_after) %w", s.GiveUpAfter, err), now
		return nil
	}
	past.tries++
	s.setbacks[index] = past
	if until := now.Add(got.retryAfter); until.After(s.notBefore) {
		s.notBefore = until
	}
	return err
}

// givesUp reports whether an output has been in doubt for too long. A receiver that has taken nothing
// meanwhile may simply be down, so it costs only one dead letter in each period.
func (s *sink) givesUp(since, now time.Time) bool {
	return s.GiveUpAfter > 0 && now.Sub(since) >= s.GiveUpAfter &&
		(s.lastTaken.After(since) || now.Sub(s.lastGivenUp) >= s.GiveUpAfter)
}
