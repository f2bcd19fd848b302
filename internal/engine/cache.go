package engine

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"

	"github.com/pluglane/pluglane/internal/commit"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A cell is a state value or a timer as the last successful attempt left it. Its lane changes it only
// with its buffer open, which is also when the committer reads it. It fills two cache lines.
type cell struct {
	key     string // in the store, after the route's prefix
	value   []byte
	stamp   uint64 // Unix ms: when a value was written, or when a timer is due
	present bool
	changed bool  // since it was last given to the store
	draft   int32 // 1 + its index among the attempt's drafts, or 0

	// next is the cell that was used after it last time, which is likely to be so again. generation is the cache's
	// when the cell was last used.
	next       *cell
	generation uint32

	// small holds the key and the value where they fit, which spares two allocations and two cache misses.
	small [44]byte

	commit    uint64 // the number of the commit in which it was last given to the store
	scheduled uint64 // the due time under which the store lists the timer, or 0
}

func newCell(key []byte) *cell {
	c := new(cell)
	if len(key) > len(c.small) {
		c.key = string(key)
		return c
	}
	c.key, c.value = unsafe.String(&c.small[0], copy(c.small[:], key)), c.small[len(key):len(key)]
	return c
}

func (c *cell) isTimer() bool     { return layout.Row(c.key[0]) == layout.Timer }
func (c *cell) isTimerList() bool { return layout.Row(c.key[0]) == timerList }

// commits reports whether each change of a cell goes to the committer. Timers are found by the store's order, so
// even a filter run gives it those. A key's list goes with them, and so stays in memory until they are stored.
func (p *partition) commits(c *cell) bool {
	return p.durable || c.isTimer() || p.ordersTimers && c.isTimerList()
}

// A draft is an attempt's view of a cell.
type draft struct {
	cell             *cell
	value            []byte
	stamp            uint64
	present, written bool
}

func (d *draft) write(value []byte, stamp uint64, present bool) {
	d.value, d.stamp, d.present, d.written = value, stamp, present, true
}

// A stateCache holds the cells that a lane has used lately, in two generations. When the recent one has
// its half of the memory, the old one is dropped and the recent one takes its place.
//
// A durable run gives every change to the committer. A filter run keeps state here, and writes it to its
// temporary store only when it drops it.
type stateCache struct {
	partition     *partition
	recent, old   cellTable
	generation    uint32
	seed          maphash.Seed // keys are the senders' to choose
	recentBytes   int
	drafts        []draft
	draftBytes    int
	key, storeKey []byte // scratch
	err           error  // from the store

	// For prefetch:
	firstHash  uint64 // of the first cell that was used since the last one, but for its key
	firstKnown bool
	ahead      []jobCell // what it found for the jobs that have not run yet
	aheadRoom  [mostPrefetched]jobCell
	expected   *cell // likely to be the attempt's first
}

const cellOverhead = 164

func newStateCache(p *partition) *stateCache {
	return &stateCache{partition: p, seed: maphash.MakeSeed()}
}

// draft returns the attempt's view of a cell, which is valid until the next call.
func (c *stateCache) draft(row layout.Row, module string, key, name []byte) (*draft, error) {
	c.key = layout.AppendCell(append(c.key[:0], byte(row)), module, key, name)
	found, last := c.expected, len(c.drafts)-1
	if last >= 0 {
		// Reading a value and then writing it is the common case, and needs one look-up.
		before := c.drafts[last].cell
		if before.key == string(c.key) {
			return &c.drafts[last], nil
		}
		found = before.next
	} else if !c.firstKnown {
		c.firstHash, c.firstKnown = c.hash(row, module, name), true
	}
	if found == nil || found.generation != c.generation || found.key != string(c.key) {
		if found = c.find(c.hash(row, module, name) + maphash.Bytes(c.seed, key)); found == nil {
			return nil, c.err
		} else if last >= 0 && found.draft == 0 {
			c.drafts[last].cell.next = found
		}
	}
	if found.draft == 0 {
		c.drafts = slices.Grow(c.drafts, 1)[:last+2]
		d := &c.drafts[last+1]
		d.cell, d.value, d.stamp, d.present, d.written = found, found.value, found.stamp, found.present, false
		c.draftBytes += len(found.key) + len(found.value)
		found.draft = int32(len(c.drafts))
	}
	return &c.drafts[found.draft-1], nil
}

// hash is a cell's hash, but for that of its key, which is added to it.
func (c *stateCache) hash(row layout.Row, module string, name []byte) uint64 {
	return uint64(row) + 3*maphash.String(c.seed, module) + 5*maphash.Bytes(c.seed, name)
}

