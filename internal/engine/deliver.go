package engine

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A delivery is the parcels that an outlet is sending. It outlasts a change of target, so that what the
// old one had taken is not sent again.
type delivery struct {
	parcels []*parcel
	outputs []connector.Output
	arena   plugs.Arena
	writes  plugs.Writes
	trouble atomic.Pointer[string] // why the sink is being retried
}

// deliver is an outlet's goroutine.
func (o *outlet) deliver(ctx context.Context, resume bool) error {
	if o.target.route != nil {
		return o.handOver(ctx)
	}
	if err := o.begin(resume); err != nil {
		return err
	}
	for name := o.target.settings.String(); ; {
		if len(o.parcels) == 0 {
			if err := o.load(); err != nil || len(o.parcels) == 0 {
				return err
			}
		}
		err := o.route.retry(ctx, &o.trouble, name, func() error { return o.target.sink.Send(ctx, o.outputs) })
		if err == nil {
			err = o.confirm()
		}
		if err != nil {
			return err
		}
	}
}

// begin finds out what a sink that can tell has of the backlog; or, with none, notes where it stands.
func (o *outlet) begin(resume bool) error {
	o.readmit(o.outputs)
	resumer, ok := o.target.sink.(connector.Resumer)
	if !ok || !o.route.durable {
		return nil
	}
	mark, marked, err := o.route.space.Get(o.markKey())
	if err != nil {
		return err
	}
	if resume && marked {
		backlog, err := o.loadBacklog(math.MaxInt)
		if err != nil {
			return err
		}
		if len(backlog) > 0 {
			if err := o.unpack(backlog); err != nil {
				return err
			}
			return resumer.Resume(mark, o.outputs)
		}
	}
	var writes plugs.Writes
	if err := o.mark(&writes); err != nil {
		return err
	}
	return o.route.applyNow(&writes)
}

func (o *outlet) markKey() []byte { return o.route.space.Rows(layout.SinkMark).Key([]byte(o.name)) }

func (o *outlet) mark(writes *plugs.Writes) error {
	resumer, ok := o.target.sink.(connector.Resumer)
	if !ok {
		return nil
	}
	mark, err := resumer.Mark()
	writes.Set(o.markKey(), mark)
	return err
}

func (o *outlet) load() error {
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

// readmit checks output that was committed for what may have been another sink.
func (o *outlet) readmit(outputs []connector.Output) {
	for i := range outputs {
		if output := &outputs[i]; !output.Done {
			output.Refusal = o.target.admit(&output.Message)
			output.Done = output.Refusal != nil
		}
	}
}

// confirm removes delivered parcels from the store. That needs no sync: if it is lost they are sent again,
// under the same ids. Dead letters for refused outputs go into the same write.
func (o *outlet) confirm() (err error) {
	r := o.route
	o.writes.Reset()
	if r.durable {
		for _, p := range o.parcels {
			o.writes.Delete(o.keyOf(p))
		}
		if err := o.mark(&o.writes); err != nil {
			return err
		}
	}
	refused := func(output connector.Output) bool { return output.Refusal != nil }
	if slices.ContainsFunc(o.outputs, refused) {
		err = r.ledger.do(func(g *group) {
			for i := range o.outputs {
				if refused(o.outputs[i]) {
					g.refused(o.name, &o.outputs[i])
				}
			}
			g.writes.Add(&o.writes)
		})
	} else if r.durable {
		err = r.space.Apply(&o.writes, false)
	}
	o.finishDelivery()
	return err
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

// retry calls a source or a sink until it succeeds or is fatally wrong, or ctx ends. While it is failing,
// trouble says why.
func (r *route) retry(ctx context.Context, trouble *atomic.Pointer[string], name string, call func() error) error {
	var waits *backoff.ExponentialBackOff
	for {
		began := time.Now()
		err := call()
		switch {
		case err == nil:
			if trouble.Load() != nil {
				trouble.Store(nil)
				r.logger.Info("working again", "with", name)
			}
			return nil
		case connector.IsFatal(err):
			return fmt.Errorf("route %s: %s: %w", r.name, name, err)
		case ctx.Err() != nil:
			return context.Canceled
		}
		if waits == nil || time.Since(began) > time.Minute {
			waits = &backoff.ExponentialBackOff{
				InitialInterval: 50 * time.Millisecond, Multiplier: 1.5, RandomizationFactor: 0.2, MaxInterval: 5 * time.Second,
			}
		}
		wait := waits.NextBackOff()
		trouble.Store(new(err.Error()))
		r.logger.Warn("failed; trying again", "with", name, "in", wait.Round(time.Millisecond), "error", err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Canceled
		}
	}
}
