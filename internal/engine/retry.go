package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pluglane/pluglane/internal/connector"
)

// A trouble is why a source or a sink is being retried, or nil.
type trouble = atomic.Pointer[string]

// retry calls a source or a sink until it succeeds or is fatally wrong, or ctx ends. The waits start
// afresh after a call that has made headway.
func (r *route) retry(ctx context.Context, why *trouble, name string, call func() (headway bool, err error)) error {
	var waits *backoff.ExponentialBackOff
	for {
		began := time.Now()
		headway, err := call()
		switch {
		case err == nil:
			r.recovered(why, name)
			return nil
		case connector.IsFatal(err):
			return r.faultOf(name, err)
		case ctx.Err() != nil:
			return context.Canceled
		}
		if waits == nil || headway || time.Since(began) > time.Minute {
			waits = newBackOff()
		}
		select {
		case <-time.After(r.troubled(why, name, err, waits)):
		case <-ctx.Done():
			return context.Canceled
		}
	}
}

func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 1.5, RandomizationFactor: 0.2, MaxInterval: 5 * time.Second,
	}
}

// troubled reports a failure, and returns the wait before the next try.
func (r *route) troubled(why *trouble, name string, err error, waits backoff.BackOff) time.Duration {
	wait := waits.NextBackOff()
	why.Store(new(err.Error()))
	r.logger.Warn("failed; trying again", "with", name, "in", wait.Round(time.Millisecond), "error", err)
	return wait
}

func (r *route) recovered(why *trouble, name string) {
	if why.Swap(nil) != nil {
		r.logger.Info("working again", "with", name)
	}
}

func (r *route) faultOf(name string, err error) error {
	return fmt.Errorf("route %s: %s: %w", r.name, name, err)
}
