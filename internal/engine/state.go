package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// The methods of a runner that reach state and timers.

func (r *runner) State(name []byte) ([]byte, bool, error) {
	d, err := r.draft(name)
	if err != nil || !d.present || r.stage.StateTTL > 0 && layout.Expired(d.stamp, r.stage.StateTTL, r.ttlTime()) {
		return nil, false, err
	}
	return d.value, true, nil
}

func (r *runner) SetState(name, value []byte) error {
	if limit := r.program.limits.StateValue; len(value) > int(limit) {
		return fmt.Errorf("the state value %.80q has %d bytes, more than the limit of %s (limits.state_value)", name, len(value), limit)
	}
	// Without a TTL the time only matters if one is added later, and is not worth reading the clock for.
	written := r.job.origin.admitted
	if r.stage.StateTTL > 0 || r.onEventTime() {
		written = r.ttlTime()
	}
	return r.write(name, r.stateArena(len(value)).Copy(value), uint64(written.UnixMilli()), true)
}

// stateArena returns where to put so many bytes of state. That is the heap once the attempt has written much,
// as a small value in the arena keeps its whole chunk alive, which limits.state_size would not count.
func (r *runner) stateArena(size int) *plugs.Arena {
	const mostInArena = 4 << 20
	if r.stateCopied += size; r.stateCopied > mostInArena {
		return nil
	}
	return r.arena
}

func (r *runner) DeleteState(name []byte) error { return r.write(name, nil, 0, false) }

func (r *runner) Timer(name []byte) (time.Time, bool, error) {
	timer, err := r.timerNamed(name)
	if err != nil {
		return time.Time{}, false, err
	}
	due, err := r.dueOf(timer)
	if err == nil {
		err = r.checkStateLimits()
	}
	if err != nil || due == 0 {
		return time.Time{}, false, err
	}
	return time.UnixMilli(int64(due)), true, nil
}

func (r *runner) SetTimer(name []byte, due time.Time) error {
	return r.setTimer(name, uint64(max(due.UnixMilli(), 1)))
}

func (r *runner) CancelTimer(name []byte) error { return r.setTimer(name, 0) }

func (r *runner) setTimer(name []byte, due uint64) error {
	timer, err := r.timerNamed(name)
	if err == nil {
		err = r.moveTimer(timer, due)
	}
	if err != nil {
		return err
	}
	return r.checkStateLimits()
}

func (r *runner) write(name, value []byte, stamp uint64, present bool) error {
	d, err := r.draft(name)
	if err != nil {
		return err
	}
	r.state.draftBytes += len(value) - len(d.value)
	d.write(value, stamp, present)
	return r.checkStateLimits()
}

// draft returns the attempt's own view of one of the calling plug's state values.
func (r *runner) draft(name []byte) (*draft, error) {
	if err := r.checkName(name); err != nil {
		return nil, err
	}
	d, err := r.state.draft(layout.State, r.stage.Name, r.job.key, name)
	if err != nil {
		return nil, err
	}
	return d, r.checkStateLimits()
}

func (r *runner) timerNamed(name []byte) (layout.Cell, error) {
	return layout.Cell{Module: r.stage.Name, Key: r.job.key, Name: name}, r.checkName(name)
}

// checkName returns an error unless the calling plug may have a state value or a timer of that name.
func (r *runner) checkName(name []byte) (err error) {
	switch limit := r.program.limits.KeySize; {
	case r.state == nil:
		err = errors.New("plugs in prepare have no state or timers, as the key is not known yet; move this one to incoming")
	case !r.stage.Stateful:
		err = errors.New("the plug has no state or timers, as its traits do not say Stateful")
	case r.program.Unordered:
		err = errors.New("an unordered route has no state or timers; give it a key")
	case len(name) > int(limit):
		err = fmt.Errorf("the name of a state value or timer is longer than the limit of %s (limits.key_size)", limit)
	}
	return err
}

func (r *runner) checkStateLimits() error {
	switch limits := r.program.limits; {
	case len(r.state.drafts) > limits.StateNames:
		return fmt.Errorf("the attempt touched more than the limit of %d state values and timers (limits.state_names)", limits.StateNames)
	case r.state.draftBytes > int(limits.StateSize):
		return fmt.Errorf("the attempt touched more than the limit of %s of state (limits.state_size)", limits.StateSize)
	}
	return nil
}
