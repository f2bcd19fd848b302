// Package bloom is a bloom filter that keeps an item's bits in one word, so a look-up is one cache miss. Its
// bytes are stored with spilled dedup marks, and so are part of the store's format.
package bloom

import (
	"encoding/binary"
	"math/bits"
)

// A Filter says of an item that it was perhaps added, or surely not. An item is 128 uniform bits.
type Filter []byte

// New returns a filter with 16 bits for each of that many items, of which about 1 look-up in 250 is wrong.
// With more items it is wrong more often.
func New(items int) Filter { return make(Filter, 8*(items/4+1)) }

// Add adds an item.
func (f Filter) Add(item [2]uint64) {
	word, mask := f.locate(item)
	binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|mask)
}

// MayHave reports whether the item may have been added.
func (f Filter) MayHave(item [2]uint64) bool {
	word, mask := f.locate(item)
	return binary.LittleEndian.Uint64(word)&mask == mask
}

// WordOf returns where the item's bits start, for a prefetch.
func (f Filter) WordOf(item [2]uint64) *byte { return &f[f.offset(item)] }

func (f Filter) offset(item [2]uint64) uint64 {
	place, _ := bits.Mul64(item[0], uint64(len(f)/8))
	return 8 * place
}

func (f Filter) locate(item [2]uint64) (word []byte, mask uint64) {
	for i := range 6 {
		mask |= 1 << (item[1] >> (6 * i) & 63)
	}
	return f[f.offset(item):], mask
}
