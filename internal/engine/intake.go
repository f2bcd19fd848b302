package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// Submit takes messages as far as the exchange: source → prepare → key, id → exchange.
func (f *feed) Submit(ctx context.Context, source *connector.Batch) error {
	r := f.route
	p := r.program.Load()
	b := f.admit(ctx, source, p)
	defer b.release(1)

	var ended []ending
	for i := range b.jobs {
		j := &b.jobs[i]
		switch {
		case f.left.Load():
			ended = append(ended, ending{job: j, outcome: plugs.Left})
		case j.arrived.Fault != nil:
			ended = append(ended, failure(j, connector.Malformed, layout.StageSource, 1, j.arrived.Fault))
		case len(j.message.Body()) > int(p.limits.MessageSize) && !f.trusted:
			ended = append(ended, failure(j, connector.Malformed, layout.StageSource, 1, p.limits.TooLarge(len(j.message.Body()))))
		case j.arrived.Key != nil:
			j.key = j.arrived.Key
			b.items = append(b.items, r.item(p, j))
		case len(p.preparation) > 0:
			ended = r.preparer.prepare(ctx, p, j, ended)
		default:
			if stage, err := p.identify(j); err != nil {
				ended = append(ended, failure(j, connector.Malformed, stage, 1, err))
			} else {
				b.items = append(b.items, r.item(p, j))
			}
		}
	}
	// Only now, as prepare may wait for room, and must not wait for its own.
	if b.charge(); len(p.preparation) > 0 {
		r.preparer.flush()
	}
	r.ledger.end(ended...)
	r.lanes.Submit(r.clock.Now(), b.items...)
	return ctx.Err()
}

// admit waits for room, and makes a job of each input whose position is not finished already. The batch
// has a user for each job, and one for the caller.
func (f *feed) admit(ctx context.Context, source *connector.Batch, p *program) *batch {
	r := f.route
	b := batches.Get().(*batch)
	b.source, b.budget = source, &r.queued
	r.pace(ctx, p)
	r.waitForRoom(ctx)

	o := &origin{
		feed: f, name: source.Origin, stream: source.Stream, progress: r.streams.begin(source),
		receipt: source.Receipt, wantsReplies: source.WantsReplies, admitted: r.clock.Now(),
	}
	o.collector, _ = source.Receipt.(connector.Collector)
	b.jobs = slices.Grow(b.jobs, len(source.Inputs))
	for i := range source.Inputs {
		input := &source.Inputs[i]
		b.jobs = append(b.jobs, job{arrived: input, message: &input.Message, origin: o, index: i, batch: b})
	}
	skipped := o.progress.takeFinished(b)
	b.users.Store(int64(len(b.jobs) + len(skipped) + 1))
	f.unsettled.Add(int64(len(b.jobs) + len(skipped)))
	r.counts.read.Add(int64(len(b.jobs)))
	r.ledger.end(skipped...)
	return b
}

// pace keeps the queues of a filter run short while lanes and sinks keep up, so that messages are still in the
// processor's cache when their turn comes. Where lanes are slow the queue fills all the same, and lets other
// keys past. A durable run needs the whole queue to cover its syncs.
func (r *route) pace(ctx context.Context, p *program) {
	const share, longest = 4, 5 * time.Millisecond
	short := func() bool {
		in, out := r.queued.Load(), r.undelivered.Load()
		return in.Count+out.Count < max(p.Queue.Messages/share, 8*r.lanes.Count()) && in.Bytes+out.Bytes < int(p.Queue.Size)/share
	}
	if !r.durable && !short() {
		ctx, cancel := context.WithTimeout(ctx, longest)
		defer cancel()
		r.await(ctx, short)
	}
}

// waitForRoom returns when the route can take more, or when ctx ends.
func (r *route) waitForRoom(ctx context.Context) {
	for r.full() && ctx.Err() == nil {
		for _, budget := range [...]*exchange.Budget{&r.queued, &r.parked, &r.undelivered} {
			_ = budget.WaitForRoom(ctx) // the loop sees that ctx has ended
		}
	}
}

func (r *route) full() bool { return r.queued.Full() || r.parked.Full() || r.undelivered.Full() }

// item is the job as the exchange takes it.
func (r *route) item(p *program, j *job) exchange.Item[*job] {
	if p.Unordered {
		const goldenRatio = 0x9e3779b97f4a7c15
		return exchange.Item[*job]{Hash: r.spread.Add(goldenRatio), Work: j}
	}
	return exchange.Item[*job]{Key: j.key, Hash: exchange.Hash(j.key), Work: j}
}

// identify reads the job's key and id. If it cannot, it names the stage that failed.
func (p *program) identify(j *job) (stage string, err error) {
	key, err := p.keyOf(j.message)
	if err != nil {
		return layout.StageKey, err
	}
	if j.key = key; p.checkKey != nil {
		if err := p.checkKey(key, &j.arrived.Message); err != nil {
			return layout.StageKey, err
		}
	}
	if !p.ID.IsZero() {
		id, err := j.message.Identity(p.ID)
		if err != nil {
			return layout.StageID, err
		}
		if len(id) > 0 {
			j.message.SetID(id)
		}
	}
	return "", nil
}

func (p *program) keyOf(message *plugs.Message) ([]byte, error) {
	key := []byte{}
	for i, selector := range p.Key {
		part, err := message.Identity(selector)
		switch {
		case err != nil:
			return nil, err
		case len(part) == 0 && p.DefaultKey != "":
			return p.defaultKey, nil
		case len(part) == 0:
			return nil, fmt.Errorf("the message has no key: %s is missing, empty or null, and the route has no default_key", selector)
		case len(key)+len(part) > int(p.limits.KeySize):
			return nil, fmt.Errorf("the key is longer than the limit of %s (limits.key_size)", p.limits.KeySize)
		case len(p.Key) == 1:
			return part, nil
		}
		if key = append(message.Buffer(len(key)+2*len(part)+1), key...); i > 0 {
			key = append(key, '|')
		}
		for _, c := range part {
			if c == '|' || c == '\\' {
				key = append(key, '\\')
			}
			key = append(key, c)
		}
	}
	return key, nil
}
