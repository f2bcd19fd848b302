package dedup

import (
	"unsafe"

	"github.com/pluglane/pluglane/internal/bloom"
)

// A table is the marks that one slice has in one shard. They lie in the order in which they came, and never
// move. A new id, which most are, touches only their index, which is small enough for the processor's cache.
// Once spilled, only a bloom filter of the table stays.
type table struct {
	count uint32
	// index is open-addressed, and its length is a power of two. An entry's bits below that length are 1 + the
	// place of a mark, and the others are of its tag.
	index  []uint32
	chunks []*[chunkMarks]mark
	slice  *slice
	filter bloom.Filter
}

const chunkMarks = 32

func (t *table) bytes() int { return 4*len(t.index) + len(t.chunks)*chunkMarks*markSize }

func (t *table) at(place uint32) *mark { return &t.chunks[place/chunkMarks][place%chunkMarks] }

func (t *table) marks(yield func(*mark) bool) {
	for place := range t.count {
		if !yield(t.at(place)) {
			return
		}
	}
}

// find returns the id's mark; or else nil, and the empty entry where it would be listed.
func (t *table) find(id ID) (*mark, *uint32) {
	mask := uint32(len(t.index) - 1)
	for at := id.place(); ; at++ {
		entry := &t.index[at&mask]
		if *entry == 0 {
			return nil, entry
		}
		if *entry^id.tag() <= mask {
			if m := t.at(*entry&mask - 1); m.id == id {
				return m, nil
			}
		}
	}
}

// put adds a mark, and returns by how many bytes the table grew.
func (t *table) put(m mark) (grown int) {
	before := t.bytes()
	if 4*int(t.count) >= 3*len(t.index) {
		t.growIndex()
	}
	if known, empty := t.find(m.id); known != nil {
		known.expires = max(known.expires, m.expires)
	} else {
		if int(t.count) == len(t.chunks)*chunkMarks {
			t.chunks = append(t.chunks, new([chunkMarks]mark))
		}
		*t.at(t.count), *empty = m, t.entry(m.id, t.count)
		t.count++
	}
	return t.bytes() - before
}

func (t *table) entry(id ID, place uint32) uint32 {
	return id.tag()&^uint32(len(t.index)-1) | (place + 1)
}

func (t *table) growIndex() {
	// The old index holds the next marks. As garbage it would be a fifth of a growing set's memory.
	const perChunk = chunkMarks * markSize / 4
	for old := t.index; len(old) >= perChunk; old = old[perChunk:] {
		t.chunks = append(t.chunks, (*[chunkMarks]mark)(unsafe.Pointer(&old[0])))
	}
	t.index = make([]uint32, max(16, 2*len(t.index)))
	clear(t.index) // a fresh page that is read before it is written faults twice
	mask := uint32(len(t.index) - 1)
	for place := range t.count {
		id := t.at(place).id
		at := id.place()
		for t.index[at&mask] != 0 {
			at++
		}
		t.index[at&mask] = t.entry(id, place)
	}
}

func (t *table) newFilter() bloom.Filter {
	filter := bloom.New(int(t.count) * 3 / 2) // wrong once in a thousand, as each time costs a read of the disk
	for m := range t.marks {
		filter.Add(m.id)
	}
	return filter
}
