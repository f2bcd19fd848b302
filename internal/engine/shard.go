package engine

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// RunShard runs a copy of the route, with the shard's own store and source, until ctx ends or it fails.
func (f *feed) RunShard(ctx context.Context, shard connector.Shard) error {
	parent := f.route
	r := parent.host.newRoute(ctx, parent.name, layout.Route{Space: shard.Space})
	r.shard, r.counts, r.logger = &shard, parent.counts, parent.logger.With("shard", shard.Name)
	r.siblings = new(atomic.Int64)
	if err := parent.addShard(r); err != nil {
		r.stop(err)
		return err
	}
	<-r.stopping.Done()
	// Out of the list first, so that no reload reaches a copy that is closing.
	parent.host.programs.Lock()
	parent.mu.Lock()
	delete(parent.shards, r)
	parent.shareMemory()
	parent.mu.Unlock()
	// A reload would close the modules, of which a lane may yet need its first instance.
	for _, module := range r.program.Load().plan.Modules {
		if plug, holds := module.NewPlug().(io.Closer); holds {
			defer plug.Close()
		}
	}
	parent.host.programs.Unlock()
	r.finish()
	if err := context.Cause(r.broken); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (r *route) addShard(shard *route) error {
	r.host.programs.Lock()
	defer r.host.programs.Unlock()
	running := r.program.Load()
	if running.From == nil {
		return errStopped // a reload has taken the source away
	}
	p, err := shard.newProgram(running.plan, r.host.current.Load().routes)
	if err != nil {
		return err
	}
	shard.start(p)
	shard.begin()
	shard.feedFrom(shard.shard.Source, running.From.Settings)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shards[shard] = true
	r.shareMemory()
	r.sharded.Store(true)
	return nil
}

// shareMemory divides the route's memory among its shards. Those that only rekey keep no state, and do not
// count. The caller holds mu.
func (r *route) shareMemory() {
	stateful := slices.DeleteFunc(slices.Collect(maps.Keys(r.shards)), (*route).rekeys)
	for shard := range r.shards {
		shard.siblings.Store(int64(len(stateful)))
		shard.setBudgets(shard.program.Load().Queue)
	}
}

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

// copies returns the route and its shards.
func (r *route) copies() []*route {
	r.mu.Lock()
	defer r.mu.Unlock()
	copies := []*route{r}
	for shard := range r.shards {
		copies = append(copies, shard)
	}
	return copies
}

// AwaitOutput waits until the sinks have all the output that is committed by now, or ctx ends.
func (f *feed) AwaitOutput(ctx context.Context) error {
	r := f.route
	r.mu.Lock()
	outlets := maps.Clone(r.outlets)
	r.mu.Unlock()
	letters := outlets[config.SinkDeadLetter]
	delete(outlets, config.SinkDeadLetter)
	if err := r.awaitOutlets(ctx, slices.Collect(maps.Values(outlets))...); err != nil || letters == nil {
		return err
	}
	// Dead letters go last, as the other sinks may add to them.
	return r.awaitOutlets(ctx, letters)
}

// awaitOutlets watches the outbox, which also holds what a route that is fed has taken but not finished.
func (r *route) awaitOutlets(ctx context.Context, outlets ...*outlet) error {
	ends := make([][]byte, len(outlets))
	noteEnds := func(*group) {
		for i, o := range outlets {
			ends[i] = o.outbox.Key(layout.Number(o.next))
		}
	}
	err := r.ledger.do(noteEnds)
	// A source that is being closed may ask too. Nothing more is delivered then.
	finished := errors.Is(err, errStopped)
	if finished {
		noteEnds(nil)
		err = context.Cause(r.broken)
	}
	for i := 0; err == nil && i < len(outlets); {
		waiting := false
		err = r.space.Scan(outlets[i].outbox.Prefix, ends[i], func(_, _ []byte) bool { waiting = true; return false })
		if !waiting {
			i++
			continue
		}
		if finished {
			return errors.New("output is still waiting for a sink")
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
