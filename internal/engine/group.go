package engine

import (
	"slices"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A group is the attempts of one commit. It turns them into a transaction, and settles them once that is
// stored. It belongs to the committer's goroutine.
type group struct {
	partition *partition
	gatherer  connector.Gatherer // the backend, if it is one
	finished
	transaction *connector.Transaction
	recorded    bool            // the results are in the transaction
	added       []targetSegment // that are in the transaction
	streams     []*progress     // that have finished positions in it
	earliest    uint64          // due time of the timers set in it, or 0
	began       time.Time
	tally       tally
	broken      bool // a commit has failed, so nothing more can be stored

	sweeps  map[string]sweep // by module
	scratch []byte
	arena   plugs.Arena
	plain   connector.Result

	prefetched int
}

// TakeResults leaves the buffer only what its attempts have written.
func (g *group) TakeResults(f *finished) {
	f.charge(g.partition)
	g.results, g.outputs = append(g.results, f.results...), append(g.outputs, f.outputs...)
	g.counted, g.spans = append(g.counted, f.counted...), append(g.spans, f.spans...)
	g.heldBytes += f.heldBytes
	f.resetResults()
}

// Take empties a buffer into the group.
func (g *group) Take(f *finished, transaction *connector.Transaction) {
	p := g.partition
	g.TakeResults(f)
	for _, n := range f.journals {
		g.addEntries(n.journal, n.entries)
	}
	transaction.Writes.Add(&f.writes)
	// The lanes wait meanwhile, so the cells are loaded in a loop whose waits overlap; see prefetch.go.
	for _, c := range f.cells {
		g.prefetched += len(c.key) + int(c.commit)
	}
	for _, c := range f.cells {
		c.commit, c.changed = p.committer.Stored()+1, false
		if !c.isTimerList() || !p.durable {
			g.scratch = c.store(transaction.Writes, p.space, g.scratch)
		}
		if c.isTimer() {
			g.reschedule(transaction.Writes, c)
		}
	}
	f.reset()
}

// Record adds to the transaction what follows from each result, and the outputs. If the backend has refused
// some of those, it exchanges them for their dead letters.
func (g *group) Record(transaction *connector.Transaction) error {
	g.transaction = transaction
	if g.recorded {
		g.removeRefused()
	} else {
		g.recorded, g.began = true, time.Now()
		g.recordCounted()
		g.recordResults()
		g.recordProgress()
	}
	g.charge(g.partition)
	return g.addOutputs()
}

func (g *group) recordResults() {
	writes := g.transaction.Writes
	for i := 0; i < len(g.results); i++ { //nolint:intrange // The last part of a message appends the whole.
		end := &g.results[i]
		j := end.job
		if j.submission != nil && end.outcome != plugs.Left {
			j.submission.unfinished--
		}
		if j.isPart() {
			g.recordPart(end)
			continue
		}
		if end.outcome == plugs.Left {
			continue
		}
		if j.origin.progress != nil {
			j.origin.progress.finish(g, j.span())
		}
		if row := j.extras().row; row != nil {
			writes.Delete(row)
		}
		if end.outcome == plugs.Failed && j.origin.receipt != nil { // its sender may be told the reason
			end.details.Failure.Err = g.partition.program.Load().file.Environment.Error(end.details.Failure.Err)
		}
		told := j.origin.receipt != nil && j.origin.receipt.Record(j.index, g.detailsOf(end), writes)
		// A failure with no stage gets no dead letter; see recordPart.
		if end.outcome == plugs.Failed && end.details.Failure.Stage != "" {
			g.reportFailure(j, end.details.Failure, told)
		}
	}
	for i := range g.results {
		if g.results[i].outcome == plugs.Left {
			g.leave(writes, g.results[i].job)
		}
	}
}

// recordProgress adds what follows from all the results together.
func (g *group) recordProgress() {
	writes := g.transaction.Writes
	for _, n := range g.journals {
		if len(n.entries) > 0 {
			n.journal.Record(writes, n.entries)
		}
	}
	if w := g.partition.watermark; w != nil {
		w.record(writes, g.partition.durable)
		g.transaction.Latest = w.finished
	}
	for _, stream := range g.streams {
		g.transaction.Finished = append(g.transaction.Finished, stream.record(writes))
	}
	g.streams = g.streams[:0]
}

// recordPart notes that one part of a split message is finished, so that a crash does not run it again.
func (g *group) recordPart(end *result) {
	j, s, writes := end.job, end.job.extra.split, g.transaction.Writes
	// The outcome of the whole is the weightiest of its parts'.
	weight := [plugs.Outcomes]int{plugs.Dropped: 0, plugs.Duplicate: 1, plugs.Delivered: 2, plugs.Failed: 3, plugs.Left: 4}
	if weight[end.outcome] > weight[s.result.Outcome] {
		s.result.Outcome = end.outcome
	}
	if end.details != nil {
		s.result.Replies = append(s.result.Replies, end.details.Replies...)
		if until := end.details.RememberedUntil; until.After(s.result.RememberedUntil) {
			s.result.RememberedUntil = until
		}
	}
	if end.outcome == plugs.Failed {
		g.reportFailure(j, end.details.Failure, false)
		// With no stage, as the part has the dead letter.
		s.result.Failure = new(*end.details.Failure)
		s.result.Failure.Stage = ""
	}
	if end.outcome != plugs.Left {
		j.origin.progress.finishPart(writes, j.arrived.To, j.extra.part)
	}
	if s.unsettled--; s.unsettled == 0 {
		if s.result.Outcome != plugs.Left {
			j.origin.progress.forgetParts(writes, j.arrived.To, s.parts)
		}
		s.whole.extra = &extra{whole: true}
		g.results = append(g.results, result{s.whole, s.result.Outcome, &s.result})
	}
}

// addOutputs appends each segment to its log, or for a transactional sink gives its outputs to the backend.
func (g *group) addOutputs() error {
	t := g.transaction
	first := len(g.added)
	g.added, g.outputs = append(g.added, g.outputs...), g.outputs[:0]
	for i := first; i < len(g.added); i++ {
		o := &g.added[i]
		if o.inLog = o.needsLog(); o.inLog {
			o.to.sender.log.Append(t.Writes, o.Segment)
			continue
		}
		if last := len(t.Outputs) - 1; last < 0 || t.Outputs[last].Sink != o.to.admitter {
			// The list of an earlier transaction lends its memory.
			t.Outputs = slices.Grow(t.Outputs, 1)[:last+2]
			t.Outputs[last+1] = connector.SinkOutputs{Sink: o.to.admitter, Outputs: t.Outputs[last+1].Outputs[:0]}
		}
		var err error
		list := &t.Outputs[len(t.Outputs)-1]
		if list.Outputs, err = o.Unpack(list.Outputs, &g.arena); err != nil {
			return err
		}
	}
	return nil
}

// targetOf returns the target of some of the transaction's outputs.
func (g *group) targetOf(sink connector.Admitter) *target {
	return g.added[slices.IndexFunc(g.added, func(o targetSegment) bool { return o.to.admitter == sink })].to
}

func (g *group) removeRefused() {
	for i := range g.transaction.Outputs {
		list := &g.transaction.Outputs[i]
		to := g.targetOf(list.Sink)
		list.Outputs = slices.DeleteFunc(list.Outputs, func(output connector.Output) bool {
			if output.Refusal != nil {
				g.reportRefusal(g.transaction.Writes, to.name, &output)
			}
			return output.Refusal != nil
		})
	}
}
