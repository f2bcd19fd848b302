package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/plugs"
)

// await waits for a condition that commits and deliveries bring about, and reports whether it came.
func (r *route) await(ctx context.Context, condition func() bool) bool {
	return r.settled.await(ctx, condition)
}

// unfinished counts the jobs that have no outcome yet. A job moves from the first budget to the second.
func (r *route) unfinished() int { return r.queued.Load().Count + r.parked.Load().Count }

// finish runs the route to its end: until all is done or, once it is stopping, for a short while more.
// Nothing may feed it any longer.
func (r *route) finish() {
	r.mu.Lock()
	r.closed = true
	feeds := slices.Clone(r.feeds)
	r.mu.Unlock()
	for _, f := range feeds {
		<-f.ended
	}
	r.errands.Wait()
	idle := func() bool { return r.unfinished() == 0 }
	r.await(r.stopping, idle)
	r.endBackground()
	r.background.Wait()
	if r.await(r.stopping, idle) && r.stopping.Err() == nil {
		// A filter run has no later one to leave its timers to, so the end of its input ends them.
		by := uint64(never - 1)
		if r.durable {
			by = uint64(r.clock.Now().UnixMilli())
		}
		r.timers.fire(r.stopping, r.internal, by)
	}
	// Delivering can make more output, in dead letters.
	r.await(r.stopping, func() bool { return idle() && r.undelivered.Load().Count == 0 })

	r.drainLanes()
	r.drainOutlets()
	_ = r.ledger.do(func(g *group) { g.last = true }) // a failure has been reported
	r.preparer.attempt.closePlugs()
	for _, f := range feeds {
		f.close()
	}
	r.stop(nil)
}

func (r *route) drainLanes() {
	ctx, cancel := context.WithTimeout(r.broken, r.program.Load().file.Host.StopTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, r.patience.Load().end)()
	var left []ending
	for _, j := range r.lanes.Close(ctx) {
		left = append(left, ending{job: j, outcome: plugs.Left})
	}
	r.ledger.end(left...)
	_ = r.ledger.flush() // a failure has been reported
}

func (r *route) drainOutlets() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	timeout := r.program.Load().file.Host.StopTimeout
	defer context.AfterFunc(r.stopping, func() { time.AfterFunc(timeout, cancel) })()
	// Dead letters go last, as the other sinks may add to them.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(r.outlets)), func(name string) bool { return name == config.SinkDeadLetter })
	if r.outlets[config.SinkDeadLetter] != nil {
		names = append(names, config.SinkDeadLetter)
	}
	for _, name := range names {
		o := r.outlets[name]
		o.stop(ctx, true)
		r.closeSink(o.target)
		switch unsent := o.unsent(); {
		case unsent == 0 || r.host.readerGone.Load():
		case r.durable:
			r.logger.Warn("output is kept for the next run", "sink", o.target.settings.String(), "messages", unsent)
		default:
			r.fail(fmt.Errorf("route %s: stopped with %d messages not written to %s", r.name, unsent, o.target.settings))
		}
	}
}
