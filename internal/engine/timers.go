package engine

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/signal"
	"github.com/pluglane/pluglane/kv"
)

// A firing is the call for a timer that was due.
type firing struct {
	layout.Cell
	due      uint64
	replayed bool // from a dead letter; the timer itself is long gone
	atEnd    bool // of a filter run's input, so perhaps before it is due
}

// takeTimer ends the job's timer as part of the attempt, and returns its module's stage. It returns -1 if
// an earlier message of the key has changed the timer since it was found due, or if the module is gone.
func (r *runner) takeTimer() (stage int, err error) {
	timer := r.job.extra.timer
	if !timer.replayed {
		if due, err := r.dueOf(timer.Cell); err != nil || due == 0 || due != timer.due {
			return -1, err
		}
		if err := r.moveTimer(timer.Cell, 0); err != nil {
			return -1, err
		}
	}
	return r.program.stageOf(timer.Module), nil
}

// dueOf returns when a timer is due, or 0 if it is not set.
func (r *runner) dueOf(timer layout.Cell) (uint64, error) {
	if !r.partition.ordersTimers {
		return r.listedDue(timer)
	}
	d, err := r.state.draft(layout.Timer, timer.Module, timer.Key, timer.Name)
	if err != nil || !d.present {
		return 0, err
	}
	return d.stamp, nil
}

// moveTimer sets a timer, or with 0 ends it.
func (r *runner) moveTimer(timer layout.Cell, due uint64) error {
	if r.partition.ordersTimers {
		d, err := r.state.draft(layout.Timer, timer.Module, timer.Key, timer.Name)
		if err != nil {
			return err
		}
		d.write(nil, due, due != 0)
	}
	if !r.onEventTime() {
		return nil
	}
	return r.listTimer(timer, due)
}

// timers finds the timers that are due in the store, so there can be more of them than memory would hold,
// and queues a call for each behind its key's messages. That call's commit removes the timer.
type timers struct {
	partition *partition
	order     kv.Space
	woken     chan struct{}

	mu     invariant.Mutex[invariant.Leaf]
	next   uint64          // no timer that has not been queued is due before this
	queued map[string]bool // by key in the order
	disarm func() bool
	busy   bool // woken or scanning
}

const never = math.MaxUint64

// reschedule moves a timer in the order of due times.
func (g *group) reschedule(writes *kv.Writes, c *cell) {
	order, name := g.partition.timers.order, []byte(c.key[1:])
	if c.scheduled != 0 {
		writes.Delete(order.Key(layout.Number(c.scheduled), name))
	}
	if c.scheduled = 0; c.present {
		writes.Set(order.Key(layout.Number(c.stamp), name))
		if c.scheduled = c.stamp; g.earliest == 0 || c.stamp < g.earliest {
			g.earliest = c.stamp
		}
	}
}

// scheduled says that a timer was stored with that due time, if it is not zero.
func (t *timers) scheduled(due uint64) {
	if due == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if due < t.next {
		if t.next = due; t.disarm != nil {
			t.disarm()
		}
		if clock := t.partition.clock; due <= t.now() {
			t.wakeLocked()
		} else if t.partition.watermark == nil {
			t.disarm = clock.AfterFunc(time.UnixMilli(int64(due)).Sub(clock.Now()), t.wake)
		}
	}
}

// advanced says that the watermark has moved.
func (t *timers) advanced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next <= t.now() {
		t.wakeLocked()
	}
}

// now returns the time up to which timers are due.
func (t *timers) now() uint64 {
	if w := t.partition.watermark; w != nil {
		return uint64(w.queued.Load())
	}
	return uint64(t.partition.clock.Now().UnixMilli())
}

func (t *timers) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeLocked()
}

func (t *timers) wakeLocked() {
	t.busy = true
	signal.Nudge(t.woken)
}

func (t *timers) run(ctx context.Context) {
	for {
		select {
		case <-t.woken:
			t.fire(ctx, false)
		case <-ctx.Done():
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.disarm != nil {
				t.disarm()
			}
			return
		}
	}
}

const timersAtATime = 256

// fire queues the timers that are due or, at the end of a filter run, all of them.
func (t *timers) fire(ctx context.Context, atEnd bool) {
	if atEnd && !t.partition.ordersTimers {
		t.fireUnordered(ctx)
		return
	}
	by := t.now()
	t.mu.Lock()
	from := t.next
	t.next = never
	t.mu.Unlock()

	var orderKeys []string
	var jobs []*job
	submit := func() {
		if len(jobs) > 0 {
			t.partition.waitForRoom(ctx)
			t.partition.queueOwn(&timerReceipt{t, orderKeys}, jobs...)
		}
		orderKeys, jobs = nil, nil
	}
	var later uint64
	var damaged error
	err := t.order.Scan(t.order.Key(layout.Number(from)), t.order.End(), func(key, _ []byte) bool {
		orderKey := bytes.Clone(key[len(t.order.Prefix):])
		timer, err := readFiring(orderKey)
		if damaged = err; err != nil {
			return false
		}
		if timer.atEnd = atEnd; timer.due > by && !atEnd || ctx.Err() != nil {
			later = timer.due
			return false
		}
		if t.markQueued(string(orderKey)) {
			orderKeys, jobs = append(orderKeys, string(orderKey)), append(jobs, timerJob(timer))
		}
		if len(jobs) == timersAtATime {
			submit()
		}
		return true
	})
	if err = errors.Join(err, damaged); err != nil {
		t.partition.fail(err)
	}
	submit()
	t.scheduled(later)
	t.mu.Lock()
	t.busy = len(t.woken) > 0
	t.mu.Unlock()
}

func readFiring(orderKey []byte) (*firing, error) {
	due, name, err := layout.CutNumber(orderKey)
	if err != nil {
		return nil, err
	}
	cell, err := layout.ReadCell(name)
	return &firing{Cell: cell, due: due}, err
}

func (t *timers) markQueued(orderKey string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	fresh := !t.queued[orderKey]
	t.queued[orderKey] = true
	return fresh
}

func (t *timers) isBusy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.busy
}

type timerReceipt struct {
	timers    *timers
	orderKeys []string
}

func (*timerReceipt) Record(int, *connector.Result, *kv.Writes) bool { return false }

func (r *timerReceipt) Settle(index int, _ *connector.Result) {
	r.timers.mu.Lock()
	defer r.timers.mu.Unlock()
	delete(r.timers.queued, r.orderKeys[index])
}
