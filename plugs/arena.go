package plugs

import "github.com/pluglane/pluglane/internal/jsonscan"

// An Arena is memory for messages that are all discarded together, so that handling one allocates
// nothing. The zero Arena is ready to use, and a nil one allocates from the heap.
type Arena struct {
	bytes   slab[byte]
	labels  slab[Label]
	members slab[jsonscan.Member]
}

// Reset makes the memory available again. Nothing that came from the arena may be used after it.
func (a *Arena) Reset() {
	clear(a.labels.chunk)
	a.bytes.reset()
	a.labels.reset()
	a.members.reset()
}

// Warm writes to the memory that is free, as far as it was in use before the last Reset. Where other cores have
// read that since, one sweep takes it back from their caches many times as fast as the writes to come would.
func (a *Arena) Warm() {
	a.bytes.warm()
	a.members.warm()
}

// Take returns an empty slice with room for size bytes.
func (a *Arena) Take(size int) []byte {
	if a == nil {
		return make([]byte, 0, size)
	}
	return a.bytes.take(size, 2<<20)
}

// Copy returns a copy of data that is never nil.
func (a *Arena) Copy(data []byte) []byte { return append(a.Take(len(data)), data...) }

func (a *Arena) takeLabels(count int) []Label {
	if a == nil {
		return make([]Label, 0, count)
	}
	return a.labels.take(count, 4096)
}

// check validates JSON and keeps its index. An object with too many members for one is searched
// by scanning it, which bounds an index whatever the input.
func (a *Arena) check(doc []byte) ([]jsonscan.Member, error) {
	const indexed = 128
	if a == nil {
		return jsonscan.Check(doc, nil)
	}
	index, err := jsonscan.Check(doc, a.members.take(indexed, 32<<10))
	a.members.chunk = a.members.chunk[:len(a.members.chunk)-indexed+len(index)]
	return index[:len(index):len(index)], err
}

// A slab hands out pieces of one chunk. A full chunk is left to the collector, so a guest that
// replaces its message for ever holds only what the message still points to.
type slab[T any] struct {
	chunk  []T
	before int // its length at the last reset
}

func (s *slab[T]) reset() { s.chunk, s.before = s.chunk[:0], len(s.chunk) }

func (s *slab[T]) warm() { clear(s.chunk[len(s.chunk):max(len(s.chunk), min(s.before, cap(s.chunk)))]) }

func (s *slab[T]) take(count, largestChunk int) []T {
	used := len(s.chunk)
	if cap(s.chunk)-used < count || s.chunk == nil {
		if count > largestChunk {
			return make([]T, 0, count)
		}
		used, s.chunk = 0, make([]T, 0, min(max(2*cap(s.chunk), count), largestChunk))
	}
	s.chunk = s.chunk[:used+count]
	return s.chunk[used : used : used+count]
}
