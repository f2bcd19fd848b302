// Package store keeps a run's data in Pebble.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/pluglane/pluglane/internal/connlimit"
	"github.com/pluglane/pluglane/kv"
)

// Format is the version of what is stored. A change to any stored key or value raises it.
const Format = 2

// formatKey sorts before every route's keys, as no route's name starts with a zero byte.
var formatKey = []byte("\x00format")

// A Store is an open store. After any I/O error it is broken: every call returns that error, so nothing is
// acknowledged on top of a write that may be lost. Opening it again recovers what was synced.
type Store struct {
	db     *pebble.DB
	lock   *flock.Flock
	name   string
	once   sync.Once
	broken chan struct{}
	cause  error

	iterators iteratorPool
}

const (
	memTableSize = 16 << 20
	memTables    = 3
	// Pebble takes its memtables, and one kept for reuse, out of the cache. Without room beside them each read
	// would load a whole filter block.
	cacheSize = 48<<20 + (memTables+1)*memTableSize

	// WorstMemory is the most that a store takes beside the writes that it is given: its cache, and
	// the buffers of the log, of flushes and of compactions.
	WorstMemory = cacheSize + 32<<20
)

// OpenMemory returns an empty store that is kept nowhere.
func OpenMemory() (*Store, error) { return OpenOn(vfs.NewMem(), "store") }

// OpenOn opens or creates a store on any file system, such as a simulated one.
func OpenOn(files vfs.FS, dir string) (*Store, error) { return openWith(newOptions(files), dir) }

func openWith(options *pebble.Options, dir string) (*Store, error) {
	s := &Store{name: dir, broken: make(chan struct{})}
	if err := s.open(options, dir); err != nil {
		return nil, err
	}
	if err := s.checkFormat(options.ReadOnly); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newOptions(files vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS:                 files,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          cacheSize,
		MemTableSize:       memTableSize,
		// So that the marks that have expired also leave the disk of a quiet host.
		FlushDelayDeleteRange:       10 * time.Second,
		MemTableStopWritesThreshold: memTables,
		// Each flush spans all keys, so each compaction rewrites the whole next level. This makes a third as many.
		L0CompactionThreshold: 12,
		L0StopWritesThreshold: 64,
		MaxOpenFiles:          min(1000, connlimit.Descriptors()/4),
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.FastestCompression }
	return options
}

func (s *Store) open(options *pebble.Options, dir string) error {
	breaker{s}.install(options)
	return s.guard(func() (err error) {
		s.db, err = pebble.Open(dir, options)
		return err
	})
}

// checkFormat also marks an older store as of this format, since what is written from now on may be.
func (s *Store) checkFormat(readOnly bool) error {
	stored, found, err := s.Get(formatKey)
	if err != nil {
		return err
	}
	format, err := strconv.Atoi(string(stored))
	if found && (err != nil || format > Format) {
		return fmt.Errorf("the store %s has format %s, and this host reads up to format %d; use a newer Pluglane", s.name, stored, Format)
	}
	if format == Format || readOnly {
		return nil
	}
	var writes kv.Writes
	writes.Set(formatKey, []byte(strconv.Itoa(Format)))
	return s.Apply(&writes, true)
}

// Get returns a copy of the value.
func (s *Store) Get(key []byte) ([]byte, bool, error) {
	if err := s.Err(); err != nil {
		return nil, false, err
	}
	iterator, err := s.iterators.take(s.db, key)
	if err != nil {
		return nil, false, s.check(err)
	}
	var value []byte
	found := iterator.SeekPrefixGE(key)
	if found {
		value = bytes.Clone(iterator.Value())
	}
	return value, found, s.check(s.iterators.giveBack(iterator, key))
}

// Scan visits a range of keys as they were when it began.
func (s *Store) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if err := s.Err(); err != nil {
		return err
	}
	iterator, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return s.check(err)
	}
	for more := iterator.First(); more; {
		value, err := iterator.ValueAndErr()
		// Next would step through every version of a key that is rewritten often.
		more = err == nil && visit(iterator.Key(), value) && iterator.NextPrefix()
	}
	return s.check(iterator.Close())
}

// Apply makes all the writes or none.
func (s *Store) Apply(writes *kv.Writes, sync bool) error {
	if err := s.Err(); err != nil {
		return err
	}
	const overhead, step = 12, 512 << 10
	size := writes.Size() + overhead*(writes.Len()+1)
	if size > step {
		size += step - size%step // so that large commits, each a little different in size, reuse one buffer
	}
	batch := s.db.NewBatchWithSize(size, pebble.WithMaxRetainedSizeBytes(memTableSize/2))
	order := nearlySorted(writes)
	for place := range writes.Len() {
		if order != nil {
			place = int(order[place])
		}
		write := writes.At(place)
		var err error
		switch write.Op {
		case kv.OpSet:
			err = batch.Set(write.Key, write.Value, nil)
		case kv.OpDelete:
			err = batch.Delete(write.Key, nil)
		case kv.OpDeleteRange:
			err = batch.DeleteRange(write.Key, write.Value, nil)
		}
		if err != nil {
			return s.check(err)
		}
	}
	return s.guard(func() error {
		if err := s.iterators.during(func() error { return batch.Commit(&pebble.WriteOptions{Sync: sync}) }); err != nil {
			return err
		}
		return batch.Close()
	})
}

// Broken is closed when the store breaks.
func (s *Store) Broken() <-chan struct{} { return s.broken }

// Err returns what broke the store, or nil.
func (s *Store) Err() error {
	select {
	case <-s.broken:
		return s.cause
	default:
		return nil
	}
}

// Close makes every write safe and releases the folder. A broken store is abandoned as in a crash.
func (s *Store) Close() error {
	err := s.Err()
	if err == nil {
		err = s.guard(func() error { return s.iterators.during(s.db.Close) })
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Unlock())
	}
	return err
}

// guard runs a call that writes. On a failing disk Pebble may panic or never return, so the call gets a
// goroutine of its own, which is left behind if the store breaks.
func (s *Store) guard(call func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				s.fail(fmt.Errorf("%v", cause))
			}
		}()
		done <- call()
	}()
	select {
	case err := <-done:
		if err != nil {
			s.fail(err)
		}
	case <-s.broken:
	}
	return s.Err()
}

func (s *Store) check(err error) error {
	if err == nil {
		return nil
	}
	s.fail(err)
	return s.cause
}

func (s *Store) fail(err error) {
	s.once.Do(func() {
		s.cause = fmt.Errorf("the store %s failed: %w", s.name, err)
		close(s.broken)
	})
}
