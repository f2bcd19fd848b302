package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
)

// A reader submits one partition's records, and goes on where it was if it is run again.
type reader struct {
	topic     *topic
	partition int32
	stream    string
	decode    func(*kgo.Record, *connector.Input)
	logger    *slog.Logger
	next      int64 // the offset after the last that was submitted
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

// A submitter takes a batch as Intake.Submit does.
type submitter func(context.Context, *connector.Batch) error

// run reads until ctx ends or it fails. All below floor is finished, if not here then by another host.
func (r *reader) run(ctx context.Context, client *kgo.Client, intake connector.Intake, submit submitter, floor int64, reading func()) error {
	finished, _ := intake.Progress(r.stream)
	r.next = max(r.next, floor, int64(finished))
	start, err := r.bound(ctx, client)
	if err != nil {
		return err
	}
	reading()
	origin := "kafka " + partitionName(r.topic, r.partition)
	return r.topic.read(ctx, client, r.partition, start, func(records []*kgo.Record) (bool, error) {
		const batchSize = 512
		for records := range slices.Chunk(records, batchSize) {
			batch := intake.NewBatch()
			batch.Origin, batch.Stream, batch.Floor = origin, r.stream, uint64(floor)
			for _, record := range records {
				// The gap before a record is markers, aborted records, or what was compacted or deleted.
				input := batch.Add()
				input.From, input.To = uint64(r.next), uint64(record.Offset+1)
				r.decode(record, input)
				r.next = record.Offset + 1
			}
			if err := submit(ctx, batch); err != nil {
				return false, err
			}
			// The lanes are far quicker on a batch that is still in the processor's cache.
			runtime.Gosched()
		}
		return true, nil
	})
}

// bound returns where to start, given what the partition still holds.
func (r *reader) bound(ctx context.Context, client *kgo.Client) (int64, error) {
	name := partitionName(r.topic, r.partition)
	first, startErr := r.topic.offsetAt(ctx, client, r.partition, logStart)
	end, endErr := r.topic.offsetAt(ctx, client, r.partition, logEnd)
	if err := errors.Join(startErr, endErr); err != nil {
		return 0, fmt.Errorf("finding the ends of %s: %w", name, err)
	}
	if r.next > end {
		if is, err := describe(ctx, client, r.topic.name); err != nil || is.id != r.topic.id {
			return 0, errors.Join(r.topic.changed(), err)
		}
		return 0, connector.Fatal(fmt.Errorf("%s ends at offset %d, and the group has read up to %d: the brokers have lost records, "+
			"and new ones would be taken for those; name a new group", name, end, r.next))
	}
	if 0 < r.next && r.next+1 < first {
		r.logger.Warn("records were deleted before they were read", "partition", name, "from", r.next, "to", first)
	}
	return max(r.next, first), nil
}
