package store

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pluglane/pluglane/kv"
)

// nearlySorted returns the places of the writes in an order that has the same effect as theirs, or nil for their own.
// Pebble inserts keys twice as fast if they rise. Sorting whole keys would cost what that gains, so this sorts
// numbers: a few bytes of each key, after the prefix that most share, and then its place.
func nearlySorted(writes *kv.Writes) []uint64 {
	const fewest, samples = 512, 16
	count := writes.Len()
	if count < fewest || count > placeMask {
		return nil
	}
	prefix := writes.At(count / 2).Key
	for i := range samples {
		key := writes.At(count/4 + i*count/(2*samples)).Key
		for !bytes.HasPrefix(key, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	order := make([]uint64, count)
	for i := range order {
		write := writes.At(i)
		if write.Op == kv.OpDeleteRange {
			return nil
		}
		var start [8]byte
		if rest, shares := bytes.CutPrefix(write.Key, prefix); shares {
			copy(start[:], rest)
		}
		order[i] = binary.BigEndian.Uint64(start[:])&^placeMask | uint64(i)
	}
	slices.Sort(order)
	for i := range order {
		order[i] &= placeMask
	}
	return order
}

const placeMask = 1<<20 - 1
