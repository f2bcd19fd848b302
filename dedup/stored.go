package dedup

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A slice's keys are its name and then one of these. Marks are stored in packs, as a key for each would
// cost the store more than the whole rest of a message does.
const (
	filterRow = 'f' // shard: the bloom filter of a spilled table
	logRow    = 'l' // serial: marks in the order of their commits, until the whole slice is spilled
	pageRow   = 'p' // shard, page: marks of a spilled table

	pages     = 64
	entrySize = 16 + markSize // of the journal: a slice's name and a mark
)

func sliceName(end int64, serial uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(end)), serial)
}

// Open returns the set that is kept in space. It reads the filters of spilled marks and the log of the
// others, so its time follows the size of the cache and hardly that of the set.
func Open(space kv.Space, now time.Time, simulated bool) (*Set, error) {
	set := &Set{space: space, slices: newSliceSet(simulated)}
	for from := space.Prefix; ; {
		name, err := space.First(from)
		if err != nil || name == nil {
			return set, err
		}
		if len(name) <= 16 {
			return nil, kv.ErrBadRecord
		}
		end := int64(binary.BigEndian.Uint64(name))
		if err := set.load(set.slices.add(string(name[:16]), end, now), now); err != nil {
			return nil, err
		}
		from = space.Within(name[:16]).End()
	}
}

// Live reports whether the set that is kept in space may have marks that have not expired.
func Live(space kv.Space, now time.Time) (bool, error) {
	name, err := space.First(space.Key(sliceName(now.UnixNano()+1, 0)))
	return name != nil, err
}

func (set *Set) load(s *slice, now time.Time) error {
	set.sawSerial([]byte(s.name[8:]))
	if s.end <= now.UnixNano() {
		return nil
	}
	err := set.rows(s, filterRow).Each(func(shard, filter []byte) error {
		if len(shard) != 1 || len(filter) == 0 || len(filter)%8 != 0 {
			return kv.ErrBadRecord
		}
		set.shards[shard[0]].table(s).filter = bytes.Clone(filter)
		s.spilled = int(shard[0]) + 1
		return nil
	})
	if err != nil {
		return err
	}
	return set.rows(s, logRow).Each(func(serial, marks []byte) error {
		if len(serial) != 8 || len(marks)%markSize != 0 {
			return kv.ErrBadRecord
		}
		set.sawSerial(serial)
		for data := range slices.Chunk(marks, markSize) {
			if m := readMark(data); int(m.id.shard()) >= s.spilled && m.expires > now.UnixNano() {
				set.put(&set.shards[m.id.shard()], s, m)
			}
		}
		return nil
	})
}

func (set *Set) sawSerial(serial []byte) {
	set.serial.Store(max(set.serial.Load(), binary.BigEndian.Uint64(serial)))
}

func (set *Set) rows(s *slice, row byte) kv.Space {
	return set.space.Within([]byte(s.name), []byte{row})
}

// Record logs the entries that Mark gave.
func (set *Set) Record(writes *kv.Writes, entries []byte) {
	const mostPerRow = 8192
	marks := make([]byte, 0, min(len(entries)/entrySize, mostPerRow)*markSize)
	for len(entries) > 0 {
		name := entries[:16]
		for marks = marks[:0]; bytes.HasPrefix(entries, name) && len(marks) < cap(marks); entries = entries[entrySize:] {
			marks = append(marks, entries[16:entrySize]...)
		}
		writes.Set(set.space.Key(name, []byte{logRow}, binary.BigEndian.AppendUint64(nil, set.serial.Add(1))), marks)
	}
}

// Spill moves marks to the store while those in memory take more than limit bytes. The committer calls it
// after each commit, and only it calls Sweep.
//
// No mark may reach the store before the attempt that made it. So one call only closes a slice to new
// marks; by the next, a commit has covered all that it holds.
func (set *Set) Spill(limit plugs.Size) error {
	for set.spilling != nil && set.bytes.Load() > int64(limit) {
		if err := set.spillShard(set.spilling); err != nil {
			return err
		}
		if set.spilling.spilled == shards {
			set.spilling = nil
		}
	}
	if set.spilling == nil && set.bytes.Load() > int64(limit) {
		set.mu.Lock()
		defer set.mu.Unlock()
		set.spilling = set.oldestInMemory()
		set.active.CompareAndSwap(set.spilling, nil)
	}
	return nil
}

func (set *Set) oldestInMemory() (oldest *slice) {
	for _, item := range set.slices.Items() {
		if s := item.Value(); s.spilled < shards && (oldest == nil || s.name < oldest.name) {
			oldest = s
		}
	}
	return oldest
}

func (set *Set) spillShard(from *slice) error {
	number := byte(from.spilled)
	s := &set.shards[number]
	s.mu.Lock()
	closed := *s.table(from)
	s.mu.Unlock()

	var packs [pages][]byte
	room := (int(closed.count)/pages*5/4 + 8) * markSize // which few pages outgrow
	memory := make([]byte, pages*room)
	for page := range packs {
		packs[page] = memory[page*room:][:0:room]
	}
	for m := range closed.marks {
		packs[m.id.page()] = m.append(packs[m.id.page()])
	}
	var writes kv.Writes
	for page, pack := range packs {
		if len(pack) > 0 {
			writes.SetBorrowed(set.rows(from, pageRow).Key([]byte{number, byte(page)}), pack)
		}
	}
	filter := closed.newFilter()
	writes.Set(set.rows(from, filterRow).Key([]byte{number}), filter)
	if from.spilled++; from.spilled == shards {
		log := set.rows(from, logRow)
		writes.DeleteRange(log.Prefix, log.End())
	}
	if err := set.space.Apply(&writes, false); err != nil {
		return err
	}

	s.mu.Lock()
	*s.table(from) = table{slice: from, filter: filter}
	s.mu.Unlock()
	set.bytes.Add(-int64(closed.bytes()))
	return nil
}

func (set *Set) readSpilled(from *slice, id ID) (expires int64, err error) {
	pack, _, err := set.space.Get(set.space.Key([]byte(from.name), []byte{pageRow, id.shard(), id.page()}))
	for ; len(pack) >= markSize; pack = pack[markSize:] {
		if m := readMark(pack); m.id == id {
			return m.expires, nil
		}
	}
	return 0, err
}

// erase looks before it writes, so that a filter run that never spilled needs no store.
func (set *Set) erase(space kv.Space) error {
	if first, err := space.First(space.Prefix); first == nil {
		return err
	}
	var writes kv.Writes
	writes.DeleteRange(space.Prefix, space.End())
	return space.Apply(&writes, false)
}
