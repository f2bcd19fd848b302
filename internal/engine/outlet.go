package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
)

// An outlet holds the committed output of one of a route's sinks until it is delivered. It has a goroutine
// of its own, so a sink that is down holds up neither the committer nor the other sinks. A reload may give
// it another target, which then gets whatever is still waiting.
type outlet struct {
	route    *route
	name     string
	outbox   kv.Space
	nextKey  []byte
	sequence string // names the positions, for a route that is fed by them
	next     uint64 // the position of the next output; the committer's

	// The positions from backlog up to backlogEnd were stored by an earlier run, and are not yet loaded.
	backlog, backlogEnd uint64

	// awaited, if set, must be settled before anything more is delivered.
	awaited *loans

	mu       sync.Mutex
	queue    []*parcel
	returned []*parcel // by a route that left them, for the next target
	changed  signal
	closing  bool // the goroutine is to end once it has nothing to deliver
	leaving  bool // or after the present delivery

	delivery
	lanes  atomic.Pointer[exchange.Lanes[*send]] // of a fanOut
	target *destination
	cancel context.CancelFunc
	ended  chan struct{}
}

func openOutlet(r *route, name string) (*outlet, error) {
	o := &outlet{
		route: r, name: name, outbox: r.space.Of(layout.Outbox, name),
		nextKey: r.space.Rows(layout.OutboxNext).Key([]byte(name)), sequence: "route " + rand.Text(),
	}
	stored, found, err := r.space.Get(o.nextKey)
	if found {
		o.next, stored, err = layout.CutNumber(stored)
		o.sequence, o.backlogEnd = string(stored), o.next
		// If a reload has brought the outlet back, a route may still be at work on some of its backlog.
		o.awaited = o.loans()
	}
	return o, err
}

// record gives a parcel its place, and in a durable run adds it to the commit.
func (o *outlet) record(writes *kv.Writes, p *parcel) {
	p.first, o.next = o.next, o.next+uint64(p.count)
	if o.store(writes, p); o.route.durable {
		writes.Set(o.nextKey, layout.Number(o.next), []byte(o.sequence))
	}
}

func (o *outlet) store(writes *kv.Writes, p *parcel) {
	if o.route.durable {
		writes.Set(o.keyOf(p), binary.AppendUvarint(nil, uint64(p.count)), p.data)
	}
}

// readParcel copies a parcel out of its stored form.
func readParcel(first uint64, value []byte) (*parcel, error) {
	count, size := binary.Uvarint(value)
	if size <= 0 || count > uint64(len(value)) {
		return nil, kv.ErrBadRecord
	}
	return &parcel{first: first, count: int(count), data: bytes.Clone(value[size:])}, nil
}

func (o *outlet) unstore(writes *kv.Writes, p *parcel) {
	if o.route.durable {
		writes.Delete(o.keyOf(p))
	}
}

func (o *outlet) keyOf(p *parcel) []byte { return o.outbox.Key(layout.Number(p.first)) }

func (o *outlet) push(p *parcel) {
	o.mu.Lock()
	o.queue = append(o.queue, p)
	o.mu.Unlock()
	o.changed.announce()
}

// start begins delivering to a target. The first of a run may have some of the backlog already.
func (o *outlet) start(target *destination, first bool) {
	ctx, cancel := context.WithCancel(context.Background())
	o.target, o.cancel, o.ended = target, cancel, make(chan struct{})
	o.closing, o.leaving = false, false
	go func() {
		defer close(o.ended)
		if err := o.deliver(ctx, first); err != nil && !errors.Is(err, context.Canceled) {
			o.route.fail(err)
		}
	}()
}

// stop ends the goroutine after its present delivery or, with drain, after all of them; or when ctx ends.
func (o *outlet) stop(ctx context.Context, drain bool) {
	o.mu.Lock()
	o.closing, o.leaving = true, !drain
	o.mu.Unlock()
	o.changed.announce()
	defer context.AfterFunc(ctx, o.cancel)()
	<-o.ended
	o.cancel()
}

func (o *outlet) isLeaving() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.leaving
}

// take waits for parcels, the backlog first, and returns none once the goroutine is to end. It takes no
// more of the backlog than backlogBytes.
func (o *outlet) take(backlogBytes int) ([]*parcel, error) {
	const manyOutputs = 16384
	for {
		changed := o.changed.next()
		o.mu.Lock()
		if o.leaving {
			o.mu.Unlock()
			return nil, nil
		}
		if o.backlog < o.backlogEnd {
			o.mu.Unlock()
			if loaded, err := o.loadBacklog(backlogBytes); len(loaded) > 0 || err != nil {
				return loaded, err
			}
			continue
		}
		taken := 0
		for outputs := 0; taken < len(o.queue) && outputs < manyOutputs; taken++ {
			outputs += o.queue[taken].count
		}
		parcels, closing := o.queue[:taken:taken], o.closing
		o.queue = o.queue[taken:]
		o.mu.Unlock()
		if taken > 0 || closing {
			return parcels, nil
		}
		<-changed
	}
}

func (o *outlet) loadBacklog(limit int) (loaded []*parcel, err error) {
	from, to := o.outbox.Key(layout.Number(o.backlog)), o.outbox.Key(layout.Number(o.backlogEnd))
	o.backlog = o.backlogEnd
	scanErr := o.outbox.Scan(from, to, func(key, value []byte) bool {
		first, _, keyErr := layout.CutNumber(key[len(o.outbox.Prefix):])
		if keyErr != nil {
			err = kv.ErrBadRecord
			return false
		}
		if limit <= 0 {
			o.backlog = first
			return false
		}
		var p *parcel
		if p, err = readParcel(first, value); err != nil {
			return false
		}
		o.route.undelivered.Add(p.load())
		loaded, limit = append(loaded, p), limit-len(value)
		return true
	})
	return loaded, errors.Join(err, scanErr)
}

// unsent counts the outputs that a stopped outlet still holds.
func (o *outlet) unsent() (count int) {
	for _, p := range o.queue {
		count += p.count
	}
	return count + undone(o.outputs)
}
