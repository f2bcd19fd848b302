package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A rekeyer sends prepared messages to the partition of their key. A record's value is the message's stored
// form, so that it arrives as it left, with its attributes.
type rekeyer struct{ tenure *tenure }

func storedSize(message *plugs.Message) int {
	const lengths = 12
	size := lengths + message.Size()
	for range message.Labels() {
		size += lengths
	}
	return size
}

func (r *rekeyer) Admit(message *plugs.Message) error {
	t := r.tenure
	if size := storedSize(message) + int(t.env.Load().Limits.KeySize); size > t.repartition.room() {
		return t.repartition.tooLarge(size)
	}
	return nil
}

func (r *rekeyer) Send(_ context.Context, outputs []connector.Output) error {
	t := r.tenure
	d, unordered := &t.store.output, t.env.Load().Unordered
	for i := range outputs {
		message, start := &outputs[i].Message, len(d.values)
		d.values = message.AppendRecord(d.values)
		record := d.add(t.repartition.name, byKey, outputs[i].Key, d.values[start:])
		if !unordered {
			continue
		}
		// All that an unordered route keeps is the marks of dedup, so copies of an id must meet.
		if record.Key = nil; len(message.ID()) > 0 {
			record.Partition = int32(partitioners[javaPartitioner](message.ID(), int(t.repartition.partitions)))
		}
	}
	return nil
}

func (*rekeyer) Close() error { return nil }

func decodeRekeyed(record *kgo.Record, input *connector.Input) {
	value := copyFor(&input.Message, record.Value)
	if _, err := input.Message.ReadRecord(value); err != nil {
		input.Message = plugs.Message{}
		input.Message.SetBody(value)
		input.Fault = fmt.Errorf("the record at offset %d was not written by a host", record.Offset)
	} else {
		input.Key = copyFor(&input.Message, record.Key)
	}
}

// purge deletes the repartitioned records that are finished, as nothing else does.
func (t *tenure) purge(ctx context.Context) {
	const every = 30 * time.Second
	for purged := int64(0); pause(ctx, every); {
		commits, err := committed(ctx, t.client, t.Group, t.topic)
		// Only an offset that a host committed goes with state that has the records' effects.
		if last := commits[t.partition]; err == nil && last.Way != "" && last.offset > purged {
			var below kadm.Offsets
			below.AddOffset(t.topic.name, t.partition, last.offset, -1)
			var deleted kadm.DeleteRecordsResponses
			if deleted, err = kadm.NewClient(t.client).DeleteRecords(ctx, below); err == nil {
				purged, err = last.offset, deleted.Error()
			}
		}
		if err != nil && ctx.Err() == nil {
			t.env.Load().Logger.Warn("finished records were not deleted", "partition", partitionName(t.topic, t.partition), "error", err)
		}
	}
}
