package store

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/pluglane/pluglane/internal/bloom"
	"github.com/pluglane/pluglane/internal/kv"
)

// Temporary is the store of a filter run. It is empty, and touches no disk, until it is first written to.
type Temporary struct {
	mu    sync.RWMutex
	dir   string
	store atomic.Pointer[Store]
	// keys has every key that was ever set, so that a new key, the common miss, costs no search.
	keys bloom.Filter
}

// usualKeys sizes the filter at 16 MiB. With many more keys it only saves fewer searches.
const usualKeys = 8 << 20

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
		return fmt.Errorf("making a temporary store (set TMPDIR to move it): %w", err)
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
	if t.dir == "" {
		if t.dir, err = os.MkdirTemp("", "pluglane-"); err != nil {
			return nil, err
		}
	}
	t.keys = bloom.New(usualKeys)
	s, err = Open(t.dir)
	t.store.Store(s)
	return s, err
}

// Close removes the store.
func (t *Temporary) Close() (err error) {
	if s := t.store.Load(); s != nil {
		err = s.Close()
	}
	return errors.Join(err, os.RemoveAll(t.dir))
}
