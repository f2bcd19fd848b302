package kafka

import (
	"context"
	"time"
)

// outlast returns a context that ends after limit, or sooner once grace has passed since ctx ended.
func outlast(ctx context.Context, grace, limit time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithTimeout(context.Background(), limit)
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { forget(); cancel() }
}

// pause reports whether it waited for the whole time.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
