package plugs

import (
	"bytes"
	"iter"
	"slices"
)

// A Store is the sorted key-value store behind a run. It is safe for concurrent use.
type Store interface {
	// Get returns a copy of the value.
	Get(key []byte) (value []byte, found bool, err error)
	// Scan visits the keys from from up to, but without, to, as they were when it began, until visit
	// returns false. The slices are valid only during the visit.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
	// Apply makes all the writes or none. With sync they, and all earlier ones, survive a power loss.
	Apply(writes *Writes, sync bool) error
}

// A Space is the part of a store that belongs to one owner, whose keys all start with Prefix.
type Space struct {
	Store
	Prefix []byte
}

// Key returns a new key made of the prefix and the parts.
func (s Space) Key(parts ...[]byte) []byte {
	return append(bytes.Clone(s.Prefix), bytes.Join(parts, nil)...)
}

// Within returns the space of the keys that go on with the parts.
func (s Space) Within(parts ...[]byte) Space { return Space{s.Store, s.Key(parts...)} }

// End returns the first key after the space.
func (s Space) End() []byte {
	end := bytes.Clone(s.Prefix)
	for i := range slices.Backward(end) {
		if end[i]++; end[i] != 0 {
			return end[:i+1]
		}
	}
	return nil
}

// First returns, without the prefix, the first key of the space from the given one on, or nil.
func (s Space) First(from []byte) (name []byte, err error) {
	err = s.Scan(from, s.End(), func(key, _ []byte) bool {
		name = bytes.Clone(key[len(s.Prefix):])
		return false
	})
	return name, err
}

// Each visits the space in order, giving each key without the prefix, until visit returns an error.
func (s Space) Each(visit func(name, value []byte) error) error {
	var visitErr error
	err := s.Scan(s.Prefix, s.End(), func(key, value []byte) bool {
		visitErr = visit(key[len(s.Prefix):], value)
		return visitErr == nil
	})
	if err != nil {
		return err
	}
	return visitErr
}

// Writes are changes to a store, in order. They copy what they are given.
type Writes struct {
	data []byte
	ends []writeEnds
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
	key, value int
}

// Set stores the parts, joined, under key.
func (w *Writes) Set(key []byte, parts ...[]byte) { w.add(OpSet, key, parts...) }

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

// Len is the count of writes.
func (w *Writes) Len() int { return len(w.ends) }

// Size is the count of bytes in their keys and values.
func (w *Writes) Size() int { return len(w.data) }

// Reset forgets the writes. It keeps their memory unless that is unusually large.
func (w *Writes) Reset() {
	if cap(w.data) > int(16*MiB) {
		*w = Writes{}
	}
	w.data, w.ends = w.data[:0], w.ends[:0]
}

// All yields the writes in order.
func (w *Writes) All() iter.Seq[Write] {
	return func(yield func(Write) bool) {
		start := 0
		for _, end := range w.ends {
			if !yield(Write{end.op, w.data[start:end.key], w.data[end.key:end.value]}) {
				return
			}
			start = end.value
		}
	}
}

func (w *Writes) add(op WriteOp, key []byte, parts ...[]byte) {
	w.data = append(w.data, key...)
	keyEnd := len(w.data)
	for _, part := range parts {
		w.data = append(w.data, part...)
	}
	w.ends = append(w.ends, writeEnds{op, keyEnd, len(w.data)})
}
