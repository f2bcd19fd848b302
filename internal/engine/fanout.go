package engine

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
)

// A fanOut delivers an outlet's output to a connector.ConcurrentSink. It is the worker of lanes of its own,
// so a key whose output fails is parked there, as one whose message fails is in the route.
type fanOut struct {
	*outlet
	sending, waiting context.Context // of the calls that are under way, and of those that wait for a turn
	// Outputs that have failed get half of the turns at most, so that calls that time out leave some for other keys.
	turns, retryTurns *semaphore.Weighted
	// failures is spent by each call that fails. While it is empty nothing is tried again, so that a receiver
	// that is down is not asked once for every key.
	failures    *rate.Limiter
	failingKeys atomic.Int64
}

// A send is one output in a parcel of its own, so that it leaves memory and the store whatever others wait for.
type send struct {
	parcel *parcel
	output []connector.Output
	waits  *backoff.ExponentialBackOff // nil until it has failed
}

// fanOut is the goroutine of an outlet whose sink takes keys side by side.
func (o *outlet) fanOut(ctx context.Context, sink connector.ConcurrentSink) (err error) {
	calls, unordered := sink.Concurrency()
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	f := &fanOut{
		outlet: o, sending: ctx, waiting: waiting,
		turns: semaphore.NewWeighted(int64(calls)), retryTurns: semaphore.NewWeighted(int64(calls+1) / 2),
		failures: rate.NewLimiter(rate.Limit(calls), 2*calls),
	}
	// Far more lanes than calls, so that a slow call seldom holds up another key.
	lanes := exchange.NewLanes(512+calls, exchange.LanesConfig[*send]{NewWorker: func(int) exchange.Worker[*send] { return f }})
	o.lanes.Store(lanes)
	for err = o.load(); err == nil && len(o.parcels) > 0; err = o.load() {
		var items []exchange.Item[*send]
		if items, err = f.split(unordered || o.route.program.Load().Unordered); err != nil {
			break
		}
		lanes.Submit(time.Now(), items...)
	}
	if err != nil || o.isLeaving() {
		stopWaiting()
	}
	var left []*parcel
	for _, s := range lanes.Close(waiting) {
		left = append(left, s.parcel)
	}
	return cmp.Or(err, o.unpackInOrder(left))
}

// split makes a send of each output of the outlet's delivery, in the store too.
func (f *fanOut) split(unordered bool) (items []exchange.Item[*send], err error) {
	defer f.finishDelivery()
	f.writes.Reset()
	outputs := f.outputs
	for _, whole := range f.parcels {
		for i, output := range outputs[:whole.count] {
			s := &send{parcel: parcelOfOne(whole.first+uint64(i), &output)}
			if s.output, err = s.parcel.unpack(nil, nil); err != nil {
				return nil, err
			}
			s.output[0].Done, s.output[0].Refusal = output.Done, output.Refusal
			if f.route.undelivered.Add(s.parcel.load()); whole.count > 1 {
				f.store(&f.writes, s.parcel)
			}
			items = append(items, itemOf(f.route, unordered, s.output[0].Key, s))
		}
		outputs = outputs[whole.count:]
	}
	return items, f.write(&f.writes, nil)
}

// Run makes one try at an output.
func (f *fanOut) Run(s *send, attempt int) exchange.Next {
	if s.waits != nil {
		// Waiting here for a turn would hold up the other keys of the lane.
		if f.failures.Tokens() < 1 || !f.retryTurns.TryAcquire(1) {
			return exchange.Next{Again: true, Uncounted: true, After: s.waits.NextBackOff()}
		}
		defer f.retryTurns.Release(1)
	}
	if err := f.offer(s); err != nil {
		return exchange.Next{Again: true, After: f.setBack(s, err)}
	}
	if s.waits != nil && f.failingKeys.Add(-1) == 0 {
		f.route.recovered(&f.trouble, f.target.settings.String())
	}
	s.output[0].Retries = attempt - 1
	var writes kv.Writes
	f.unstore(&writes, s.parcel)
	if err := f.write(&writes, s.output); err != nil {
		f.route.fail(err)
	}
	f.route.undelivered.Release(s.parcel.load())
	f.route.settled.announce()
	return exchange.Next{}
}

func (*fanOut) Idle()  {}
func (*fanOut) Close() {}

func (f *fanOut) offer(s *send) error {
	if s.output[0].Done {
		return nil
	}
	if err := f.turns.Acquire(f.waiting, 1); err != nil {
		return err
	}
	defer f.turns.Release(1)
	return f.target.sink.Send(f.sending, s.output)
}

// setBack reports a failure, and returns how long its key is to wait.
func (f *fanOut) setBack(s *send, err error) time.Duration {
	const untilClosed = time.Hour
	name := f.target.settings.String()
	switch {
	case connector.IsFatal(err):
		f.route.fail(f.route.faultOf(name, err))
		return untilClosed
	case f.waiting.Err() != nil:
		return untilClosed
	}
	if f.failures.Allow(); s.waits == nil {
		s.waits = newBackOff()
		f.failingKeys.Add(1)
	}
	return f.route.troubled(&f.trouble, name, err, s.waits)
}
