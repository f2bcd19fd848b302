package engine

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/plugs"
)

// Counts are what has happened to messages. Once nothing is under way, the outcomes add up to Read.
type Counts struct {
	Read     int64 // timers' calls included
	Outcomes [plugs.Outcomes]int64
	Retries  int64
	Refused  int64 // outputs that became dead letters after their message was counted as delivered
	Lost     int64 // messages that a broker removed before they were read; not part of Read
}

type counts struct {
	read, retries, refused, lost atomic.Int64
	outcomes                     [plugs.Outcomes]atomic.Int64
	sent                         sync.Map // an *atomic.Int64 by the sink's name
}

func (c *counts) addSent(sink string, outputs int) {
	count, found := c.sent.Load(sink)
	if !found {
		count, _ = c.sent.LoadOrStore(sink, new(atomic.Int64))
	}
	count.(*atomic.Int64).Add(int64(outputs))
}

func (c *counts) snapshot() (s Counts) {
	for outcome := range s.Outcomes {
		s.Outcomes[outcome] = c.outcomes[outcome].Load()
	}
	s.Read, s.Retries, s.Refused, s.Lost = c.read.Load(), c.retries.Load(), c.refused.Load(), c.lost.Load()
	return s
}

// A RouteStatus is how a route stands, over all its partitions.
type RouteStatus struct {
	Route      *config.Route
	Counts     Counts
	Sent       map[string]int64 // outputs that each sink has taken
	Lanes      int
	Partitions []string // the source's partitions that this host runs
	// Ready says that the source is connected, or that there is none.
	Ready bool
	// Troubles says why the source ("from") or a sink (by its name) is being retried, and why a
	// part of the source ("from PART"), a retry in "prepare" or the host itself ("host") holds messages up.
	Troubles map[string]string
	// Parked and Undelivered include what waits on disk behind stuck keys, which is OnDisk.
	Queued, Parked, Undelivered, OnDisk exchange.Load
}

// Plan returns the plan that runs.
func (h *Host) Plan() *Plan { return h.current.Load().plan }

// Status tells of each route, upstream first.
func (h *Host) Status() (statuses []RouteStatus) {
	current := h.current.Load()
	for _, settings := range current.plan.File.Order {
		r := current.routes[settings.Name]
		s := RouteStatus{Route: settings, Counts: r.counts.snapshot(), Lanes: r.local.lanes.Count(), Troubles: map[string]string{}}
		s.Sent = map[string]int64{}
		for sink, count := range r.counts.sent.Range {
			s.Sent[sink.(string)] = count.(*atomic.Int64).Load()
		}
		for _, p := range r.partitions() {
			p.addStatus(&s)
		}
		slices.Sort(s.Partitions)
		statuses = append(statuses, s)
	}
	return statuses
}

func (p *partition) addStatus(s *RouteStatus) {
	onDisk := p.backlog.Load()
	s.Queued, s.Parked = s.Queued.Plus(p.queued.Load()), s.Parked.Plus(p.parked.Load()).Plus(onDisk)
	s.Undelivered, s.OnDisk = s.Undelivered.Plus(p.undelivered.Load()), s.OnDisk.Plus(onDisk)
	noteSilence(s, hostTrouble, "the store", p.committer.BusySince())
	p.troubles.addTo(s.Troubles)
	source := p.source()
	if source != nil {
		source.troubles.addTo(s.Troubles)
	}
	if p.isLocal() {
		s.Ready = source == nil || source.connector == nil || source.ready.Load()
	} else {
		s.Partitions = append(s.Partitions, p.spec.Name)
	}
	for name, each := range p.allSenders() {
		p.mu.Lock()
		to := each.sink
		p.mu.Unlock()
		noteSilence(s, name, to.settings.String(), to.busySince.Load())
		to.troubles.addTo(s.Troubles)
		if k := each.keyed.Load(); k != nil {
			onDisk = k.backlog.Load()
			s.Undelivered, s.OnDisk = s.Undelivered.Plus(onDisk), s.OnDisk.Plus(onDisk)
		}
	}
}

// noteSilence shows a call that has neither failed nor returned for long.
func noteSilence(s *RouteStatus, name, with string, since *time.Time) {
	const long = 5 * time.Second
	if since != nil && time.Since(*since) > long {
		s.Troubles[name] = fmt.Sprintf("%s has not answered for %s", with, time.Since(*since).Round(time.Second))
	}
}

// WaitingKeys visits each key of a route that has unfinished messages; and, with its sink's name, each whose
// output waits alone for a retry. The visit must be quick.
func (h *Host) WaitingKeys(route string, visit func(key exchange.Backlog, sink string)) {
	r := h.current.Load().routes[route]
	if r == nil {
		return
	}
	for _, p := range r.partitions() {
		p.eachWaitingKey(visit)
	}
}

// eachWaitingKey reports unordered work under the empty key, and not under the random one that its backlog has on disk.
func (p *partition) eachWaitingKey(visit func(key exchange.Backlog, sink string)) {
	p.lanes.Inspect(func(key exchange.Backlog) {
		if p.backlog.Describe(&key); p.program.Load().Unordered {
			key.Key = nil
		}
		visit(key, "")
	})
	for name, s := range p.allSenders() {
		if k := s.keyed.Load(); k != nil {
			k.lanes.Inspect(func(key exchange.Backlog) {
				if k.backlog.Describe(&key); k.isUnordered() {
					key.Key = nil
				}
				if key.Failures > 0 {
					visit(key, name)
				}
			})
		}
	}
}

// Quiet reports whether nothing can happen until the clock moves or a source submits something. Work moves
// on while this looks, so only the same answer twice, with the same counts, can be trusted.
func (h *Host) Quiet() bool {
	for _, r := range h.current.Load().routes {
		if !r.local.isQuiet() {
			return false
		}
	}
	return true
}

func (p *partition) isQuiet() bool {
	quiet, waiting := true, 0
	p.lanes.Inspect(func(b exchange.Backlog) {
		quiet = quiet && b.Due.After(p.clock.Now())
		waiting += b.Items
	})
	// Flushing waits out a commit that is under way, which may yet schedule a timer.
	quiet = quiet && p.committer.Flush() == nil && !p.timers.isBusy() && p.undelivered.Load().Count == 0
	unsettled := p.internal.unsettled.Load() + p.unsettledInputs()
	return quiet && (unsettled <= int64(waiting) || p.sleepers.Load() > 0)
}
