package kv

import (
	"iter"
	"slices"
)

// Writes are changes to a store, in order. They copy what they are given, but for SetBorrowed.
type Writes struct {
	data []byte
	ends []writeEnds

	borrowed      [][]byte
	borrowedBytes int
}

// A Write is one change. Of a range, Key is the start and Value the end, which is left out.
type Write struct {
	Op         WriteOp
	Key, Value []byte
}

// A WriteOp is a kind of Write.
type WriteOp uint8

// The kinds of Write.
const (
	OpSet WriteOp = iota
	OpDelete
	OpDeleteRange
)

type writeEnds struct {
	op         WriteOp
	borrowed   int32 // 1 + the place of its value among those, or 0
	key, value int
}

// Set stores the parts, joined, under key.
func (w *Writes) Set(key []byte, parts ...[]byte) { w.add(OpSet, key, parts...) }

// SetBorrowed is Set for a large value, which must stay as it is until Reset.
func (w *Writes) SetBorrowed(key, value []byte) {
	w.add(OpSet, key)
	w.borrowed, w.borrowedBytes = append(w.borrowed, value), w.borrowedBytes+len(value)
	w.ends[len(w.ends)-1].borrowed = int32(len(w.borrowed))
}

// Delete removes key.
func (w *Writes) Delete(key []byte) { w.add(OpDelete, key) }

// DeleteRange removes the keys from from up to, but without, to.
func (w *Writes) DeleteRange(from, to []byte) { w.add(OpDeleteRange, from, to) }

// Add appends the writes of another.
func (w *Writes) Add(other *Writes) {
	for write := range other.All() {
		w.add(write.Op, write.Key, write.Value)
	}
}

// Grow makes room for so many more writes, with so many bytes.
func (w *Writes) Grow(count, size int) {
	w.ends, w.data = slices.Grow(w.ends, count), slices.Grow(w.data, size)
}

// Len is the count of writes.
func (w *Writes) Len() int { return len(w.ends) }

// Size is the count of bytes in their keys and values.
func (w *Writes) Size() int { return len(w.data) + w.borrowedBytes }

// Reset forgets the writes. It keeps their memory unless that is unusually large.
func (w *Writes) Reset() {
	if cap(w.data) > 16<<20 {
		*w = Writes{}
	}
	clear(w.borrowed)
	w.data, w.ends, w.borrowed, w.borrowedBytes = w.data[:0], w.ends[:0], w.borrowed[:0], 0
}

// At returns a write by its place.
func (w *Writes) At(place int) Write {
	start, end := 0, &w.ends[place]
	if place > 0 {
		start = w.ends[place-1].value
	}
	if end.borrowed > 0 {
		return Write{end.op, w.data[start:end.key], w.borrowed[end.borrowed-1]}
	}
	return Write{end.op, w.data[start:end.key], w.data[end.key:end.value]}
}

// All yields the writes in order.
func (w *Writes) All() iter.Seq[Write] {
	return func(yield func(Write) bool) {
		for place := range w.ends {
			if !yield(w.At(place)) {
				return
			}
		}
	}
}

func (w *Writes) add(op WriteOp, key []byte, parts ...[]byte) {
	w.data = append(w.data, key...)
	keyEnd := len(w.data)
	for _, part := range parts {
		w.data = append(w.data, part...)
	}
	w.ends = append(w.ends, writeEnds{op, 0, keyEnd, len(w.data)})
}
