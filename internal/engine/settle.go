package engine

import (
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// settle tells the sources, counts the outcomes and frees the jobs.
func (g *group) settle() {
	r := g.route
	var counts [plugs.Outcomes]int64
	var held *batch // consecutive jobs mostly share a batch, which is told of them all at once
	var heldFeed *feed
	var heldJobs int
	flush := func() {
		if heldJobs > 0 {
			heldFeed.unsettled.Add(-int64(heldJobs))
			held.release(heldJobs)
		}
	}
	for i := range g.endings {
		end := &g.endings[i]
		j := end.job
		if j.isPart() {
			j.release()
			continue
		}
		if j.origin.receipt != nil {
			j.origin.receipt.Settle(j.index, g.resultOf(end))
		}
		if end.result != skipped && g.counts(end) {
			counts[end.outcome]++
		}
		if j.batch == nil {
			j.origin.feed.unsettled.Add(-1)
			j.release()
			continue
		}
		if j.batch != held {
			flush()
			held, heldFeed, heldJobs = j.batch, j.origin.feed, 0
		}
		heldJobs++
	}
	for outcome, count := range counts {
		if count > 0 {
			r.counts.outcomes[outcome].Add(count)
		}
	}
	flush()
	r.settled.announce()
}

// counts reports whether an ending is one of the route's outcomes. A timer's call is read only as it
// ends, since it may prove to be stale; a message that is only rekeyed is read again later.
func (g *group) counts(end *ending) bool {
	switch j, r := end.job, g.route; {
	case j.errand != nil && j.mend != nil:
		return false
	case j.firing() != nil:
		r.counts.read.Add(1)
	case r.rekeys() && end.outcome == plugs.Delivered:
		r.counts.read.Add(-1)
		return false
	}
	return true
}

func (g *group) resultOf(end *ending) *connector.Result {
	if end.result != nil {
		return end.result
	}
	g.plain = connector.Result{Outcome: end.outcome}
	return &g.plain
}
