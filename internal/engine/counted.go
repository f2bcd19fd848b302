package engine

import "github.com/pluglane/pluglane/plugs"

// counted is the results of some jobs of one batch, from which nothing follows but the counts and the stream's
// positions. A lane frees such jobs itself, so the queue stays short however long a commit takes.
type counted struct {
	origin     *origin
	submission *submission
	outcomes   [plugs.Outcomes]int64
	jobs       int
}

// countedSize is about what such a result takes until its commit.
const countedSize = 16

// onlyCounts reports whether nobody is told of a job's outcome, and it would come again if its commit failed.
func (o *origin) onlyCounts() bool { return o.receipt == nil && o.redelivers }

// add adds a result, and gives its job to done if it is only counted.
func (f *finished) add(end result, done *doneJobs) {
	j := end.job
	if end.details != nil || end.outcome == plugs.Left || j.extra != nil || !j.origin.onlyCounts() {
		f.results = append(f.results, end)
		return
	}
	last := len(f.counted) - 1
	if last < 0 || f.counted[last].origin != j.origin || f.counted[last].submission != j.submission {
		f.counted, last = append(f.counted, counted{origin: j.origin, submission: j.submission}), last+1
	}
	f.counted[last].outcomes[end.outcome]++
	f.counted[last].jobs++
	if j.origin.progress != nil {
		f.spans = append(f.spans, j.span())
	}
	f.hold(countedSize)
	done.add(j)
}

// doneJobs are those of one batch that need their memory no more. The batch is told of them all at once.
type doneJobs struct {
	batch *batch
	count int
}

func (d *doneJobs) add(j *job) {
	if j.batch == nil {
		j.release()
		return
	}
	d.moveTo(j.batch)
	d.count++
}

// moveTo frees the jobs, unless they are of that batch.
func (d *doneJobs) moveTo(next *batch) {
	if d.batch == next {
		return
	}
	if d.count > 0 {
		d.batch.release(d.count)
	}
	d.batch, d.count = next, 0
}

// recordCounted finishes the positions. Those of a whole batch are one span, which spares sorting them.
func (g *group) recordCounted() {
	for i := range g.counted {
		g.counted[i].origin.recording += g.counted[i].jobs
	}
	spans := g.spans
	for i := range g.counted {
		c := &g.counted[i]
		if c.submission != nil {
			c.submission.unfinished -= c.jobs
		}
		if o := c.origin; o.progress != nil {
			if o.recording == o.contiguous {
				o.progress.finish(g, o.span)
			} else {
				o.progress.finish(g, spans[:c.jobs]...)
			}
			spans = spans[c.jobs:]
		}
	}
	for i := range g.counted {
		g.counted[i].origin.recording = 0
	}
}

// jobs counts those that have a result.
func (f *finished) jobs() int {
	jobs := len(f.results)
	for i := range f.counted {
		jobs += f.counted[i].jobs
	}
	return jobs
}
