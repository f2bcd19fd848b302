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

// isIdle reports whether every job has its outcome. The counts are read in the order in which a job moves:
// queued, parked, into a backlog, and parked again when it is read from there. So parked is read twice. A job that
// is only counted leaves the queue before its commit.
func (p *partition) isIdle() bool {
	return p.queued.Load().Count == 0 && p.parked.Load().Count == 0 && p.backlog.Load().Count == 0 && p.parked.Load().Count == 0 &&
		p.unsettledInputs() == 0
}

func (p *partition) unsettledInputs() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	unsettled := p.handedOver.unsettled.Load()
	for _, s := range p.sources {
		unsettled += s.unsettled.Load()
	}
	return unsettled
}

// finish runs the partition to its end: until all is done or, once it is stopping, for a short while more.
// Nothing may feed it any longer.
func (p *partition) finish() {
	p.mu.Lock()
	p.closed = true
	sources := slices.Clone(p.sources)
	p.mu.Unlock()
	for _, s := range sources {
		<-s.ended
	}
	p.edits.Wait()
	p.settled.Await(p.stopping, p.isIdle)
	p.endBackground()
	p.background.Wait()
	if p.settled.Await(p.stopping, p.isIdle) && p.stopping.Err() == nil {
		if p.watermark != nil {
			p.watermark.catchUp()
		}
		// A filter run has no later one to leave its timers to, so the end of its input ends them.
		p.timers.fire(p.stopping, !p.durable)
	}
	for _, s := range p.allSenders() {
		s.stopLingering()
	}
	// Delivering can make more output, in dead letters.
	p.settled.Await(p.stopping, func() bool { return p.isIdle() && p.undelivered.Load().Count == 0 })

	p.drainLanes()
	p.drainSenders()
	p.committer.Close()
	p.gate.close()
	p.preparer.runner.closePlugs()
	for _, s := range sources {
		s.close()
	}
	p.stop(nil)
}

func (p *partition) drainLanes() {
	ctx, cancel := context.WithTimeout(p.broken, p.program.Load().file.Host.StopTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, p.roomWait.Load().cancel)()
	var left []result
	for _, j := range p.lanes.Close(ctx) {
		if j.extras().backlog == nil {
			left = append(left, result{job: j, outcome: plugs.Left})
		}
	}
	p.leaveBacklog()
	p.end(left...)
	_ = p.committer.Flush() // a failure has been reported
}

func (p *partition) drainSenders() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	timeout := p.program.Load().file.Host.StopTimeout
	defer context.AfterFunc(p.stopping, func() { time.AfterFunc(timeout, cancel) })()
	for _, s := range p.sendersInOrder() {
		s.stop(ctx)
		switch unsent := s.unsent(); {
		case unsent == 0 || p.host.readerGone.Load():
		case p.durable:
			p.logger.Warn("output is kept for the next run", "sink", s.sink.settings.String(), "messages", unsent)
		default:
			p.fail(fmt.Errorf("route %s: stopped with %d messages not written to %s", p.route.name, unsent, s.sink.settings))
		}
	}
}

// sendersInOrder has that of the dead letters last, as the others may add to them.
func (p *partition) sendersInOrder() (ordered []*sender) {
	senders := p.allSenders()
	for _, name := range slices.Sorted(maps.Keys(senders)) {
		if name != config.SinkDeadLetter {
			ordered = append(ordered, senders[name])
		}
	}
	if letters := senders[config.SinkDeadLetter]; letters != nil {
		ordered = append(ordered, letters)
	}
	return ordered
}
