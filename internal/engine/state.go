package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// The methods of an attempt that reach state and timers.

func (a *attempt) State(name []byte) ([]byte, bool, error) {
	d, err := a.draft(layout.State, name)
	if err != nil || !d.present || a.stage.stateTTL > 0 && layout.Expired(d.stamp, a.stage.stateTTL, a.Now()) {
		return nil, false, err
	}
	return d.value, true, nil
}

func (a *attempt) SetState(name, value []byte) error {
	if limit := a.program.limits.StateValue; len(value) > int(limit) {
		return fmt.Errorf("the state value %.80q has %d bytes, more than the limit of %s (limits.state_value)", name, len(value), limit)
	}
	// Without a TTL the time only matters if one is added later, and is not worth reading the clock for.
	written := a.job.origin.admitted
	if a.stage.stateTTL > 0 {
		written = a.Now()
	}
	return a.write(layout.State, name, content{a.arena.Copy(value), uint64(written.UnixMilli()), true})
}

func (a *attempt) DeleteState(name []byte) error { return a.write(layout.State, name, content{}) }

func (a *attempt) Timer(name []byte) (time.Time, bool, error) {
	d, err := a.draft(layout.Timer, name)
	if err != nil || !d.present {
		return time.Time{}, false, err
	}
	return time.UnixMilli(int64(d.stamp)), true, nil
}

func (a *attempt) SetTimer(name []byte, due time.Time) error {
	return a.write(layout.Timer, name, content{stamp: uint64(max(due.UnixMilli(), 1)), present: true})
}

func (a *attempt) CancelTimer(name []byte) error { return a.write(layout.Timer, name, content{}) }

func (a *attempt) write(row layout.Row, name []byte, c content) error {
	d, err := a.draft(row, name)
	if err != nil {
		return err
	}
	a.state.draftBytes += len(c.value) - len(d.value)
	d.content, d.written = c, true
	return a.checkStateLimits()
}

// draft returns the attempt's own view of one of the calling module's cells.
func (a *attempt) draft(row layout.Row, name []byte) (*draft, error) {
	switch limit := a.program.limits.KeySize; {
	case a.state == nil:
		return nil, errors.New("plugs in prepare have no state or timers, as the key is not known yet; move this one to incoming")
	case a.program.Unordered:
		return nil, errors.New("an unordered route has no state or timers; give it a key")
	case len(name) > int(limit):
		return nil, fmt.Errorf("the name of a state value or timer is longer than the limit of %s (limits.key_size)", limit)
	}
	d, err := a.state.draft(row, layout.Cell{Module: a.stage.Name, Key: a.job.key, Name: name})
	if err != nil {
		return nil, err
	}
	return d, a.checkStateLimits()
}

func (a *attempt) checkStateLimits() error {
	switch limits := a.program.limits; {
	case len(a.state.drafts) > limits.StateNames:
		return fmt.Errorf("the attempt touched more than the limit of %d state values and timers (limits.state_names)", limits.StateNames)
	case a.state.draftBytes > int(limits.StateSize):
		return fmt.Errorf("the attempt touched more than the limit of %s of state (limits.state_size)", limits.StateSize)
	}
	return nil
}

// A sweep removes expired state from the store, a little after each commit. Only the committer writes
// state to a durable store, so a value that it finds expired is not being replaced behind its back.
type sweep struct {
	from []byte // where it has got to; nil between passes
	due  time.Time
}

// sweepState reports whether there is more to do at once.
func (r *route) sweepState(p *program, now time.Time) (more bool, err error) {
	const rowsAtATime = 4096
	for module, ttl := range p.stateTTLs {
		s := r.sweeps[module]
		if now.Before(s.due) {
			continue
		}
		space, rows := r.space.Of(layout.State, module), 0
		var writes plugs.Writes
		from := s.from
		if s.from = nil; from == nil {
			from = space.Prefix
		}
		err := space.Scan(from, space.End(), func(key, value []byte) bool {
			if rows++; rows > rowsAtATime {
				s.from = append(s.from, key...)
				return false
			}
			if written, _, err := layout.CutNumber(value); err == nil && layout.Expired(written, ttl, now) {
				writes.Delete(key)
			}
			return true
		})
		if err == nil && writes.Len() > 0 {
			err = space.Apply(&writes, false)
		}
		if err != nil {
			return false, err
		}
		if more = more || s.from != nil; s.from == nil {
			s.due = now.Add(ttl / 2)
		}
		r.sweeps[module] = s
	}
	return more, nil
}