// find returns the cell of c.key, and makes it a recent one.
func (c *stateCache) find(hash uint64) *cell {
	found := c.recent.find(hash, c.key)
	if found != nil {
		return found
	}
	if found = c.old.find(hash, c.key); found == nil {
		if found = c.load(); found == nil {
			return nil
		}
	}
	found.generation, found.next = c.generation, nil
	c.recent.add(hash, found)
	c.recentBytes += cellOverhead + len(found.key) + cap(found.value)
	return found
}

func (c *stateCache) load() *cell {
	loaded := newCell(c.key)
	if loaded.isTimerList() && c.partition.durable {
		return loaded
	}
	c.storeKey = append(append(c.storeKey[:0], c.partition.space.Prefix...), c.key...)
	stored, found, err := c.partition.space.Get(c.storeKey)
	if found {
		loaded.stamp, stored, err = layout.CutNumber(stored)
		loaded.value, loaded.present, loaded.scheduled = append(loaded.value, stored...), true, loaded.stamp
	}
	if err != nil {
		c.fail(err)
		return nil
	}
	return loaded
}

func (c *stateCache) fail(err error) {
	c.err = err
	c.partition.fail(err)
}

func (c *stateCache) commit(f *finished) {
	for i := range c.drafts {
		d := &c.drafts[i]
		if target := d.cell; d.written {
			c.recentBytes -= cap(target.value)
			grown := len(d.value) - len(target.value)
			if cap(target.value) > 2*len(d.value)+64 {
				target.value = nil
			}
			target.value, target.stamp, target.present = append(target.value[:0], d.value...), d.stamp, d.present
			c.recentBytes += cap(target.value)
			if c.partition.commits(target) {
				if !target.changed {
					f.cells, grown = append(f.cells, target), len(target.key)+len(target.value)
				}
				f.hold(max(grown, 0))
			}
			target.changed = true
		}
	}
	c.abort()
}

func (c *stateCache) abort() {
	for i := range c.drafts {
		c.drafts[i].cell.draft = 0
	}
	c.drafts, c.draftBytes = c.drafts[:0], 0
}

// trim drops the old generation if it is time to, but for cells that the store does not have yet.
func (c *stateCache) trim(buffer *commit.Buffer[finished]) {
	if c.recentBytes < int(c.partition.share(plugs.Size(c.partition.cachePerLane.Load())))/2 {
		return
	}
	// A cell of the old table that was used again is in the recent one too.
	dropped, used := c.old, c.generation
	c.writeBack(func(each *cell) bool { return each.generation != used }, dropped)
	c.old, c.recent = c.recent, cellTable{slots: make([]cellSlot, len(c.recent.slots))}
	buffer.Open()
	stored := c.partition.committer.Stored()
	for hash, candidate := range dropped.all {
		if candidate.generation != used && (candidate.changed || candidate.commit > stored) {
			c.old.add(hash, candidate)
		}
	}
	buffer.Close()
	c.generation, c.recentBytes = used+1, 0
}

// close leaves nothing that only the cache has, for the lanes that are to follow.
func (c *stateCache) close() {
	for _, table := range []cellTable{c.old, c.recent} {
		c.writeBack(func(*cell) bool { return true }, table)
	}
}

// writeBack gives a filter run's changed state to its temporary store, for the cells that are leaving.
func (c *stateCache) writeBack(isLeaving func(*cell) bool, table cellTable) {
	if c.partition.durable {
		return
	}
	var changed []*cell
	size := 0
	for _, candidate := range table.all {
		if !c.partition.commits(candidate) && candidate.changed && isLeaving(candidate) {
			changed, size = append(changed, candidate), size+len(c.partition.space.Prefix)+len(candidate.key)+8+len(candidate.value)
		}
	}
	// The store takes keys in their order several times as fast.
	slices.SortFunc(changed, func(a, b *cell) int { return strings.Compare(a.key, b.key) })
	var writes kv.Writes
	writes.Grow(len(changed), size)
	for _, each := range changed {
		c.storeKey = each.store(&writes, c.partition.space, c.storeKey)
	}
	if writes.Len() > 0 {
		if err := c.partition.space.Apply(&writes, false); err != nil {
			c.fail(err)
		}
	}
}

// store adds the cell to writes. It builds the key in scratch, and returns it.
func (c *cell) store(writes *kv.Writes, space layout.Route, scratch []byte) (key []byte) {
	key, c.changed = append(append(scratch[:0], space.Prefix...), c.key...), false
	if !c.present {
		writes.Delete(key)
		return key
	}
	var stamp [8]byte
	binary.BigEndian.PutUint64(stamp[:], c.stamp)
	writes.Set(key, stamp[:], c.value)
	return key
}
