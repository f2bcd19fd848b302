package engine

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/settings"
	"github.com/pluglane/pluglane/plugs"
)

// A lane is the exchange's worker: it has its own instance of each plug, and the state of its keys.
type lane struct {
	runner
	bound  []*target // of each of the attempt's messages; nil where it goes to no sink
	copies []outputCopy

	done  doneJobs
	ended int // jobs, since it was idle

	prefetched int // see prefetch.go
}

// An outputCopy is for a further sink of `to`. Each has its own, as Admit may change the message.
type outputCopy struct {
	to      *target
	message plugs.Message
}

func (p *partition) newLane(number int) exchange.Worker[*job] {
	return &lane{runner: runner{partition: p, lane: number, buffer: p.committer.NewBuffer(), state: newStateCache(p)}}
}

// Run is given the first job of a key. If that has to wait for long, it begins the key's backlog.
func (l *lane) Run(j *job, number int) exchange.Next {
	l.done.moveTo(j.batch)
	if j.extra != nil && j.extra.backlog != nil {
		return l.runBacklog(j)
	}
	next := l.runJob(j)
	if next.Again && !next.Uncounted {
		l.partition.startBacklog(j, number)
	}
	return next
}

// runJob runs a job, after those of its key's timers that are due before it.
func (l *lane) runJob(j *job) exchange.Next {
	p := l.partition
	if !p.waitForSinks() {
		return requeue()
	}
	running := p.program.Load()
	l.use(running, running.stages)
	l.state.trim(l.buffer)
	l.state.expect(j)
	if p.watermark != nil && j.extras().edit == nil {
		if next := l.fireDueTimers(j); next.Again {
			return next
		}
	}
	return l.attemptJob(j)
}

// attemptJob takes a message on from the exchange: incoming → handler → outgoing → commit, or else retry with
// the key parked → dead letter.
func (l *lane) attemptJob(j *job) exchange.Next {
	p := l.partition
	if r := j.extras().retries; r != nil && r.skipped != nil {
		defer close(r.skipped)
		l.fail(j, r.skippedFailure())
		return exchange.Next{}
	}

	verdict, err := l.enter(j, j.extras().retries.nextAttempt())
	if verdict == plugs.Pass {
		verdict, err = plugs.PassOrReject(l.bind())
	}
	if verdict == plugs.Pass {
		l.commit()
		return exchange.Next{}
	}

	l.abort(verdict, err)
	switch {
	case verdict == plugs.Requeue && err != nil:
		l.waitForHost(err)
		return requeue()
	case verdict == plugs.Requeue || l.state.err != nil:
		return requeue()
	case verdict == plugs.Retry && p.host.interrupted.Load():
		return untilClosed
	case verdict == plugs.Retry:
		if wait, again := l.retryAfter(j.retries(), err); again {
			return exchange.Next{Again: true, After: wait, Reason: j.extra.retries.last.Err}
		}
	}
	l.fail(j, l.failure(verdict, err))
	return exchange.Next{}
}

// enter runs the stages, if the source's gate lets the job in.
func (l *lane) enter(j *job, number int) (verdict plugs.Verdict, err error) {
	if gate := j.origin.gate; gate != nil {
		verdict = gate(j.index)
	}
	if verdict == plugs.Pass {
		return l.run(j, number, &l.scratch)
	}
	if verdict != plugs.Repeat {
		return verdict, nil
	}
	// A forged repeat must not be given the first one's reply, so the stages that verify still run.
	all := l.stages
	l.stages = throughLastVerifier(all)
	verdict, err = l.run(j, number, &l.scratch)
	l.stages = all
	if verdict == plugs.Pass {
		l.abort(plugs.Requeue, nil)
		l.messages, l.repeated = l.messages[:0], true
	}
	return verdict, err
}

// requeue waits a moment of random length, so that two attempts that met do not meet again.
func requeue() exchange.Next {
	return exchange.Next{Again: true, Uncounted: true, After: 100*time.Microsecond + rand.N(time.Millisecond)}
}

// untilClosed parks a key of lanes that are about to close.
var untilClosed = exchange.Next{Again: true, Uncounted: true, After: time.Hour}

