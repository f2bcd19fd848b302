package engine

import (
	"context"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/plugs"
)

// How much may wait in a partition, and who waits for room.

// setBudgets bounds what may wait. A source's partitions share a few times the route's own bounds on memory, as
// each makes its own commits, and a small queue makes them small.
func (p *partition) setBudgets(queue config.Queue) {
	const fullQueues = 3
	part := func(messages int, size plugs.Size) exchange.Load {
		share := func(whole plugs.Size) int { return int(min(whole, max(1, fullQueues*p.share(whole)))) }
		return exchange.Load{Count: share(plugs.Size(messages)), Bytes: share(size)}
	}
	p.queued.SetLimit(part(queue.Messages, queue.Size))
	p.undelivered.SetLimit(part(queue.Messages, queue.Size))
	parked := part(queue.ParkedMessages, queue.ParkedSize)
	p.parked.SetLimit(parked)
	p.parkedDisk.SetLimit(exchange.Load{Count: parked.Count, Bytes: int(p.share(queue.ParkedDisk))})
}

// share is a partition's part of an amount that is set for the whole route.
func (p *partition) share(amount plugs.Size) plugs.Size {
	if p.isLocal() {
		return amount
	}
	return amount / plugs.Size(max(1, p.route.sharing.Load()))
}

func (p *partition) full() bool { return p.queued.Full() || p.parked.Full() || p.undelivered.Full() }

// waitForRoom returns when the partition can take more, or when ctx ends.
func (p *partition) waitForRoom(ctx context.Context) {
	for p.full() && ctx.Err() == nil {
		for _, budget := range [...]*exchange.Budget{&p.queued, &p.parked, &p.undelivered} {
			_ = budget.WaitForRoom(ctx) // the loop sees that ctx has ended
		}
	}
}

// pace keeps the queues short while lanes and sinks keep up, so that messages are still in the processor's cache
// when their turn comes. Where lanes are slow the queue fills all the same, and lets other keys past. A durable
// run needs all its room to cover its syncs: that for output, and that for jobs which wait for their commit.
func (p *partition) pace(ctx context.Context, running *program, o *origin) {
	const shortQueue = 4096
	if p.durable && !o.onlyCounts() {
		return
	}
	count, size := p.share(plugs.Size(min(running.Queue.Messages/4, shortQueue))), p.share(running.Queue.Size/4)
	short := func() bool {
		load := p.queued.Load()
		if !p.durable {
			load = load.Plus(p.undelivered.Load())
		}
		return load.Count < max(int(count), 8*p.lanes.Count()) && load.Bytes < int(size)
	}
	if !short() {
		longest := 5 * time.Millisecond
		if !p.isLocal() {
			longest = 100 * time.Millisecond // partitions take turns on the cores
		}
		ctx, cancel := context.WithTimeout(ctx, longest)
		defer cancel()
		p.settled.Await(ctx, short)
	}
}

// waitForSinks holds a lane back while too much output is undelivered. It reports whether there is room.
func (p *partition) waitForSinks() bool {
	return !p.undelivered.Full() || p.undelivered.WaitForRoom(p.roomWait.Load().ctx) == nil
}

// A cancelable is a context with its cancel, so that both can be replaced at once.
type cancelable struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (p *partition) renewRoomWait() {
	ctx, cancel := context.WithCancel(p.broken)
	p.roomWait.Store(&cancelable{ctx, cancel})
}
