package cases

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/pluglane/pluglane/internal/engine"
)

// mostCalls ends a case whose timers or retries would go on for ever.
var mostCalls = 100_000

// A driver moves the clock, and does so only while the host has nothing else to do.
type driver struct {
	host  *engine.Host
	clock *clock
	limit int    // of messages, timers' calls and retries
	quiet func() // is called each time that the host has come to rest
}

// A tally sums the counts of all routes.
type tally struct{ read, ended, retries, parked int }

func (d *driver) tally() (sum tally) {
	for _, s := range d.host.Status() {
		sum.read, sum.retries, sum.parked = sum.read+int(s.Counts.Read), sum.retries+int(s.Counts.Retries), sum.parked+s.Parked.Count
		for _, count := range s.Counts.Outcomes {
			sum.ended += int(count)
		}
	}
	return sum
}

// finished reports whether no message waits for a retry.
func (d *driver) finished() bool {
	sum := d.tally()
	return sum.read == sum.ended && sum.parked == 0
}

// await polls, as the engine announces nothing that its real work does not need.
func (d *driver) await(condition func() bool) error {
	for tries := 0; ; tries++ {
		select {
		case <-d.host.Stopping():
			return errors.New("the host stopped")
		default:
		}
		switch sum := d.tally(); {
		case sum.read+sum.retries > d.limit:
			return fmt.Errorf("stopped after %d timers' calls, retries and messages between routes; shorten wait, or have the timer end", mostCalls)
		case condition():
			return nil
		case tries < 10:
			runtime.Gosched()
		default:
			time.Sleep(100 * time.Microsecond)
		}
	}
}

func (d *driver) settle() error {
	err := d.await(func() bool {
		before := d.tally()
		for range 2 {
			if !d.host.Quiet() {
				return false
			}
		}
		return d.tally() == before
	})
	if err == nil {
		d.quiet()
	}
	return err
}

// send returns once the message that submit hands over has been read.
func (d *driver) send(submit func()) error {
	before := d.tally().read
	submit()
	return d.await(func() bool { return d.tally().read > before })
}

func (d *driver) pass(duration time.Duration) error {
	for end := d.clock.Now().Add(duration); ; {
		if err := d.settle(); err != nil || !d.clock.step(end) {
			return err
		}
	}
}

// passUntil goes from one alarm to the next until done.
func (d *driver) passUntil(done func() bool) error {
	for {
		if err := d.settle(); err != nil || done() {
			return err
		}
		due, found := d.clock.next()
		if !found {
			return errors.New("a message has no outcome, and waits for nothing")
		}
		d.clock.step(due)
	}
}