// bind finds each output's sink, and checks now what that sink could otherwise only refuse later.
func (l *lane) bind() error {
	l.stageName, l.bound, l.copies = layout.StageOutput, l.bound[:0], l.copies[:0]
	for i := range l.messages {
		message, to, alsoTo := &l.messages[i], l.program.to, l.program.alsoTo
		if name := message.Field(plugs.KindDestination); len(name) > 0 && !l.partition.repartitions() {
			alsoTo = nil
			if to = l.program.destinations[string(name)]; to == nil {
				return fmt.Errorf("the route has no destination %.80q; %s", name, settings.Suggest(fmt.Sprintf("%.80s", name), l.program.destinationNames))
			}
		} else if to == nil && !l.program.replies {
			return fmt.Errorf("the message names no destination, and the route has no `to`")
		}
		l.bound = append(l.bound, to)
		if to == nil {
			continue
		}
		if len(message.ID()) == 0 && (to.needsIDs() || slices.ContainsFunc(alsoTo, (*target).needsIDs)) {
			message.SetID(l.deriveID(0, i))
		}
		if l.repliesWith(message) {
			l.reply(message)
		}
		for _, other := range alsoTo {
			l.copies = append(l.copies, outputCopy{other, *message})
			l.stamp(other, &l.copies[len(l.copies)-1].message, i)
			if err := other.admit(&l.copies[len(l.copies)-1].message, l.job.key, l); err != nil {
				return err
			}
		}
		l.stamp(to, message, i)
		if err := to.admit(message, l.job.key, l); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) reply(message *plugs.Message) {
	if collect := l.job.origin.collect; collect != nil {
		collect(l.job.index, message)
	} else {
		l.replies = append(l.replies, message.Clone())
	}
}

func (l *lane) repliesWith(message *plugs.Message) bool {
	return l.job.origin.wantsReplies && len(message.Field(plugs.KindDestination)) == 0
}

// commit puts all that the attempt did into the lane's buffer while that is open, so that it is stored whole.
func (l *lane) commit() {
	l.open = l.buffer.Open()
	for i, to := range l.bound {
		if message := &l.messages[i]; to != nil {
			l.open.output(to, l.job.key, message)
		} else if l.repliesWith(message) {
			l.reply(message)
		}
	}
	for i := range l.copies {
		l.open.output(l.copies[i].to, l.job.key, &l.copies[i].message)
	}
	clear(l.copies)
	l.state.commit(l.open)
	l.commitEffects()
	end := result{job: l.job, outcome: l.Outcome()}
	if l.stale && l.job.extra.row == nil {
		end = notRun(l.job)
	} else if l.job.origin.wantsReplies && (l.replies != nil || l.remembered > 0) {
		end.details = &connector.Result{Outcome: end.outcome, Replies: l.replies}
		if l.remembered > 0 {
			end.details.RememberedUntil = l.Now().Add(l.remembered)
		}
	}
	l.closeBuffer(end)
}

func (l *lane) fail(j *job, failure *connector.Failure) {
	// A timer whose call has failed for good is over too.
	if l.job = j; j.extras().timer != nil {
		_, _ = l.takeTimer() // an error has stopped the partition
	}
	l.open = l.buffer.Open()
	l.state.commit(l.open)
	l.closeBuffer(failed(j, failure))
}

// closeBuffer adds the job's result, and calls the committer if the buffer holds much.
func (l *lane) closeBuffer(end result) {
	const manyResults, manyBytes = 1024, 256 << 10
	f := l.open
	f.add(end, &l.done)
	l.ended++
	full := l.ended%manyResults == 0
	if f.uncharged.Bytes >= manyBytes {
		f.charge(l.partition)
		full = true
	}
	l.open = nil
	l.buffer.Close()
	if full {
		l.partition.committer.Kick()
		// Where lanes hold every core, the committer, the sinks and the source would otherwise run only once
		// the lanes are empty, and the cores would then wait for them.
		runtime.Gosched()
	}
}

// Idle has what the lane has finished committed now.
func (l *lane) Idle() {
	l.idle()
	l.ended = 0
	l.state.forgetAhead()
	l.done.moveTo(nil)
	l.partition.committer.Kick()
}

func (l *lane) Close() {
	l.Idle()
	l.closePlugs()
	if l.partition.resizing.Load() {
		l.state.close()
	}
}
