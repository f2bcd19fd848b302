package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A delivery is the parcels that an outlet is sending. It outlasts a change of target, so that what the
// old one had taken is not sent again.
type delivery struct {
	parcels []*parcel
	outputs []connector.Output
	arena   plugs.Arena
	writes  kv.Writes
	trouble trouble
}

// deliver is an outlet's goroutine.
func (o *outlet) deliver(ctx context.Context, first bool) error {
	if err := o.awaitLoans(ctx); err != nil {
		return err
	}
	if err := o.takeBack(); err != nil {
		return err
	}
	// What another target refused, this one may take.
	for i := range o.outputs {
		o.outputs[i].Done = o.outputs[i].Done && o.outputs[i].Refusal == nil
	}
	o.readmit(o.outputs)
	o.trouble.Store(nil)
	if o.target.route != nil {
		return o.handOver(ctx)
	}
	if sink, ok := o.target.sink.(connector.ConcurrentSink); ok {
		return o.fanOut(ctx, sink)
	}
	if sink, ok := o.target.sink.(connector.Resumer); ok && o.route.durable {
		if err := o.resume(sink, first); err != nil {
			return err
		}
	}
	for name := o.target.settings.String(); ; {
		if err := o.load(); err != nil || len(o.parcels) == 0 {
			return err
		}
		remaining := len(o.outputs)
		err := o.route.retry(ctx, &o.trouble, name, func() (headway bool, err error) {
			if err = o.target.sink.Send(ctx, o.outputs); err != nil {
				before := remaining
				remaining = undone(o.outputs)
				headway = remaining < before
			}
			return headway, err
		})
		if err == nil {
			err = o.confirm()
		}
		if err != nil {
			return err
		}
	}
}

func undone(outputs []connector.Output) (count int) {
	for i := range outputs {
		if !outputs[i].Done {
			count++
		}
	}
	return count
}

// load waits for a delivery, unless one is left over. There is none once the goroutine is to end.
func (o *outlet) load() error {
	if len(o.parcels) > 0 {
		return nil
	}
	parcels, err := o.take(16 * parcelSize)
	if err != nil {
		return err
	}
	return o.unpack(parcels)
}

func (o *outlet) unpack(parcels []*parcel) (err error) {
	o.parcels = parcels
	for _, p := range parcels {
		start := len(o.outputs)
		if o.outputs, err = p.unpack(o.outputs, &o.arena); err != nil {
			return err
		}
		if p.to != o.target {
			o.readmit(o.outputs[start:])
		}
	}
	return nil
}

// unpackInOrder is unpack for parcels that have come back in any order.
func (o *outlet) unpackInOrder(parcels []*parcel) error {
	slices.SortFunc(parcels, func(a, b *parcel) int { return cmp.Compare(a.first, b.first) })
	return o.unpack(parcels)
}

// readmit checks output that was committed for what may have been another sink.
func (o *outlet) readmit(outputs []connector.Output) {
	for i := range outputs {
		if output := &outputs[i]; !output.Done {
			output.Refusal = o.target.admit(&output.Message)
			output.Done = output.Refusal != nil
		}
	}
}

// confirm removes delivered parcels from the store.
func (o *outlet) confirm() error {
	o.writes.Reset()
	for _, p := range o.parcels {
		o.unstore(&o.writes, p)
	}
	defer o.finishDelivery()
	return o.write(&o.writes, o.outputs)
}

// write changes the outbox once outputs are sent. That needs no sync: if it is lost they are sent again,
// under the same ids. Dead letters for the refused ones go into the same write.
func (o *outlet) write(writes *kv.Writes, sent []connector.Output) error {
	refused := func(output connector.Output) bool { return output.Refusal != nil }
	switch {
	case slices.ContainsFunc(sent, refused):
		return o.route.ledger.do(func(g *group) {
			for i := range sent {
				if refused(sent[i]) {
					g.refused(o.name, &sent[i])
				}
			}
			g.writes.Add(writes)
		})
	case writes.Len() > 0:
		return o.route.space.Apply(writes, false)
	}
	return nil
}

func (o *outlet) finishDelivery() {
	large := false
	for _, p := range o.parcels {
		large = large || cap(p.data) > 4*parcelSize
		p.discard(o.route)
	}
	if large {
		clear(o.outputs)
	}
	clear(o.parcels)
	o.parcels, o.outputs = nil, o.outputs[:0]
	o.arena.Reset()
	o.route.settled.announce()
}
