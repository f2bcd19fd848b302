package dedup

import (
	"cmp"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

// Settings are the [dedup] table.
type Settings struct {
	TTL      time.Duration `toml:"default_ttl" default:"60s" doc:"How long an id is remembered by a stage with no ttl of its own."`
	Interval time.Duration `toml:"default_ttl_interval" doc:"How often expired ids are swept away. By default half of default_ttl."`
	Memory   plugs.Size    `toml:"memory" default:"64MiB" doc:"Memory for the ids of each stage. Older ids move to disk, and keep 3 bytes each in memory."`
}

// Sweep is the time between sweeps.
func (s Settings) Sweep() time.Duration { return max(cmp.Or(s.Interval, s.TTL/2), time.Millisecond) }

// A Claimer is one lane's use of a Set. It claims ids during an attempt, and marks them if that succeeds.
type Claimer struct {
	set        *Set
	ttl, sweep time.Duration
	clock      func() time.Time

	claims []*Claim // the first held are this attempt's; the rest are spare
	held   int
	now    time.Time
	entry  []byte
}

// NewClaimer returns a Claimer whose marks last for ttl by the clock, or with 0 for the default. With no clock
// they last for ever, as when all the input was there at the start, so that every repeat came within the TTL.
func (set *Set) NewClaimer(settings Settings, ttl time.Duration, clock func() time.Time) *Claimer {
	c := &Claimer{set: set, ttl: cmp.Or(ttl, settings.TTL), sweep: settings.Sweep(), clock: clock}
	if clock == nil {
		c.now, c.ttl = time.Now(), Forever
	}
	return c
}

// Claim is [plugs.Attempt.Claim], given the [Digest] of the id.
func (c *Claimer) Claim(attempt plugs.Attempt, id ID) plugs.Verdict {
	if c.held == len(c.claims) {
		c.claims = append(c.claims, &Claim{Owner: c})
	}
	claim := c.claims[c.held]
	claim.ID = id
	if c.clock != nil {
		c.now = c.clock()
	}
	switch finding, err := c.set.Claim(claim, c.now); {
	case err != nil || finding == Busy: // an error of the store stops the host, and is not the message's fault
		return plugs.Requeue
	case finding == Seen:
		return plugs.Repeat
	}
	if c.held++; c.held == 1 {
		attempt.Join(c)
	}
	return plugs.Pass
}

// Commit marks the attempt's ids.
func (c *Claimer) Commit(commit plugs.Commit) {
	for _, claim := range c.claims[:c.held] {
		c.entry = c.set.Mark(c.entry[:0], claim, c.now, c.ttl, c.sweep)
		commit.Note(c.set, c.entry)
	}
	commit.RememberedFor(c.ttl)
	c.held = 0
}

// Abort releases them.
func (c *Claimer) Abort(plugs.Verdict, error) {
	for _, claim := range c.claims[:c.held] {
		c.set.Release(claim)
	}
	c.held = 0
}
