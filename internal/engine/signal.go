package engine

import (
	"context"
	"sync/atomic"
)

// nudge wakes the one goroutine that reads the channel, unless it has a wake-up waiting already.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// A signal wakes whoever waits for a condition that may have changed.
type signal struct {
	waiting atomic.Pointer[chan struct{}]
}

// next returns a channel that the next announcement closes. It is taken before the condition is checked.
func (s *signal) next() <-chan struct{} {
	for {
		if waiting := s.waiting.Load(); waiting != nil {
			return *waiting
		}
		s.waiting.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (s *signal) announce() {
	if waiting := s.waiting.Swap(nil); waiting != nil {
		close(*waiting)
	}
}

// await waits for a condition whose changes are announced, and reports whether it came before ctx ended.
func (s *signal) await(ctx context.Context, condition func() bool) bool {
	for {
		changed := s.next()
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
