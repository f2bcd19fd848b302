package engine

import (
	"context"
	"sync/atomic"

	"github.com/pluglane/pluglane/plugs"
)

// handOver is the goroutine of an outlet that feeds another route. To that route the outlet is a source like
// any other, with a stream of positions, so each message changes its state exactly once. It does not wait
// for a parcel to be finished there, which would let one parked key hold up all the others.
func (o *outlet) handOver(ctx context.Context) error {
	source := []byte(o.route.name)
	var left atomic.Bool
	for {
		if err := o.load(); err != nil || len(o.parcels) == 0 {
			return err
		}
		f, outputs := o.target.route.handedOver, o.outputs
		for _, p := range o.parcels {
			batch := f.NewBatch()
			batch.Origin, batch.Stream = "route "+o.route.name, o.sequence
			for i := range outputs[:p.count] {
				if outputs[i].Done {
					continue
				}
				input := batch.Add()
				input.From, input.To = p.first+uint64(i), p.first+uint64(i)+1
				// Through its record, which copies the message out of the parcel in one piece.
				record := outputs[i].Message.AppendRecord(batch.Arena.Take(outputs[i].Message.Size() + 64))
				if _, err := input.Message.ReadRecord(record); err != nil {
					return err
				}
				input.Message.SetField(plugs.KindDestination, nil)
				input.Message.SetField(plugs.KindSource, source)
			}
			if outputs = outputs[p.count:]; o.route.durable {
				batch.Receipt = o.lend(p, batch.Inputs)
			}
			_ = f.submit(ctx, batch, &left) // it is taken even at a stop, and then ends as left
		}
		o.finishDelivery()
		if o.route.durable && ctx.Err() != nil {
			if left.Load() {
				o.awaited = o.loans()
			}
			return ctx.Err()
		}
	}
}
