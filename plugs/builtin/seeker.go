package builtin

import (
	"sync/atomic"

	"github.com/pluglane/pluglane/plugs"
)

// A Seeker is Options that pass over a message which lacks what they select, so a typo makes no error.
type Seeker interface {
	// NeverFound returns the selectors that no message has had so far.
	NeverFound() []plugs.Selector
}

// A sighting notes that some lane has found a part. It is written once, so that lanes can share it.
type sighting struct{ seen atomic.Bool }

func (s *sighting) note(found bool) {
	if found && !s.seen.Load() {
		s.seen.Store(true)
	}
}

func (s *sighting) neverFound(selector plugs.Selector) []plugs.Selector {
	if s.seen.Load() {
		return nil
	}
	return []plugs.Selector{selector}
}
