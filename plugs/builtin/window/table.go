package window

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"

	"github.com/pluglane/pluglane/internal/bloom"
)

// An ID is 128 bits of an id's SHA-256. With fewer, or a weaker hash, a collision could drop a real message.
type ID [2]uint64

// Digest returns the ID of an id.
func Digest(id []byte) ID {
	sum := sha256.Sum256(id)
	return ID{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}
}

// The bits of an ID are uniform, so separate ones choose its shard, its page, its slot and its filter bits.
func (id ID) shard() byte { return byte(id[0]) }
func (id ID) page() byte  { return byte(id[0]>>8) % pages }

func (id ID) place(length int) int {
	place, _ := bits.Mul64(id[0], uint64(length))
	return int(place)
}

// A mark says that an id counts as seen until it expires, in Unix nanoseconds.
type mark struct {
	id      ID
	expires int64 // zero in an empty slot
}

const markSize = 24

func (m mark) append(dst []byte) []byte {
	for _, word := range [...]uint64{m.id[0], m.id[1], uint64(m.expires)} {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

func readMark(data []byte) mark {
	word := binary.LittleEndian.Uint64
	return mark{ID{word(data), word(data[8:])}, int64(word(data[16:]))}
}

// A table is the marks that one slice has in one shard. In memory it is open-addressed, which takes half
// the room of a map and one cache miss. Once spilled, only a bloom filter of it stays.
type table struct {
	slice  *slice
	slots  []mark
	count  int
	filter bloom.Filter
}

func (t *table) bytes() int { return len(t.slots) * markSize }

// slot returns the slot that holds the id, or else the empty one where it would go.
func (t *table) slot(id ID) *mark {
	for at := id.place(len(t.slots)); ; {
		if slot := &t.slots[at]; slot.expires == 0 || slot.id == id {
			return slot
		}
		if at++; at == len(t.slots) {
			at = 0
		}
	}
}

// put adds a mark, and returns by how many bytes the table grew.
func (t *table) put(m mark) (grown int) {
	if 4*t.count >= 3*len(t.slots) {
		old := t.slots
		t.slots = make([]mark, max(4, 2*len(old)))
		for _, moved := range old {
			if moved.expires != 0 {
				*t.slot(moved.id) = moved
			}
		}
		grown = (len(t.slots) - len(old)) * markSize
	}
	slot := t.slot(m.id)
	if slot.expires == 0 {
		t.count++
	}
	slot.id, slot.expires = m.id, max(slot.expires, m.expires)
	return grown
}

func (t *table) newFilter() bloom.Filter {
	filter := bloom.New(t.count)
	for _, m := range t.slots {
		if m.expires != 0 {
			filter.Add(m.id)
		}
	}
	return filter
}
