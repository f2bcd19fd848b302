package store

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// An iteratorPool lets an iterator serve one Get after another, until the next write. Opening one costs more than its
// seek, and one that stands just before a key has the right blocks loaded already.
type iteratorPool struct {
	mu         sync.Mutex
	idle       []*pooledIterator // by their last keys
	generation uint64            // ends with each call of close
	writing    int               // writes under way. A new iterator may see those and an old one not, so meanwhile none is kept
	expiry     *time.Timer       // nil unless it is set
}

type pooledIterator struct {
	*pebble.Iterator
	last       []byte // key
	generation uint64 // the pool's when it was opened
}

const (
	mostIdle = 8
	// longestIdle ends the iterators of a quiet store, as they keep tables from being deleted.
	longestIdle = time.Second
)

// take returns the iterator that stands nearest before the key, or else another.
func (s *iteratorPool) take(db *pebble.DB, key []byte) (*pooledIterator, error) {
	s.mu.Lock()
	at, generation := s.search(key)-1, s.generation
	if at < 0 && len(s.idle) >= mostIdle/2 {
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
	return &pooledIterator{Iterator: iterator, generation: generation}, err
}

func (s *iteratorPool) search(key []byte) int {
	at, _ := slices.BinarySearchFunc(s.idle, key, func(each *pooledIterator, key []byte) int { return bytes.Compare(each.last, key) })
	return at
}

// giveBack returns any error that the iterator has met.
func (s *iteratorPool) giveBack(used *pooledIterator, key []byte) error {
	s.mu.Lock()
	if used.Error() != nil || used.generation != s.generation || s.writing > 0 || len(s.idle) == mostIdle {
		s.mu.Unlock()
		return used.Close()
	}
	defer s.mu.Unlock()
	used.last = append(used.last[:0], key...)
	s.idle = slices.Insert(s.idle, s.search(key), used)
	if s.expiry == nil {
		s.expiry = time.AfterFunc(longestIdle, func() { _ = s.close(0) }) // an idle one has met no error
	}
	return nil
}

// during runs a write.
func (s *iteratorPool) during(write func() error) error {
	return errors.Join(s.close(+1), write(), s.close(-1))
}

// close ends those that are idle, and has the others end when they are given back.
func (s *iteratorPool) close(writing int) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writing += writing
	for _, each := range s.idle {
		err = errors.Join(err, each.Close())
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.idle, s.generation, s.expiry = slices.Delete(s.idle, 0, len(s.idle)), s.generation+1, nil
	return err
}
