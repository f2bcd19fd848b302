package engine

import (
	"context"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/plugs"
)

// How much may wait in a route, and who waits for room.

// setBudgets bounds what may wait. Shards share a few times the route's own bounds, as each makes its own
// commits, and a small queue makes them small.
func (r *route) setBudgets(queue config.Queue) {
	const fullQueues = 3
	part := func(messages int, size plugs.Size) exchange.Load {
		share := func(whole plugs.Size) int { return int(min(whole, max(1, fullQueues*r.share(whole)))) }
		return exchange.Load{Count: share(plugs.Size(messages)), Bytes: share(size)}
	}
	r.queued.SetLimit(part(queue.Messages, queue.Size))
	r.undelivered.SetLimit(part(queue.Messages, queue.Size))
	r.parked.SetLimit(part(queue.ParkedMessages, queue.ParkedSize))
}

// share is a copy's part of memory that is set for the whole route.
func (r *route) share(memory plugs.Size) plugs.Size {
	if r.siblings == nil {
		return memory
	}
	return memory / plugs.Size(max(1, r.siblings.Load()))
}

func (r *route) full() bool { return r.queued.Full() || r.parked.Full() || r.undelivered.Full() }

// waitForRoom returns when the route can take more, or when ctx ends.
func (r *route) waitForRoom(ctx context.Context) {
	for r.full() && ctx.Err() == nil {
		for _, budget := range [...]*exchange.Budget{&r.queued, &r.parked, &r.undelivered} {
			_ = budget.WaitForRoom(ctx) // the loop sees that ctx has ended
		}
	}
}

// pace keeps the queues of a filter run short while lanes and sinks keep up, so that messages are still in the
// processor's cache when their turn comes. Where lanes are slow the queue fills all the same, and lets other
// keys past. A durable run needs the whole queue to cover its syncs.
func (r *route) pace(ctx context.Context, p *program) {
	const share, longest = 4, 5 * time.Millisecond
	short := func() bool {
		in, out := r.queued.Load(), r.undelivered.Load()
		return in.Count+out.Count < max(p.Queue.Messages/share, 8*r.lanes.Count()) && in.Bytes+out.Bytes < int(p.Queue.Size)/share
	}
	if !r.durable && !short() {
		ctx, cancel := context.WithTimeout(ctx, longest)
		defer cancel()
		r.await(ctx, short)
	}
}

// waitForSinks holds a lane back while too much output is undelivered. It reports whether there is room.
func (r *route) waitForSinks() bool {
	return !r.undelivered.Full() || r.undelivered.WaitForRoom(r.patience.Load().ctx) == nil
}

// patience lasts for as long as lanes may wait for their sinks.
type patience struct {
	ctx context.Context
	end context.CancelFunc
}

func (r *route) renewPatience() {
	ctx, end := context.WithCancel(r.broken)
	r.patience.Store(&patience{ctx, end})
}

// park moves a job that waits for a retry out of its batch, so that the batch and its room can be reused.
func (r *route) park(j *job) *job {
	detached := j.detach(&r.parked)
	j.release()
	return detached
}
