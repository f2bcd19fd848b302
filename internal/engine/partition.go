package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/backlog"
	"github.com/pluglane/pluglane/internal/commit"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/signal"
	"github.com/pluglane/pluglane/kv"
)

// A partition is a set of lanes with their state and their committer. It works for a route, which has a local
// one and one for each connector.Partition that its source runs.
type partition struct {
	route    *route
	host     *Host
	spec     *connector.Partition // as the source gave it, or for the local one the host
	logger   *slog.Logger
	clock    exchange.Clock
	space    layout.Route
	durable  bool
	program  atomic.Pointer[program]
	troubles troubles

	// stopping ends when the partition is to take no more messages, and broken when it can finish none.
	stopping, broken context.Context
	stop, abandon    context.CancelCauseFunc

	handedOver, internal *intake // for other routes; for timers, replays and edits
	timerOrigin          origin  // of the calls that a lane makes for due timers
	preparer             preparer
	lanes                *exchange.Lanes[*job]
	backlog              *backlog.Set
	committer            *commit.Committer[finished]
	gate                 *readGate
	group                *group
	shared               *commit.Buffer[finished] // for all that does not end in a lane
	streams              streams
	timers               timers
	watermark            *watermark // nil unless the route has `time`
	// ordersTimers is false in a filter run of stored input on event time. No one waits for such a run's timers,
	// so each fires with its key's next message or at the end, and they are kept only in their keys' lists.
	ordersTimers bool
	replayer     replayer

	// The budgets are the back-pressure. Sources wait while any of the first three is full; see room.go.
	queued exchange.Budget // jobs, from their admission until they are counted, settled or parked
	parked exchange.Budget // jobs in memory whose key waits for a retry, and those read from a backlog
	// undelivered is output in memory until its sink has it, and changed state until it is committed. Lanes wait for it too.
	undelivered exchange.Budget
	parkedDisk  exchange.Budget            // the backlogs of lanes and sinks; while it is full, stuck work stays in memory
	roomWait    atomic.Pointer[cancelable] // ends the lanes' wait for room in undelivered, when they are to close

	settled      signal.Signal // after each commit and each delivery, and when a batch is freed
	spread       atomic.Uint64 // see itemOf
	sleepers     atomic.Int32  // lanes and preparers that wait in sleep, whose jobs only the clock can move; see isQuiet
	cachePerLane atomic.Int64
	resizing     atomic.Bool

	endBackground context.CancelFunc
	background    sync.WaitGroup

	mu      invariant.Mutex[invariant.Route]
	sources []*source // the one that runs, last, after those that reloads have replaced
	senders map[string]*sender
	closed  bool
	edits   sync.WaitGroup // that are on their way into the lanes
}

func (r *route) newPartition(stopping context.Context, spec *connector.Partition) *partition {
	p := &partition{
		route: r, host: r.host, spec: spec, logger: r.logger, clock: r.host.options.Clock,
		space:   layout.Route{Space: kv.Space{Store: commit.Store{Backend: spec.Backend}, Prefix: spec.Prefix}},
		durable: r.host.durable, senders: map[string]*sender{},
	}
	if spec.Name != "" {
		p.logger = r.logger.With("partition", spec.Name)
	}
	p.stopping, p.stop = context.WithCancelCause(stopping)
	p.broken, p.abandon = context.WithCancelCause(context.Background())
	p.troubles.logger = p.logger
	p.handedOver = &intake{partition: p, redelivers: p.durable, trusted: true}
	p.internal = &intake{partition: p, redelivers: true, trusted: true}
	p.timerOrigin = *p.internal.newOrigin(nil)
	p.preparer.runner.partition, p.preparer.skips = p, make(chan chan<- struct{})
	p.streams = streams{partition: p, byName: map[string]*progress{}}
	p.timers = timers{partition: p, order: p.space.Rows(layout.TimerOrder), woken: make(chan struct{}, 1), queued: map[string]bool{}}
	p.replayer = replayer{partition: p, wanted: make(chan struct{}, 1), caughtUp: make(chan struct{}), running: map[string]bool{}}
	p.renewRoomWait()
	return p
}

func (p *partition) isLocal() bool      { return p == p.route.local }
func (p *partition) repartitions() bool { return p.spec.Repartition != nil }

// laneCount gives one lane to a partition that only passes its messages on.
func (p *partition) laneCount(running *program) int {
	if p.repartitions() {
		return 1
	}
	return LaneCount(running.Route)
}

// start runs a partition for its first program, with no source yet. Its backlog and its replays, which are
// older than anything new, are queued first.
func (p *partition) start(first *program) {
	p.lanes = exchange.NewLanes(p.laneCount(first), exchange.LanesConfig[*job]{
		NewWorker: p.newLane, Park: p.park, Spill: p.spill, Clock: p.clock,
	})
	p.group = &group{partition: p, sweeps: map[string]sweep{}}
	p.group.gatherer, _ = p.spec.Backend.(connector.Gatherer)
	p.gate = newReadGate(p.spec.Backend)
	p.committer = commit.New(p.gate, p.group, p.fail)
	p.shared = p.committer.NewBuffer()
	p.takeUp(first)
	go p.committer.Run()
	p.resumeBacklog()

	ctx, cancel := context.WithCancel(p.stopping)
	p.endBackground = cancel
	if w := p.watermark; w != nil {
		if len(w.earlier) == 0 {
			w.catchUp()
		}
		w.followSilence(ctx)
	}
	p.timers.wake()
	p.background.Go(func() { p.timers.run(ctx) })
	p.background.Go(func() {
		p.replayer.replayAll(p.stopping)
		close(p.replayer.caughtUp)
		p.replayer.run(ctx)
	})
}

// takeUp makes a program the partition's. Each lane changes over before its next message.
func (p *partition) takeUp(next *program) {
	lanes := p.laneCount(next)
	p.setBudgets(next.Queue)
	p.cachePerLane.Store(int64(max(int(next.file.Host.StateCache)/lanes, 4*cellOverhead)))
	// Changing one sink can take long, and no other old sink may meanwhile get what was admitted for its replacement.
	var changed []*target
	for _, t := range next.targets {
		if t.sender != nil && t.sender.sink != t.sink {
			t.sender.leave()
			changed = append(changed, t)
		}
	}
	p.program.Store(next)
	for _, t := range changed {
		t.sender.changeSink(t.sink, next.file)
	}
	// Resizing also waits for the attempts that could still add to those senders' logs.
	stranded := p.strandedSenders(next)
	if lanes != p.lanes.Count() || len(stranded) > 0 {
		p.replaceLanes(lanes)
	}
	for _, s := range stranded {
		s.dismiss(next.file.Host.StopTimeout)
	}
}

// replaceLanes waits for the attempts that are running, and has all that the lanes hold stored for the new ones.
func (p *partition) replaceLanes(count int) {
	p.resizing.Store(true)
	p.roomWait.Load().cancel()
	p.lanes.Resize(count, func() {
		_ = p.committer.Flush() // a failure has stopped the partition
		p.resizing.Store(false)
		p.renewRoomWait()
	})
}

// fail stops the partition at once. The local one stops the host too; a source starts its own again.
func (p *partition) fail(err error) {
	p.abandon(err)
	p.stop(err)
	if p.isLocal() {
		p.host.Fail(err)
	}
}

// end records the results of jobs that reached no lane.
func (p *partition) end(results ...result) {
	if len(results) > 0 {
		var done doneJobs
		f := p.shared.Open()
		for _, end := range results {
			f.add(end, &done)
		}
		p.shared.Close()
		done.moveTo(nil)
		p.committer.Kick()
	}
}
