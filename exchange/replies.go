package exchange

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A ticket is one job, from Enqueue until its result is claimed.
type ticket[A, R any] struct {
	key       string
	keyBuffer [24]byte // spares short keys an allocation
	args      A
	size      int
	budget    *Budget // the one that holds the job's load
	result    R
	err       error
	// done is nil, then perhaps a waiter's channel, and at last finished. A lane thus finishes a job
	// without the lock on the tokens.
	done   atomic.Pointer[chan struct{}]
	sweeps int // that have seen it finished
}

var finished = new(chan struct{})

func (t *ticket[A, R]) load() Load { return Load{1, t.size} }

func (t *ticket[A, R]) finish() {
	var none A
	t.args = none
	if waiting := t.done.Swap(finished); waiting != nil {
		close(*waiting)
	}
}

func (t *ticket[A, R]) fail(err error) {
	var none R
	t.result, t.err = none, err
	t.finish()
}

func (t *ticket[A, R]) await(ctx context.Context) error {
	own := make(chan struct{})
	t.done.CompareAndSwap(nil, &own)
	done := t.done.Load()
	if done == finished {
		return nil
	}
	select {
	case <-*done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// replies holds the tickets that have a token.
type replies[A, R any] struct {
	mu      sync.Mutex
	tickets map[string]*ticket[A, R]
	limit   int
}

func (r *replies[A, R]) register(token string, t *ticket[A, R]) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.tickets[token] != nil:
		return ErrTokenInUse
	case len(r.tickets) >= r.limit:
		return ErrUnclaimed
	}
	r.tickets[token] = t
	return nil
}

func (r *replies[A, R]) forget(token string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.tickets, token)
}

// take claims a token's result, or returns its ticket if it has none yet.
func (r *replies[A, R]) take(token string) (pending *ticket[A, R], result R, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tickets[token]
	switch {
	case t == nil:
		return nil, result, ErrUnknownToken
	case t.done.Load() != finished:
		return t, result, ErrPending
	}
	delete(r.tickets, token)
	return nil, t.result, t.err
}

// expire ages results by counting sweeps, so that finishing a job reads no clock.
func (r *replies[A, R]) expire(ctx context.Context, ttl time.Duration) {
	const sweepsPerTTL = 4
	ticker := time.NewTicker(max(ttl/sweepsPerTTL, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		for token, t := range r.tickets {
			if t.done.Load() == finished {
				if t.sweeps++; t.sweeps > sweepsPerTTL {
					delete(r.tickets, token)
				}
			}
		}
		r.mu.Unlock()
	}
}
