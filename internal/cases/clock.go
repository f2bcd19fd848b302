package cases

import (
	"slices"
	"sync"
	"time"
)

// epoch is the time at which each case begins.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A clock moves only when it is told to.
type clock struct {
	mu     sync.Mutex
	now    time.Time
	alarms []*alarm // the earliest first
}

type alarm struct {
	due  time.Time
	ring func()
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) AfterFunc(d time.Duration, f func()) func() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &alarm{c.now.Add(max(d, 0)), f}
	c.alarms = append(c.alarms, a)
	slices.SortStableFunc(c.alarms, func(a, b *alarm) int { return a.due.Compare(b.due) })
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		before := len(c.alarms)
		c.alarms = slices.DeleteFunc(c.alarms, func(other *alarm) bool { return other == a })
		return len(c.alarms) < before
	}
}

// next returns when the earliest alarm is due.
func (c *clock) next() (due time.Time, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.alarms) == 0 {
		return time.Time{}, false
	}
	return c.alarms[0].due, true
}

// step moves to the earliest alarm and rings it, unless that is due after end; then it moves to end.
func (c *clock) step(end time.Time) (rang bool) {
	c.mu.Lock()
	if len(c.alarms) == 0 || c.alarms[0].due.After(end) {
		c.now = end
		c.mu.Unlock()
		return false
	}
	a := c.alarms[0]
	c.now, c.alarms = a.due, c.alarms[1:]
	c.mu.Unlock()
	a.ring()
	return true
}
