package engine

import (
	"time"

	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
)

// What the committer does between commits.

func (g *group) spill() {
	p := g.route.program.Load()
	for _, w := range p.windows {
		if g.broken == nil {
			g.breakOn(w.Spill(g.route.share(p.file.Dedup.Memory)))
		}
	}
}

// sweep removes what has expired, and returns the time until it should again.
func (g *group) sweep() time.Duration {
	r := g.route
	p := r.program.Load()
	wait := min(p.file.Dedup.Sweep(), time.Minute)
	if g.broken != nil {
		return wait
	}
	for _, w := range p.windows {
		g.breakOn(w.Sweep())
	}
	if r.durable {
		more, err := r.sweepState(p, r.clock.Now())
		if g.breakOn(err); more {
			return 10 * time.Millisecond
		}
		for _, ttl := range p.stateTTLs {
			wait = min(wait, max(ttl/2, 10*time.Millisecond))
		}
	}
	return wait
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
		var writes kv.Writes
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
