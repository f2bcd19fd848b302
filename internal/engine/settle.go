package engine

import (
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/plugs"
)

// Settle lets the senders have the output, tells the sources, counts the outcomes and frees the jobs.
func (g *group) Settle(failure error) error {
	p := g.partition
	if g.broken = failure != nil; g.broken {
		g.abandon()
	} else if observer := p.host.options.Observer; observer != nil && g.jobs() > 0 {
		observer.Committed(p.route.name, g.jobs(), time.Since(g.began))
	}
	p.undelivered.Release(exchange.Load{Bytes: g.heldBytes})
	g.releaseOutputs(g.recorded)
	g.settleJobs()
	p.timers.scheduled(g.earliest)

	g.reset()
	g.recorded, g.earliest = false, 0
	return g.spillMarks()
}

// releaseOutputs publishes the outputs that are in a log, and frees the others, which the transaction has if it is recorded.
func (g *group) releaseOutputs(recorded bool) {
	if !g.broken && recorded {
		for _, list := range g.transaction.Outputs {
			if to := g.targetOf(list.Sink); to.sink != nil {
				g.tally.sent = append(g.tally.sent, sentTo{to.name, len(list.Outputs)})
			}
		}
	}
	for _, o := range g.added {
		if o.inLog && !g.broken {
			o.to.sender.log.Publish(o.Segment)
		} else {
			o.Free(&g.partition.undelivered)
		}
	}
	g.arena.Reset()
	clear(g.added)
	g.added = g.added[:0]
}

// A tally is what one transaction adds to the route's counts.
type tally struct {
	read     int64
	outcomes [plugs.Outcomes]int64
	sent     []sentTo
}

type sentTo struct {
	sink    string
	outputs int
}

func (t *tally) moveTo(c *counts) {
	if t.read != 0 {
		c.read.Add(t.read)
	}
	for outcome, count := range t.outcomes {
		if count > 0 {
			c.outcomes[outcome].Add(count)
		}
	}
	for _, s := range t.sent {
		c.addSent(s.sink, s.outputs)
	}
	*t = tally{sent: t.sent[:0]}
}

// abandon turns every outcome into Left, as none of it could be stored.
func (g *group) abandon() {
	g.tally.sent = g.tally.sent[:0]
	for i := range g.counted {
		g.counted[i].outcomes = [plugs.Outcomes]int64{plugs.Left: int64(g.counted[i].jobs)}
	}
	g.charge(g.partition)
	g.added = append(g.added, g.outputs...)
	for i := 0; i < len(g.results); i++ {
		end := &g.results[i]
		if end.isInBacklog() {
			end.outcome, end.details = plugs.Left, &connector.Result{Outcome: plugs.Left, Parked: true}
			g.leave(nil, end.job)
		} else if end.details != notRunDetails {
			end.outcome, end.details = plugs.Left, nil
			g.leave(nil, end.job)
		}
		if s := end.job.extras().split; s != nil && !s.whole.extras().whole {
			s.whole.extra = &extra{whole: true}
			g.results = append(g.results, result{job: s.whole})
		}
	}
}

// settleJobs tells the sources. Whoever waits for the jobs finds them counted.
func (g *group) settleJobs() {
	p := g.partition
	for i := range g.counted {
		for outcome, jobs := range g.counted[i].outcomes {
			g.countOutcome(plugs.Outcome(outcome), jobs)
		}
	}
	for i := range g.results {
		end := &g.results[i]
		j := end.job
		if invariant.Enabled {
			invariant.Check(j.index >= 0, "a job is settled once")
		}
		if j.isPart() {
			continue
		}
		if j.origin.receipt != nil {
			j.origin.receipt.Settle(j.index, g.detailsOf(end))
		}
		j.index = -1
		g.countResult(end)
	}
	g.tally.moveTo(&p.route.counts)
	for i := range g.counted {
		g.counted[i].origin.intake.unsettled.Add(-int64(g.counted[i].jobs))
	}
	var done doneJobs
	for i := range g.results {
		if j := g.results[i].job; !j.isPart() {
			j.origin.intake.unsettled.Add(-1)
		}
		done.add(g.results[i].job)
	}
	done.moveTo(nil)
	p.settled.Announce()
}

// countResult adds a result to the tally, if it is one of the route's outcomes. A timer's call is read only as it
// ends, since it may prove to be stale.
func (g *group) countResult(end *result) {
	switch e := end.job.extras(); {
	case end.details == notRunDetails || end.isInBacklog() || e.edit != nil:
	case e.timer != nil && e.row == nil:
		g.tally.read++
		g.tally.outcomes[end.outcome]++
	default:
		g.countOutcome(end.outcome, 1)
	}
}

// countOutcome leaves out a message that is only repartitioned, as that is read again later.
func (g *group) countOutcome(outcome plugs.Outcome, jobs int64) {
	if outcome == plugs.Delivered && g.partition.repartitions() {
		g.tally.read -= jobs
	} else {
		g.tally.outcomes[outcome] += jobs
	}
}

func (g *group) detailsOf(end *result) *connector.Result {
	if end.details != nil {
		return end.details
	}
	g.plain = connector.Result{Outcome: end.outcome}
	return &g.plain
}
