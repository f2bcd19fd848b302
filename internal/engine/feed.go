package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
)

// A feed is one way into a route: its source, the routes that feed it, or its own timers and replays. It
// is the connector.Intake of a source.
type feed struct {
	route      *route
	redelivers bool
	immutable  bool
	trusted    bool // its messages have passed the size limit once, and built-ins may have grown them since
	// left says that a stop cut a message short in prepare, which none after it may then overtake.
	left      atomic.Bool
	unsettled atomic.Int64

	source  connector.Source
	name    string
	ready   atomic.Bool
	trouble atomic.Pointer[string]
	cancel  context.CancelFunc
	ended   chan struct{}
	closed  atomic.Bool
}

func (f *feed) NewBatch() *connector.Batch { return sourceBatches.Get().(*connector.Batch) }
func (f *feed) Full() bool                 { return f.route.full() }

func (f *feed) Ready(ready bool) {
	if f.ready.Store(ready); ready {
		f.trouble.Store(nil)
	}
}

func (f *feed) Progress(stream string) (uint64, []byte) {
	return f.route.streams.named(stream).watermark()
}

// start runs the source, once the one that it replaces, if any, has had all its inputs settled. Before
// that, the new one could deliver again what is still under way.
func (f *feed) start(replaced *feed) {
	r := f.route
	ctx, cancel := context.WithCancel(r.stopping)
	f.cancel, f.ended = cancel, make(chan struct{})
	r.host.sources.Add(1)
	go func() {
		defer r.host.sourceEnded()
		defer close(f.ended)
		<-r.replayer.caughtUp
		if replaced != nil {
			replaced.cancel()
			<-replaced.ended
			if !r.await(ctx, func() bool { return replaced.unsettled.Load() == 0 }) {
				return
			}
			replaced.close()
		}
		if f.source == nil {
			return
		}
		err := r.retry(ctx, &f.trouble, f.name, func() error {
			err := f.source.Run(ctx, f)
			if err != nil {
				f.ready.Store(false)
			}
			return err
		})
		switch {
		case err == nil || errors.Is(err, context.Canceled):
		case r.shard != nil:
			r.fail(err)
		case r.program.Load().file.Finite():
			// What was read before the fault is finished as at the end of the input.
			r.host.failure.CompareAndSwap(nil, &err)
		default:
			r.host.Fail(err)
		}
	}()
}

func (f *feed) close() {
	if f.closed.Swap(true) || f.source == nil {
		return
	}
	if err := f.source.Close(); err != nil {
		f.route.logger.Warn("closing the source failed", "source", f.name, "error", err)
	}
}

func errandJob(key []byte, e *errand) *job {
	input := new(connector.Input)
	return &job{arrived: input, message: &input.Message, key: key, errand: e}
}

// submitErrands queues jobs that are not messages from a source, each behind its key's messages.
func (f *feed) submitErrands(ctx context.Context, receipt connector.Receipt, jobs ...*job) {
	if len(jobs) > 0 {
		f.route.waitForRoom(ctx)
		f.queueErrands(receipt, jobs...)
	}
}

func (f *feed) queueErrands(receipt connector.Receipt, jobs ...*job) {
	r := f.route
	o := &origin{feed: f, receipt: receipt, admitted: r.clock.Now()}
	items := make([]exchange.Item[*job], len(jobs))
	for i, j := range jobs {
		j.origin, j.index, j.budget = o, i, &r.queued
		r.queued.Add(j.load())
		items[i] = exchange.Item[*job]{Key: j.key, Hash: exchange.Hash(j.key), Work: j}
		if j.mend != nil {
			// The key's hash leads to its lane; another name there is another queue, which is not parked.
			items[i].Key = append([]byte("edit of "), j.key...)
		}
	}
	f.unsettled.Add(int64(len(jobs)))
	r.lanes.Submit(o.admitted, items...)
}

// nudge wakes the one goroutine that reads the channel, unless it has a wake-up waiting already.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// A signal wakes whoever waits for a condition that may have changed.
type signal struct {
	waiting atomic.Pointer[chan struct{}]
}

// next returns a channel that the next announcement closes. It is taken before the condition is checked.
func (s *signal) next() <-chan struct{} {
	for {
		if waiting := s.waiting.Load(); waiting != nil {
			return *waiting
		}
		s.waiting.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (s *signal) announce() {
	if waiting := s.waiting.Swap(nil); waiting != nil {
		close(*waiting)
	}
}
