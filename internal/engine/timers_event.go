package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/kv"
)

// On event time a key's due timers fire before its next message, however far the scan of all timers lags.
// So a lane keeps a list of each key's timers in a cell: for each, earliest first and then by name, ‹when it is
// due (8 bytes) and its layout.Cell without the key›. A data folder does not hold the lists, which are made from
// the timers as they are needed. A filter run's store does, as it can tell at no cost that a new key has none.
const timerList layout.Row = 0

// timersOf returns the attempt's view of a key's list.
func (c *stateCache) timersOf(key []byte, stages []stage) (*draft, error) {
	d, err := c.draft(timerList, "", key, nil)
	if err != nil || d.present || !c.partition.durable {
		return d, err
	}
	var list []byte
	for _, s := range stages {
		if !s.Stateful {
			continue
		}
		cell := layout.Cell{Module: s.Name, Key: key}
		err = c.partition.space.Rows(layout.Timer).Within(cell.Append(nil)).Each(func(name, value []byte) error {
			due, _, err := layout.CutNumber(value)
			cell.Name = name
			list = withTimer(nil, list, cell, due)
			return err
		})
		if err != nil {
			c.fail(err)
			return nil, err
		}
	}
	d.cell.value, d.cell.present = append(d.cell.value[:0], list...), true
	d.value, d.present, c.recentBytes = d.cell.value, true, c.recentBytes+len(list)
	return d, nil
}

func appendEntry(dst []byte, timer layout.Cell, due uint64) []byte {
	return layout.Cell{Module: timer.Module, Name: timer.Name}.Append(binary.BigEndian.AppendUint64(dst, due))
}

// listedDue is dueOf for a partition whose timers are only in the lists.
func (r *runner) listedDue(timer layout.Cell) (uint64, error) {
	d, err := r.state.timersOf(timer.Key, r.program.stages)
	if err != nil {
		return 0, err
	}
	var memory [64]byte
	wanted := appendEntry(memory[:0], timer, 0)
	for entry, rest := kv.CutSized(d.value); len(entry) > 0; entry, rest = kv.CutSized(rest) {
		if bytes.Equal(entry[8:], wanted[8:]) {
			return binary.BigEndian.Uint64(entry), nil
		}
	}
	return 0, nil
}

// withTimer appends a list with one timer moved to a new time, or with 0 removed.
func withTimer(dst, list []byte, timer layout.Cell, due uint64) []byte {
	var memory [64]byte
	entry := appendEntry(memory[:0], timer, due)
	for len(list) > 0 {
		var other []byte
		other, list = kv.CutSized(list)
		if due != 0 && bytes.Compare(entry, other) <= 0 {
			dst, due = kv.AppendSized(dst, entry), 0
		}
		if !bytes.Equal(other[8:], entry[8:]) {
			dst = kv.AppendSized(dst, other)
		}
	}
	if due != 0 {
		dst = kv.AppendSized(dst, entry)
	}
	return dst
}

// listTimer keeps the key's list in step with a timer that the attempt sets, or with 0 ends.
func (r *runner) listTimer(timer layout.Cell, due uint64) error {
	if fired := r.job.extras().timer; fired != nil && fired.atEnd {
		due = 0 // it is never to fire
	}
	d, err := r.state.timersOf(timer.Key, r.program.stages)
	if err == nil {
		const entryOverhead = 16
		room := len(d.value) + len(timer.Module) + len(timer.Name) + entryOverhead
		r.state.draftBytes += room - len(d.value)
		d.value, d.written = withTimer(r.stateArena(room).Take(room), d.value, timer, due), true
		d.present = len(d.value) > 0 || r.partition.durable
	}
	return err
}

// firstDue returns the first of the key's timers if it is due before the job, or nil.
func (l *lane) firstDue(j *job) (*firing, error) {
	d, err := l.state.timersOf(j.key, l.program.stages)
	if err != nil || len(d.value) == 0 {
		return nil, err
	}
	first, _ := kv.CutSized(d.value)
	late := binary.BigEndian.Uint64(first) > uint64(j.watermark)
	if own := j.extras().timer; late && (own == nil || !own.atEnd) {
		return nil, nil
	}
	memory := slices.Concat(first, j.key)
	timer, err := readFiring(memory[:len(first):len(first)])
	if err == nil {
		timer.Key, timer.atEnd = memory[len(first):], late
	}
	return timer, err
}

// fireDueTimers makes a call for each of the key's timers that is due before the job. The job waits while one
// of them does, and holds its retries.
func (l *lane) fireDueTimers(j *job) exchange.Next {
	const perTurn = 256
	p := l.partition
	for range perTurn {
		timer, err := l.firstDue(j)
		if err != nil {
			return untilClosed // it has stopped the partition
		} else if timer == nil {
			return exchange.Next{}
		}
		call := timerJob(timer)
		call.extra.retries = j.extras().retries
		p.admitOwn(&p.timerOrigin, call)
		if next := l.attemptJob(call); next.Again {
			if call.extra.retries != nil {
				*j.retries() = *call.extra.retries
			}
			p.withdraw(call)
			return next
		}
		if j.extra != nil {
			j.extra.retries = nil
		}
		if p.undelivered.Full() {
			break
		}
	}
	return exchange.Next{Again: true, Uncounted: true}
}

// fireUnordered queues every timer of a filter run that keeps no order of them, at the end of its input.
func (t *timers) fireUnordered(ctx context.Context) {
	p := t.partition
	p.replaceLanes(p.lanes.Count()) // which has them write the timers that they hold to the store
	var jobs []*job
	submit := func() error {
		p.waitForRoom(ctx)
		p.queueOwn(nil, jobs...)
		jobs = nil
		return ctx.Err()
	}
	err := p.space.Rows(timerList).Each(func(name, _ []byte) error {
		list, err := layout.ReadCell(bytes.Clone(name))
		if err != nil {
			return err
		}
		// The job is for no timer itself, but all of the key's fire before it.
		jobs = append(jobs, timerJob(&firing{Cell: list, atEnd: true}))
		if len(jobs) < timersAtATime {
			return nil
		}
		return submit()
	})
	if err == nil {
		err = submit()
	}
	if err != nil && ctx.Err() == nil {
		p.fail(err)
	}
}
