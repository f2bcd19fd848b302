package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/outbox"
	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// handOver delivers to another route. To that route the log is a source like any other, with a stream of
// positions, so each message changes its state exactly once. It does not wait for a segment to be finished
// there, which would let one slow key hold up all the others.
func (s *sender) handOver(ctx context.Context) error {
	p, fed := s.partition, s.sink.fed.local
	if p.durable {
		p.host.handingOver.Store(s.log.Stream, s.log)
	}
	var left atomic.Bool
	var outputs []connector.Output
	var arena plugs.Arena
	return s.pull(func(segments []*outbox.Segment) (err error) {
		defer p.settled.Announce()
		// A segment leaves this route's budget before it is on the other's, and Quiet must not miss it between.
		fed.handedOver.unsettled.Add(1)
		defer fed.settled.Announce()
		defer fed.handedOver.unsettled.Add(-1)
		for _, segment := range segments {
			arena.Reset()
			if outputs, err = segment.Unpack(outputs[:0], &arena); err != nil {
				return err
			}
			batch := fed.handedOver.NewBatch()
			if err := s.fill(batch, segment.First, outputs); err != nil {
				return err
			}
			clear(outputs)
			p.route.counts.addSent(s.name, len(batch.Inputs))
			if p.durable && len(batch.Inputs) > 0 {
				batch.Receipt = s.newReceipt(segment, batch.Inputs)
			} else if err := s.log.Ack(new(kv.Writes), s.log.Apply, segment); err != nil {
				return err
			}
			_ = fed.handedOver.submit(ctx, batch, &left) // it is taken even at a stop, and then ends as left
		}
		if !p.durable || ctx.Err() == nil && fed.broken.Err() == nil {
			return nil
		}
		_ = fed.committer.Flush() // so that the log has back what was left in prepare; a failure has stopped the host
		return context.Canceled
	})
}

// fill copies the outputs that are not done into a batch.
func (s *sender) fill(batch *connector.Batch, first uint64, outputs []connector.Output) error {
	name := s.partition.route.name
	batch.Origin, batch.Stream = "route "+name, s.log.Stream
	source := batch.Arena.Copy([]byte(name))
	for i := range outputs {
		if outputs[i].Done {
			continue
		}
		input := batch.Add()
		input.From, input.To = first+uint64(i), first+uint64(i)+1
		// Through its record, which copies the message in one piece.
		record := outputs[i].Message.AppendRecord(batch.Arena.Take(outputs[i].Message.Size() + 64))
		if _, err := input.Message.ReadRecord(record); err != nil {
			return err
		}
		input.Message.SetField(plugs.KindDestination, nil)
		input.Message.SetField(plugs.KindSource, source)
	}
	return nil
}

// A segmentReceipt acknowledges a segment once the route that it went to has settled all of it. What that
// route left goes back into the log.
type segmentReceipt struct {
	log       *outbox.Log
	segment   *outbox.Segment
	indexes   []int // in the segment, by input
	unsettled int
}

func (s *sender) newReceipt(segment *outbox.Segment, inputs []connector.Input) *segmentReceipt {
	r := &segmentReceipt{log: s.log, segment: s.log.Unload(segment), indexes: make([]int, len(inputs)), unsettled: len(inputs)}
	for i := range inputs {
		r.indexes[i] = int(inputs[i].From - r.segment.First)
	}
	return r
}

func (*segmentReceipt) Record(int, *connector.Result, *kv.Writes) bool { return false }

// Settle ignores the store's errors: a later run then hands the segment over again, and what is finished is skipped.
func (r *segmentReceipt) Settle(input int, result *connector.Result) {
	s := r.segment
	if result.Outcome == plugs.Left {
		if s.Done == nil {
			s.Done = slices.Repeat([]bool{true}, s.Count)
		}
		s.Done[r.indexes[input]] = false
	}
	switch r.unsettled--; {
	case r.unsettled > 0:
	case s.Done == nil:
		_ = r.log.Ack(new(kv.Writes), r.log.Apply, s)
	default:
		_ = r.log.Rewind(s)
	}
}
