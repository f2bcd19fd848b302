package engine

import (
	"context"
	"sync/atomic"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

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
	if l := o.awaited; l != nil && !l.settled.await(ctx, func() bool { return l.count.Load() == 0 }) {
		return ctx.Err()
	}
	o.awaited = nil
	return nil
}

// takeBack makes a delivery of what routes have left, which is older than all else that waits.
func (o *outlet) takeBack() error {
	if len(o.parcels) > 0 {
		return nil
	}
	o.mu.Lock()
	returned := o.returned
	o.returned = nil
	o.mu.Unlock()
	for _, p := range returned {
		o.route.undelivered.Add(p.load())
	}
	return o.unpackInOrder(returned)
}

// A parcelReceipt removes a parcel from the store once the route that it went to has settled all of it,
// and gives what that route left back to the outlet.
type parcelReceipt struct {
	outlet    *outlet
	loans     *loans
	first     uint64
	positions []uint64 // by input
	left      []uint64
	unsettled int
}

func (o *outlet) lend(p *parcel, inputs []connector.Input) *parcelReceipt {
	r := &parcelReceipt{outlet: o, loans: o.loans(), first: p.first, positions: make([]uint64, len(inputs)), unsettled: len(inputs)}
	for i := range inputs {
		r.positions[i] = inputs[i].From
	}
	r.loans.count.Add(1)
	r.closeIfSettled() // as it is if the outlet's last target took all of it
	return r
}

func (*parcelReceipt) Record(int, *connector.Result, *kv.Writes) bool { return false }

func (r *parcelReceipt) Settle(input int, result *connector.Result) {
	if result.Outcome == plugs.Left {
		r.left = append(r.left, r.positions[input])
	}
	r.unsettled--
	r.closeIfSettled()
}

func (r *parcelReceipt) closeIfSettled() {
	if r.unsettled > 0 {
		return
	}
	// If this fails, the parcel is handed over again by a later run, and what is finished is skipped.
	_ = r.close()
	if r.loans.count.Add(-1) == 0 {
		r.loans.settled.announce()
	}
}

// close replaces the parcel by one for each output that was left, so that another target gets only those.
func (r *parcelReceipt) close() error {
	o := r.outlet
	key := o.outbox.Key(layout.Number(r.first))
	var writes kv.Writes
	if writes.Delete(key); len(r.left) == 0 {
		return o.outbox.Apply(&writes, false)
	}
	if o.route.shard != nil && o.route.stopping.Err() != nil {
		return nil // its rows may be another host's by now
	}
	value, _, err := o.outbox.Get(key)
	if err != nil {
		return err
	}
	whole, err := readParcel(r.first, value)
	if err != nil {
		return err
	}
	outputs, err := whole.unpack(nil, nil)
	if err != nil {
		return err
	}
	returned := make([]*parcel, len(r.left))
	for i, position := range r.left {
		if position-r.first >= uint64(len(outputs)) {
			return kv.ErrBadRecord
		}
		returned[i] = parcelOfOne(position, &outputs[position-r.first])
		o.store(&writes, returned[i])
	}
	if err := o.outbox.Apply(&writes, false); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.returned = append(o.returned, returned...)
	return nil
}
