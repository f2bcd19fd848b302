package hostabi

import (
	"cmp"
	"slices"
)

// extismState is the memory, outside the guest's own, through which an Extism plugin passes all data.
// A handle is an offset into it, and zero is none. Blocks are taken from the end, which moves back when
// the last of them are freed. Everything is freed and wiped before each call.
type extismState struct {
	data          []byte
	blocks        []extismBlock // by offset
	input, output span
	failure       uint64
}

type span struct{ offset, length uint64 }

type extismBlock struct {
	offset, length uint32
	freed          bool
}

// blockGap comes before each block. It keeps handles from zero and pays for the block's entry.
const blockGap = 32

// The gap before the first block holds these numbers, of 64 bits each, so that the runtime can serve
// loads and stores with no call into Go. The host never reads them back.
const (
	ArenaSizeAt = 8 * iota
	ArenaInputOffsetAt
	ArenaInputLengthAt
)

func (e *extismState) publish() {
	if header := e.data[:cap(e.data)]; len(header) >= blockGap {
		le.PutUint64(header[ArenaSizeAt:], uint64(len(e.data)))
		le.PutUint64(header[ArenaInputOffsetAt:], e.input.offset)
		le.PutUint64(header[ArenaInputLengthAt:], e.input.length)
	}
}

func (e *extismState) reset() {
	clear(e.data) // now and not in alloc, as the last word of a block may be read past its end
	*e = extismState{data: e.data[:0], blocks: e.blocks[:0]}
	e.publish()
}

func (e *extismState) setInput(input span) {
	e.input = input
	e.publish()
}

// next is the offset that the next block will have.
func (e *extismState) next() uint64 {
	if len(e.blocks) == 0 {
		return blockGap
	}
	last := e.blocks[len(e.blocks)-1]
	return uint64(last.offset) + padded(uint64(last.length)) + blockGap
}

// padded leaves room for a plugin that moves the last bytes of a block as a whole word.
func padded(length uint64) uint64 { return (length + 7) &^ 7 }

// alloc follows makeRoom.
func (e *extismState) alloc(length uint64) uint64 {
	if length == 0 {
		return 0
	}
	offset := e.next()
	if end := int(offset + padded(length)); end > len(e.data) {
		e.data = e.data[:end]
		e.publish()
	}
	e.blocks = append(e.blocks, extismBlock{offset: uint32(offset), length: uint32(length)})
	return offset
}

func (e *extismState) find(handle uint64) *extismBlock {
	at, found := slices.BinarySearchFunc(e.blocks, handle, func(b extismBlock, handle uint64) int {
		return cmp.Compare(uint64(b.offset), handle)
	})
	if !found || e.blocks[at].freed {
		return nil
	}
	return &e.blocks[at]
}

// block returns the bytes of a handle: none if it is not that of a block, as in Extism.
func (e *extismState) block(handle uint64) []byte {
	if block := e.find(handle); block != nil {
		return e.bytes(span{handle, uint64(block.length)})
	}
	return nil
}

func (e *extismState) bytes(s span) []byte { return e.data[s.offset : s.offset+s.length] }

func (e *extismState) at(offset, length uint64) []byte {
	if size := uint64(len(e.data)); offset > size || length > size-offset {
		outsideArena(offset, length)
	}
	return e.data[offset : offset+length]
}

func outsideArena(offset, length uint64) {
	reject("the plugin used %d bytes at offset %d, which is outside the memory that it has allocated", length, offset)
}

func (e *extismState) span(offset, length uint64) span {
	e.at(offset, length)
	return span{offset, length}
}

func (e *extismState) inputAt(index, length uint64) []byte {
	if index >= e.input.length {
		reject("the plugin read byte %d of an input of %d bytes", index, e.input.length)
	}
	return e.at(e.input.offset+index, length)
}

// makeRoom reports whether the arena can hold a further block.
func (s *Session) makeRoom(length uint64) bool {
	e, limit := &s.extism, uint64(s.settings.Memory)
	end := e.next() + padded(length)
	if length > limit || end > limit {
		return false
	}
	if int(end) > cap(e.data) {
		e.data = s.guest.Arena(int(end))[:len(e.data)]
	}
	return int(end) <= cap(e.data)
}

func (s *Session) alloc(length uint64) uint64 {
	if !s.makeRoom(length) {
		panic(s.outOfMemory())
	}
	s.Spend(int(length))
	return s.extism.alloc(length)
}

func (s *Session) allocCopy(data []byte) uint64 {
	handle := s.alloc(uint64(len(data)))
	copy(s.extism.data[handle:], data)
	return handle
}

func (s *Session) free(handle uint64) {
	e := &s.extism
	if block := e.find(handle); block != nil {
		block.freed = true
	}
	for len(e.blocks) > 0 && e.blocks[len(e.blocks)-1].freed {
		e.blocks = e.blocks[:len(e.blocks)-1]
	}
}

// block returns the bytes of a handle, for the host to work on.
func (s *Session) block(handle uint64) []byte {
	data := s.extism.block(handle)
	s.Spend(len(data))
	return data
}
