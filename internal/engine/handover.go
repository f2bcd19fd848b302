package engine

import (
	"context"
	"sync/atomic"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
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
			return ctx.Err()
		}
	}
}

// loans counts the parcels of a durable outlet that routes have taken and not yet settled. They are still
// in its outbox.
type loans struct {
	count   atomic.Int64
	settled signal
}

func (o *outlet) loans() *loans {
	l, _ := o.route.host.loans.LoadOrStore(o.sequence, new(loans))
	return l.(*loans)
}

func (o *outlet) awaitLoans(ctx context.Context) error {
	for o.awaited != nil {
		settled := o.awaited.settled.next()
		if o.awaited.count.Load() == 0 {
			o.awaited = nil
			break
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A parcelReceipt removes a parcel from the store once the route that it went to has finished all of it.
type parcelReceipt struct {
	outlet    *outlet
	loans     *loans
	key       []byte
	unsettled int
	kept      bool // as some of it was left
}

func (o *outlet) lend(p *parcel, inputs []connector.Input) *parcelReceipt {
	r := &parcelReceipt{outlet: o, loans: o.loans(), key: o.keyOf(p), unsettled: len(inputs)}
	r.loans.count.Add(1)
	r.closeIfSettled() // as it is if the outlet's last target took all of it
	return r
}

func (*parcelReceipt) Record(int, *connector.Result, *kv.Writes) bool { return false }

func (r *parcelReceipt) Settle(_ int, result *connector.Result) {
	r.kept = r.kept || result.Outcome == plugs.Left
	r.unsettled--
	r.closeIfSettled()
}

func (r *parcelReceipt) closeIfSettled() {
	if r.unsettled > 0 {
		return
	}
	if !r.kept {
		var writes kv.Writes
		writes.Delete(r.key)
		// If this fails, the parcel is handed over again by a later run, and skipped.
		_ = r.outlet.outbox.Apply(&writes, false)
	}
	if r.loans.count.Add(-1) == 0 {
		r.loans.settled.announce()
	}
}
