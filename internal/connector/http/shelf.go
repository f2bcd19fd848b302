package http

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
)

// A shelf keeps records until they expire. Each lies in a bucket that is named by a time after its expiry,
// so that it takes one write, and a whole bucket goes with one more. The rows are:
//
//	s bucket name    when it expires (8 bytes), and the record
//
// Times are Unix milliseconds.
type shelf struct {
	rows kv.Space

	mu      sync.Mutex
	buckets []uint64 // in order; replaced, never changed

	// Handlers use the store one at a time, which bounds the copies that they make, and not after close.
	using  sync.Mutex
	closed bool
}

// grace keeps a first reply for a repeat that met the dedup mark just before both expired.
const grace = 2 * time.Second

var errClosed = errors.New("the source is closed")

func newShelf(space kv.Space) *shelf { return &shelf{rows: space.Within([]byte{'s'})} }

func (s *shelf) load() error {
	for from := uint64(0); ; {
		name, err := s.rows.First(s.rows.Key(layout.Number(from)))
		if name == nil {
			return err
		}
		bucket, _, err := layout.CutNumber(name)
		if err != nil {
			return err
		}
		s.buckets, from = append(s.buckets, bucket), bucket+1
	}
}

func (s *shelf) list() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buckets
}

// put adds a record to a write. A bucket spans a quarter to a half of the record's life, so that there are
// few to look in, and a record stays on disk for at most half as long again.
func (s *shelf) put(writes *kv.Writes, name []byte, until time.Time, record []byte) {
	life, expiry := uint64(max(time.Until(until), time.Second).Milliseconds()), uint64(until.UnixMilli())+1
	span := uint64(1) << (bits.Len64(life) - 2)
	bucket := expiry - expiry%span + span
	s.mu.Lock()
	if at, found := slices.BinarySearch(s.buckets, bucket); !found {
		s.buckets = slices.Insert(slices.Clone(s.buckets), at, bucket)
	}
	s.mu.Unlock()
	writes.Set(s.keyOf(bucket, name), layout.Number(expiry), record)
}

func (s *shelf) keyOf(bucket uint64, name []byte) []byte {
	return slices.Concat(s.rows.Prefix, layout.Number(bucket), name)
}

// get returns the record of that name that had not expired at the given time, or nil.
func (s *shelf) get(name []byte, at time.Time) (record []byte, err error) {
	s.using.Lock()
	defer s.using.Unlock()
	_, record, err = s.find(name, uint64(at.UnixMilli()))
	return record, err
}

func (s *shelf) find(name []byte, at uint64) (key, record []byte, err error) {
	if s.closed {
		return nil, nil, errClosed
	}
	for _, bucket := range slices.Backward(s.list()) {
		if bucket <= at {
			break
		}
		key = s.keyOf(bucket, name)
		value, found, err := s.rows.Get(key)
		if err != nil {
			return nil, nil, err
		}
		if found {
			if expiry, record, err := layout.CutNumber(value); err != nil || expiry > at {
				return key, record, err
			}
		}
	}
	return nil, nil, nil
}

// remove needs no sync: whatever relies on the name being free is written, with one, after it.
func (s *shelf) remove(name []byte) (found bool, err error) {
	s.using.Lock()
	defer s.using.Unlock()
	key, record, err := s.find(name, uint64(time.Now().UnixMilli()))
	if record == nil {
		return false, err
	}
	var writes kv.Writes
	writes.Delete(key)
	return true, s.rows.Apply(&writes, false)
}

func (s *shelf) sweepUntil(stop <-chan struct{}) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
			_ = s.sweep() // a store that fails stops the host
		case <-stop:
			return
		}
	}
}

// sweep deletes from the very start, which also takes a row whose write was slower than its bucket's life.
func (s *shelf) sweep() error {
	before := uint64(time.Now().Add(-grace).UnixMilli())
	s.mu.Lock()
	expired, _ := slices.BinarySearch(s.buckets, before)
	s.buckets = s.buckets[expired:]
	s.mu.Unlock()
	if expired == 0 {
		return nil
	}
	var writes kv.Writes
	writes.DeleteRange(s.rows.Prefix, s.rows.Key(layout.Number(before)))
	return s.rows.Apply(&writes, false)
}

func (s *shelf) close() {
	s.using.Lock()
	defer s.using.Unlock()
	s.closed = true
}
