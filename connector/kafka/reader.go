package kafka

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/pluglane/pluglane/connector"
)

// A reader submits one partition's records, and goes on where it was if it is run again.
type reader struct {
	stream string
	decode func(*record, *connector.Input)
	next   int64 // the offset after the last that was submitted

	// The latest gap: offsets that hold markers, aborted records, or what was compacted or deleted.
	mu             sync.Mutex
	gapFrom, gapTo int64
}

// streamOf names a partition's offsets, which start again when its topic is made anew. It is short, as
// it is hashed into the id of each output that has none.
func streamOf(t *topic, partition int32) string {
	name := t.name
	if t.id != (kadm.TopicID{}) {
		name = string(t.id[:])
	}
	return fmt.Sprint(name, "/", partition)
}

// skipTo notes that nothing lies between the last record that was submitted and an offset.
func (r *reader) skipTo(offset int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset > r.next {
		r.gapFrom, r.gapTo = r.next, offset
	}
}

// pastGap returns where to go on if all below an offset is finished.
func (r *reader) pastGap(offset int64) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset >= r.gapFrom {
		return max(offset, r.gapTo)
	}
	return offset
}

// A submitter takes a batch as Intake.Submit does.
type submitter func(context.Context, *connector.Batch) error

// bound returns where to start, given what the partition still holds.
func (r *reader) bound(ctx context.Context, f *fetcher, intake connector.Intake) (int64, error) {
	t, start := f.topic, r.pastGap(r.next)
	name := partitionName(t, f.partition)
	first, end, err := f.ends(ctx)
	if err != nil {
		return 0, err
	}
	if start > end {
		if is, err := describe(ctx, f.client, t.name); err != nil || is.id != t.id {
			return 0, errors.Join(t.changed(), err)
		}
		return 0, connector.Fatal(fmt.Errorf("%s ends at offset %d, and the group has read up to %d: the brokers have lost records, "+
			"and new ones would be taken for those; name a new group", name, end, start))
	}
	if start < first {
		intake.Lost(first-start, fmt.Sprintf("retention or an operator deleted the offsets %d to %d of %s", start, first-1, name))
	}
	return max(start, first), nil
}

// A batch of inputs is submitted once it has this many records, or bytes.
const (
	submitCount = 512
	submitSize  = 1 << 20
)

// A batcher is the recordHandler of one run of a reader.
type batcher struct {
	*reader
	ctx     context.Context
	fetcher *fetcher
	intake  connector.Intake
	submit  submitter
	origin  string
	floor   int64

	batch *connector.Batch
	end   int64 // the offset after its last record
	size  int
}

// newBatcher prepares a run. All below floor is finished, if not here then by another host.
func (r *reader) newBatcher(ctx context.Context, f *fetcher, intake connector.Intake, submit submitter, floor int64) *batcher {
	finished, _ := intake.Progress(r.stream)
	r.next = max(r.next, floor, int64(finished))
	return &batcher{reader: r, ctx: ctx, fetcher: f, intake: intake, submit: submit, floor: floor, origin: "kafka " + partitionName(f.topic, f.partition)}
}

// run reads until ctx ends or it fails. The handler is the batcher itself, or a merger in front of it.
func (b *batcher) run(handler recordHandler, reading func()) error {
	reading = sync.OnceFunc(reading)
	for {
		start, err := b.bound(b.ctx, b.fetcher, b.intake)
		if err != nil {
			return err
		}
		reading()
		if err = handler.flush(start); err == nil {
			err = b.fetcher.read(b.ctx, start, handler)
		}
		// Retention may overtake a reader, which then goes on with what is left.
		if !errors.Is(err, kerr.OffsetOutOfRange) || !pause(b.ctx, retryWait(1)) {
			return err
		}
	}
}

func (b *batcher) take(r *record) error {
	from := b.end
	if b.batch == nil {
		from = b.next
	}
	b.end = r.offset + 1
	if full := b.add(r, from); full {
		return b.flush(b.end)
	}
	return nil
}

// add makes an input of a record. The gap before it, from an offset on, is finished with it.
func (b *batcher) add(r *record, from int64) (full bool) {
	if b.batch == nil {
		b.batch, b.size = b.intake.NewBatch(), 0
		b.batch.Warm()
		b.batch.Origin, b.batch.Stream, b.batch.Floor = b.origin, b.stream, uint64(b.floor)
	}
	input := b.batch.Add()
	input.From, input.To = uint64(from), uint64(r.offset+1)
	b.decode(r, input)
	const labelSize = 56
	b.size += len(r.key) + len(r.value) + len(r.headers) + labelSize*r.headers.count()
	return len(b.batch.Inputs) >= submitCount || b.size >= submitSize
}

func (b *batcher) flush(position int64) error {
	if b.batch != nil {
		b.next = b.end
	}
	b.skipTo(position)
	return b.submitBatch()
}

func (b *batcher) submitBatch() error {
	batch := b.batch
	if batch == nil {
		return nil
	}
	b.batch = nil
	err := b.submit(b.ctx, batch)
	// The lanes are far quicker on a batch that is still in the processor's cache.
	runtime.Gosched()
	return err
}
