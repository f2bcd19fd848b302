package store

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// seekers are iterators that serve one Get after another, until the next write. Opening one costs more than its
// seek, and one that stands just before a key has the right blocks loaded already.
type seekers struct {
	mu      sync.Mutex
	idle    []*seeker   // by their last keys
	writes  uint64      // that have begun or ended
	writing int         // under way, and so perhaps to be seen by a new seeker and not by an old one
	expiry  *time.Timer // nil unless it is set
}

type seeker struct {
	*pebble.Iterator
	last   []byte // key
	writes uint64 // that it sees
}

const (
	mostSeekers = 8
	// seekerLife ends those of a quiet store, as they keep tables from being deleted.
	seekerLife = time.Second
)

// take returns the seeker that stands nearest before the key, or else another.
func (s *seekers) take(db *pebble.DB, key []byte) (*seeker, error) {
	s.mu.Lock()
	at, writes := s.search(key)-1, s.writes
	if at < 0 && len(s.idle) >= mostSeekers/2 {
		at = len(s.idle) - 1
	}
	if at >= 0 {
		defer s.mu.Unlock()
		taken := s.idle[at]
		s.idle = slices.Delete(s.idle, at, at+1)
		return taken, nil
	}
	s.mu.Unlock()
	// The bloom filters of the last level serve keys that are new, which Pebble's own Get leaves unused.
	iterator, err := db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	return &seeker{Iterator: iterator, writes: writes}, err
}

func (s *seekers) search(key []byte) int {
	at, _ := slices.BinarySearchFunc(s.idle, key, func(each *seeker, key []byte) int { return bytes.Compare(each.last, key) })
	return at
}

// giveBack returns any error that the seeker has met.
func (s *seekers) giveBack(used *seeker, key []byte) error {
	s.mu.Lock()
	if used.Error() != nil || used.writes != s.writes || s.writing > 0 || len(s.idle) == mostSeekers {
		s.mu.Unlock()
		return used.Close()
	}
	defer s.mu.Unlock()
	used.last = append(used.last[:0], key...)
	s.idle = slices.Insert(s.idle, s.search(key), used)
	if s.expiry == nil {
		s.expiry = time.AfterFunc(seekerLife, func() { _ = s.close(0) }) // an idle one has met no error
	}
	return nil
}

// during runs a write.
func (s *seekers) during(write func() error) error {
	return errors.Join(s.close(+1), write(), s.close(-1))
}

// close ends those that are idle, and has the others end when they are given back.
func (s *seekers) close(writing int) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writing += writing
	for _, each := range s.idle {
		err = errors.Join(err, each.Close())
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.idle, s.writes, s.expiry = slices.Delete(s.idle, 0, len(s.idle)), s.writes+1, nil
	return err
}
