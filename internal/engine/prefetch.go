package engine

import (
	"hash/maphash"

	"github.com/pluglane/pluglane/dedup"
	"github.com/pluglane/pluglane/internal/cacheline"
)

// A lane would spend much of its time waiting for memory: for jobs and messages that another core has
// written, and for each key's state. One after another those waits add up, so the lane first reads them for
// several jobs in tight loops, where they overlap. The sums only keep the compiler from dropping the reads.

const mostPrefetched = 32 // more would only cost an allocation

// Prefetch implements exchange.Prefetcher.
func (l *lane) Prefetch(jobs []*job) {
	var sum int
	for _, j := range jobs {
		if j.batch == nil { // a timer or a backlog may have no message
			return
		}
	}
	for _, j := range jobs {
		sum += len(j.key) + int(j.arrived.To) + len(j.message.Body())
	}
	for _, j := range jobs {
		sum += j.message.Prefetch()
	}
	l.prefetched = sum + l.state.prefetch(jobs) + l.prefetchMarks(jobs)
}

func (l *lane) prefetchMarks(jobs []*job) int {
	if l.program == nil || l.program.idMarks == nil {
		return 0
	}
	ids := make([]dedup.ID, 0, mostPrefetched)
	for _, j := range jobs {
		ids = append(ids, j.digest)
	}
	return l.program.idMarks.Prefetch(ids)
}

type jobCell struct {
	job  *job
	hash uint64
	cell *cell
}

// prefetch reads, for the key of each job, the cell that attempts have lately begun with and the one after it.
func (c *stateCache) prefetch(jobs []*job) (sum int) {
	if c.recent.count == 0 {
		return 0
	}
	ahead := c.aheadRoom[:min(len(jobs), mostPrefetched)]
	for i := range ahead {
		ahead[i].job, ahead[i].hash = jobs[i], c.firstHash+maphash.Bytes(c.seed, jobs[i].key)
	}
	for i := range ahead {
		sum += int(c.recent.home(ahead[i].hash).hash)
	}
	cells := make([]*cell, 0, 2*mostPrefetched)
	for i := range ahead {
		if ahead[i].cell = c.recent.likely(ahead[i].hash); ahead[i].cell != nil {
			cells = append(cells, ahead[i].cell)
		}
	}
	for _, first := range cells {
		sum += int(first.generation) + len(first.value)
	}
	for _, first := range cells {
		if first.next != nil {
			cells = append(cells, first.next)
		}
	}
	for _, each := range cells {
		sum += int(each.generation) + cacheline.Touch(each.value)
	}
	c.ahead, c.firstKnown = ahead, false
	return sum
}

// expect spares a job's first look-up if prefetch has made it. Jobs run in about the order in which they were shown.
func (c *stateCache) expect(j *job) {
	c.expected = nil
	for i := range c.ahead {
		if c.ahead[i].job == j {
			c.expected = c.ahead[i].cell
			copy(c.ahead[1:i+1], c.ahead)
			c.ahead = c.ahead[1:]
			return
		}
	}
}

// forgetAhead lets go of the jobs, and so of their batches.
func (c *stateCache) forgetAhead() {
	clear(c.aheadRoom[:])
	c.ahead, c.expected = nil, nil
}
