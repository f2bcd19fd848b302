package store

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/pluglane/pluglane/internal/bloom"
	"github.com/pluglane/pluglane/kv"
)

// Temporary is the store of a filter run. It takes nothing until it is first written to, and leaves
// nothing behind, even if the process is killed.
type Temporary struct {
	mu    sync.RWMutex
	files *unlinkedFS
	store atomic.Pointer[Store]
	// keys has every key that was ever set, so that a new key, the common miss, costs no search.
	keys   bloom.Filter
	broken chan struct{}
}

// usualKeys sizes the filter at 16 MiB. With many more keys it only saves fewer searches.
const usualKeys = 8 << 20

// FilterMemory is what a Temporary takes beyond WorstMemory.
const FilterMemory = 2 * usualKeys

func filterItem(key []byte) [2]uint64 {
	hash := xxhash.Sum64(key)
	return [2]uint64{hash, hash} // the filter takes its word from the high bits, and its mask from the low
}

// Get returns a copy of the value.
func (t *Temporary) Get(key []byte) ([]byte, bool, error) {
	if s := t.store.Load(); s != nil && t.mayHave(key) {
		return s.Get(key)
	}
	return nil, false, nil
}

func (t *Temporary) mayHave(key []byte) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.keys.MayHave(filterItem(key))
}

// Scan visits a range of keys as they were when it began.
func (t *Temporary) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if s := t.store.Load(); s != nil {
		return s.Scan(from, to, visit)
	}
	return nil
}

// Apply makes all the writes or none. It never syncs, as nothing is to survive.
func (t *Temporary) Apply(writes *kv.Writes, _ bool) error {
	s, err := t.open()
	if err != nil {
		return err
	}
	t.mu.Lock()
	for write := range writes.All() {
		t.keys.Add(filterItem(write.Key))
	}
	t.mu.Unlock()
	return s.Apply(writes, false)
}

func (t *Temporary) open() (s *Store, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s = t.store.Load(); s != nil {
		return s, nil
	}
	s = &Store{name: "in " + os.TempDir() + " (set TMPDIR to move it)", broken: t.brokenLocked()}
	t.files, t.keys = newUnlinkedFS(), bloom.New(usualKeys)
	options := newOptions(t.files)
	options.DisableWAL = true
	options.MaxManifestFileSize = 1 << 20     // it is in memory
	options.TargetFileSizes[0] = memTableSize // each table holds a descriptor
	// Compacting for the sake of deleted keys would rewrite the rest again and again, to save space for a short while.
	options.Experimental.TombstoneDenseCompactionThreshold = -1
	err = s.open(options, "store")
	t.store.Store(s)
	return s, err
}

// Broken is closed when the store breaks, which a flush can make it do while nothing is being written.
func (t *Temporary) Broken() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.brokenLocked()
}

func (t *Temporary) brokenLocked() chan struct{} {
	if t.broken == nil {
		t.broken = make(chan struct{})
	}
	return t.broken
}

// Err returns what broke the store, or nil.
func (t *Temporary) Err() error {
	if s := t.store.Load(); s != nil {
		return s.Err()
	}
	return nil
}

// Close removes the store.
func (t *Temporary) Close() error {
	if s := t.store.Load(); s != nil {
		return errors.Join(s.Close(), t.files.Close())
	}
	return nil
}
