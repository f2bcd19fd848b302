package exchange

import "time"

// A Clock tells when parked keys are due. It is there so that time can be simulated.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f, holding no lock of the caller's, once d has passed, unless stop comes first.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// RealClock is the machine's clock.
type RealClock struct{}

// Now returns the time.
func (RealClock) Now() time.Time { return time.Now() }

// AfterFunc is [time.AfterFunc].
func (RealClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }
