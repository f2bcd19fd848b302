package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// An intake is one way into a partition: from its source, from other routes, or for its own timers and replays.
type intake struct {
	partition  *partition
	redelivers bool // see connector.SourceTraits
	immutable  bool
	recaller   connector.Recaller // its source, if that is one
	trusted    bool               // its messages have passed the size limit once, and built-ins may have grown them since
	// left says that a stop cut a message short in prepare, which none after it may then overtake. A sender
	// that hands over has a flag of its own, as a reload can stop it while others go on.
	left      atomic.Bool
	unsettled atomic.Int64
	// lastQueued is closed when the lanes have the last batch that went to a goroutine of its own.
	lastQueued atomic.Pointer[chan struct{}]
}

func (in *intake) NewBatch() *connector.Batch { return sourceBatches.Get().(*connector.Batch) }

// Submit takes messages as far as the exchange: source → prepare → key, id → exchange.
func (in *intake) Submit(ctx context.Context, source *connector.Batch) error {
	return in.submit(ctx, source, &in.left)
}

func (in *intake) submit(ctx context.Context, source *connector.Batch, left *atomic.Bool) error {
	const worthAGoroutine = 32 << 10
	running := in.partition.program.Load()
	b := in.admit(ctx, source, running)
	if len(running.preparation) > 0 {
		in.awaitQueued()
		ended := in.identify(ctx, b, running, left)
		// Only now, as prepare may wait for room, and must not wait for its own.
		b.charge()
		in.partition.preparer.flush()
		in.queue(b, ended)
	} else if b.charge(); source.Parse == nil || b.load.Bytes < worthAGoroutine {
		in.awaitQueued()
		in.queue(b, in.identify(ctx, b, running, left))
	} else {
		queued := make(chan struct{})
		before := in.lastQueued.Swap(&queued)
		go func() {
			defer close(queued)
			ended := in.identify(ctx, b, running, left)
			if before != nil {
				<-*before
			}
			in.queue(b, ended)
		}()
	}
	return ctx.Err()
}

// awaitQueued waits until the lanes have every batch that was submitted.
func (in *intake) awaitQueued() {
	if queued := in.lastQueued.Load(); queued != nil {
		<-*queued
	}
}

// admit waits for room, and notes where the batch comes from.
func (in *intake) admit(ctx context.Context, source *connector.Batch, running *program) *batch {
	p := in.partition
	b := batches.Get().(*batch)
	b.source, b.budget = source, &p.queued
	o := in.newOrigin(source.Receipt)
	p.pace(ctx, running, o)
	p.waitForRoom(ctx)

	o.admitted = p.clock.Now()
	o.name, o.stream, o.progress = source.Origin, source.Stream, p.streams.begin(source)
	o.wantsReplies, o.collect, o.gate = source.WantsReplies, source.Collect, source.Gate
	if !source.Arrived.IsZero() {
		o.admitted = source.Arrived
	}
	b.origin = o
	in.unsettled.Add(int64(len(source.Inputs) + source.Unparsed.Records))
	return b
}

// parse has the source complete its batch, and makes a job of each input.
func (in *intake) parse(b *batch) {
	source := b.source
	if source.Parse != nil {
		most := len(source.Inputs) + source.Unparsed.Records
		source.Parse()
		in.unsettled.Add(int64(len(source.Inputs) - most))
		source.Unparsed.Records, source.Unparsed.Bytes = 0, 0
	}
	b.users.Store(int64(len(source.Inputs) + 1)) // one for each job, and one until it is queued
	if o := b.origin; o.progress != nil {
		o.span, o.contiguous = spanOf(source.Inputs)
	}
	b.jobs = slices.Grow(b.jobs, len(source.Inputs))[:len(source.Inputs)]
	clear(b.jobs)
	for i := range b.jobs {
		j, input := &b.jobs[i], &source.Inputs[i]
		j.arrived, j.message, j.origin, j.index, j.batch = input, &input.Message, b.origin, i, b
	}
}

// identify takes each input whose position is not finished already through prepare, key and id.
// It returns the results of those that get no further.
func (in *intake) identify(ctx context.Context, b *batch, running *program, left *atomic.Bool) (ended []result) {
	p := in.partition
	in.parse(b)
	ended = b.origin.progress.takeFinished(b)
	p.route.counts.read.Add(int64(len(b.jobs)))
	for i := range b.jobs {
		j := &b.jobs[i]
		switch {
		case left.Load() || j.arrived.Fault != nil && errors.Is(j.arrived.Fault, context.Canceled):
			ended = append(ended, result{job: j, outcome: plugs.Left})
		case j.arrived.Fault != nil:
			ended = append(ended, malformed(j, layout.StageSource, j.arrived.Fault))
		case len(j.message.Body()) > int(running.limits.MessageSize) && !in.trusted:
			ended = append(ended, malformed(j, layout.StageSource, running.limits.TooLarge(len(j.message.Body()))))
		case len(running.preparation) > 0 && j.arrived.Key == nil:
			ended = p.preparer.prepare(ctx, j, left, ended)
		default:
			if stage, err := running.identify(j); err != nil {
				ended = append(ended, malformed(j, stage, err))
			} else {
				b.items = p.appendItem(b.items, running, j)
			}
		}
	}
	return ended
}

func (in *intake) queue(b *batch, ended []result) {
	in.partition.end(ended...)
	in.partition.submit(b.items)
	b.release(1)
}

func (in *intake) newOrigin(receipt connector.Receipt) *origin {
	return &origin{intake: in, redelivers: in.redelivers, immutable: in.immutable, receipt: receipt, admitted: in.partition.clock.Now()}
}

// appendItem appends the job as the exchange takes it.
func (p *partition) appendItem(items []exchange.Item[*job], running *program, j *job) []exchange.Item[*job] {
	// Field by field, as a copy of a value that was just built waits for every store before it.
	made := itemOf(p, running.Unordered, j.key, j)
	items = slices.Grow(items, 1)[:len(items)+1]
	item := &items[len(items)-1]
	item.Key, item.Hash, item.Work = made.Key, made.Hash, j
	return items
}

// itemOf gives work its key's lane or, if it needs no order, spreads it over the lanes.
func itemOf[T any](p *partition, unordered bool, key []byte, work T) exchange.Item[T] {
	if unordered {
		const goldenRatio = 0x9e3779b97f4a7c15
		return exchange.Item[T]{Hash: p.spread.Add(goldenRatio), Work: work}
	}
	return exchange.Item[T]{Key: key, Hash: exchange.Hash(key), Work: work}
}
