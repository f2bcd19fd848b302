package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A repartitionSink sends prepared messages to the partition of their key. A record's value is the message's stored
// form, so that it arrives as it left, with its attributes.
type repartitionSink struct {
	task  *statefulTask
	input int64 // see rank
}

func storedSize(message *plugs.Message) int {
	const lengths, rankSize = 12, 72
	size := lengths + rankSize + message.Size()
	for range message.Labels() {
		size += lengths
	}
	return size
}

func (r *repartitionSink) Admit(message *plugs.Message) error {
	t := r.task
	if size := storedSize(message) + int(t.env.Load().Limits.KeySize); size > t.repartition.maxRecordSize() {
		return t.repartition.tooLarge(size)
	}
	return nil
}

//nolint:unparam // It is a transactionalSink.
func (r *repartitionSink) addRecords(_ context.Context, list *recordList, outputs []connector.Output) error {
	t := r.task
	env := t.env.Load()
	for i := range outputs {
		output := &outputs[i]
		if output.Done {
			continue
		}
		record := list.next(byKey, output.Key, output.Record)
		if env.Unordered {
			record.Partition, record.Key = t.partitionForID(&output.Message, env), nil
		} else if record.Key == nil {
			record.Partition = t.partitionForKey(nil)
		}
		if t.progress != nil {
			t.progress.addRank(&list.encoder, r.input, &output.Message)
		}
		list.add(t.repartition, record)
	}
	return nil
}

// partitionForKey returns the partition of the repartition topic that has a key's state.
func (m *member) partitionForKey(key []byte) int32 {
	return int32(murmur2(key, int(m.repartition.partitions)))
}

// partitionForID returns the partition for a message of an unordered route. Such a route keeps only dedup's
// marks, so all copies of an id must share a partition. If only a later stage will know the id, all go to one.
func (m *member) partitionForID(message *plugs.Message, env *connector.Env) int32 {
	if !env.Dedups() {
		return byKey
	}
	if len(env.DedupBy()) == 0 {
		return 0
	}
	// Dedup reports an id that cannot be read.
	if id, _, _ := env.DedupBy().Identity(message, nil); len(id) > 0 {
		return m.partitionForKey(id)
	}
	return byKey
}

func decodeRepartitioned(r *record, input *connector.Input) {
	value := copyFor(&input.Message, r.value)
	input.Fault, input.Truncated = r.fault, r.fault != nil
	if input.Fault == nil {
		if _, err := input.Message.ReadRecord(value); err == nil {
			input.Key = copyFor(&input.Message, r.key)
			return
		}
		input.Fault = fmt.Errorf("the record at offset %d was not written by a host", r.offset)
	}
	input.Message = plugs.Message{}
	input.Message.SetBody(value)
}

// keepPurging deletes the repartitioned records that are finished, as nothing else does.
func (t *statefulTask) keepPurging(ctx context.Context) {
	const every = 30 * time.Second
	for more := true; more; more = pause(ctx, every) {
		if err := t.purge(ctx); err != nil && ctx.Err() == nil {
			t.env.Load().Logger.Warn("finished records were not deleted", "partition", partitionName(t.topic, t.partition), "error", err)
		}
	}
}

func (t *statefulTask) purge(ctx context.Context) error {
	commits, err := committed(ctx, t.client, t.Group, t.topic)
	// Only an offset that a host committed goes with state that has the records' effects.
	last := commits[t.partition]
	if err != nil || last.Mode == "" {
		return err
	}
	var below kadm.Offsets
	below.AddOffset(t.topic.name, t.partition, last.offset, -1)
	deleted, err := kadm.NewClient(t.client).DeleteRecords(ctx, below)
	return errors.Join(err, deleted.Error())
}
