package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/commit"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/plugs"
)

// A preparer runs a route's prepare list, on instances of its own and on its sources' goroutines.
type preparer struct {
	mu     invariant.Mutex[invariant.Prepare]
	runner runner
	ready  []exchange.Item[*job]
	since  time.Time // when the first of those became ready
	// skips ends a wait for a retry with a dead letter. The channel that it brings is closed once that is made.
	// A nil one only ends the wait.
	skips chan chan<- struct{}
}

// prepareTrouble is the name in RouteStatus.Troubles of a retry that holds up the source.
const prepareTrouble = "prepare"

// prepare runs the list on a job, retrying in place so that the source's order holds. What comes out waits
// for flush; the jobs that end here are appended to ended.
func (pr *preparer) prepare(ctx context.Context, j *job, left *atomic.Bool, ended []result) []result {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	r := &pr.runner
	p := r.partition
	// A prepared message may be far larger than its input, or slow to make.
	if len(pr.ready) > 0 && (p.full() || time.Since(pr.since) > commit.Linger) {
		pr.submit()
		p.end(ended...)
		ended = nil
		pr.unlockDuring(func() { p.waitForRoom(ctx) })
	}
	arena := &r.scratch
	if j.batch.preparedBytes < mostPreparedBytes {
		arena = &j.batch.source.Arena
	}
	var tries retries
	for number := 1; ; number++ {
		running := p.program.Load() // a reload during a wait has closed the modules of the one before
		r.use(running, running.preparation)
		verdict, err := r.run(j, number, arena)
		if verdict == plugs.Pass {
			break
		}
		r.abort(verdict, err)
		goOn := !p.host.interrupted.Load()
		switch {
		case verdict == plugs.Reject:
			return append(ended, failed(j, r.failure(verdict, err)))
		case verdict == plugs.Requeue:
			if number--; err != nil {
				r.waitForHost(err)
				goOn = ctx.Err() == nil
			}
		case goOn:
			wait, again := r.retryAfter(&tries, err)
			if !again {
				return append(ended, failed(j, r.failure(verdict, err)))
			}
			// What came before must not wait with it.
			pr.submit()
			p.end(ended...)
			ended = nil
			pr.unlockDuring(func() { goOn = pr.waitForRetry(ctx, wait, &tries) })
		}
		if tries.skipped != nil {
			p.end(failed(j, tries.skippedFailure()))
			close(tries.skipped)
			return ended
		}
		if !goOn {
			left.Store(true)
			return append(ended, result{job: j, outcome: plugs.Left})
		}
	}
	running := r.program
	r.commitEffects()
	if len(r.messages) == 0 {
		return append(ended, result{job: j, outcome: plugs.Dropped})
	}
	if b := j.batch; len(r.messages) == 1 && arena != &r.scratch {
		b.prepared = slices.Grow(b.prepared, len(b.jobs)-len(b.prepared)) // at once, as jobs point into it
		b.prepared = append(b.prepared, r.messages[0])
		j.message = &b.prepared[len(b.prepared)-1]
		b.preparedBytes += j.message.Size()
		stage, err := running.identify(j)
		return pr.queue(running, j, stage, err, ended)
	}
	return pr.pass(running, j, ended)
}

// waitForRetry reports whether the wait came to its end.
func (pr *preparer) waitForRetry(ctx context.Context, wait time.Duration, tries *retries) (waited bool) {
	p := pr.runner.partition
	p.troubles.causes.Store(prepareTrouble, tries.last.Err.Error())
	defer p.troubles.causes.Delete(prepareTrouble)
	waited, tries.skipped = p.sleep(ctx, wait, pr.skips)
	return waited
}

// unlockDuring lets other sources use the preparer during a wait. One that waited for the lock could not be stopped.
func (pr *preparer) unlockDuring(wait func()) {
	pr.mu.Unlock()
	defer pr.mu.Lock()
	wait()
}

// mostPreparedBytes is how much a batch holds of what prepare makes. Beyond it, jobs are detached.
const mostPreparedBytes = 1 << 20

// queue takes a job with the result of identifying it.
func (pr *preparer) queue(running *program, j *job, stage string, err error, ended []result) []result {
	if err != nil {
		end := malformed(j, stage, err)
		end.details.Failure.Verified = running.isVerified(j, len(running.preparation))
		return append(ended, end)
	}
	if len(pr.ready) == 0 {
		pr.since = time.Now()
	}
	pr.ready = pr.runner.partition.appendItem(pr.ready, running, j)
	return ended
}

// pass makes a detached job of each message that came out of the attempt.
func (pr *preparer) pass(running *program, whole *job, ended []result) []result {
	p, messages := pr.runner.partition, pr.runner.messages
	defer whole.release()
	var parts *split
	if len(messages) > 1 {
		parts = &split{whole: whole.detach(&p.queued), parts: len(messages), unsettled: len(messages)}
		parts.result.Outcome = plugs.Dropped
	}
	for i := range messages {
		draft := *whole
		draft.message = &messages[i]
		stage, err := running.identify(&draft)
		if parts != nil {
			// A part is its own message from here on, so that replaying one does not repeat the others.
			draft.extra = &extra{split: parts, part: i}
			part := *whole.arrived
			part.Message, part.Key = messages[i], draft.key
			draft.arrived, draft.message = &part, &part.Message
		}
		if j := draft.detach(&p.queued); parts != nil && whole.origin.progress.hasPart(whole.arrived.To, i) {
			ended = append(ended, notRun(j))
		} else {
			ended = pr.queue(running, j, stage, err, ended)
		}
	}
	return ended
}

func (pr *preparer) flush() {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	pr.submit()
	pr.runner.idle()
}

func (pr *preparer) submit() {
	pr.runner.partition.submit(pr.ready)
	clear(pr.ready)
	pr.ready = pr.ready[:0]
}

// sleep waits on the partition's clock, and reports whether it did so to the end, or which skip ended it.
func (p *partition) sleep(ctx context.Context, d time.Duration, skips <-chan chan<- struct{}) (slept bool, skip chan<- struct{}) {
	woken := make(chan struct{})
	stop := p.clock.AfterFunc(d, func() {
		p.sleepers.Add(-1)
		close(woken)
	})
	p.sleepers.Add(1)
	select {
	case <-woken:
		return true, nil
	case skip = <-skips:
		slept = skip == nil
	case <-ctx.Done():
	}
	if stop() {
		p.sleepers.Add(-1)
	}
	return slept, skip
}
