package outbox

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A Segment is consecutive outputs of one log, packed as the store keeps them.
type Segment struct {
	First uint64 // the position of the first output, once the segment is in a log
	Count int
	// AdmittedBy is the sink that has checked the outputs; nil for a segment that was read from the store.
	AdmittedBy any
	// Done marks the outputs that a reader delivered before it gave the segment back. It may be nil.
	Done []bool

	run     string // of the log when the segment was appended; format 1 has none
	data    []byte // the outputs, after headRoom
	stored  bool
	charged exchange.Load // on the log's budget
}

// segmentSize is where a segment stops taking outputs, so that its memory is worth reusing.
const segmentSize = 128 << 10

var segments = sync.Pool{New: func() any { return new(Segment) }}

// NewSegment returns an empty segment.
func NewSegment(admittedBy any) *Segment {
	s := segments.Get().(*Segment)
	clear(s.data) // as plugs.Arena.Warm does
	*s = Segment{AdmittedBy: admittedBy, data: append(s.data[:0], make([]byte, headRoom)...)}
	return s
}

// packedSize is about what an output takes in a segment.
func packedSize(key []byte, message *plugs.Message) int { return len(key) + message.Size() + 32 }

// Full reports whether the segment should take no more.
func (s *Segment) Full() bool { return len(s.data) >= segmentSize }

// Add appends an output, and returns the bytes that it takes. The caller charges those, and one message, to
// the budget of the log that the segment is for.
func (s *Segment) Add(key []byte, message *plugs.Message) (size int) {
	before := len(s.data)
	// Growing fourfold reaches the full size with a fraction of the garbage that append leaves.
	if needed := before + packedSize(key, message); needed > cap(s.data) {
		s.data = append(make([]byte, 0, max(needed, min(4*needed, segmentSize+segmentSize/8))), s.data...)
	}
	s.data = message.AppendRecord(kv.AppendSized(s.data, key))
	s.Count++
	s.charged = s.Load()
	return len(s.data) - before
}

// Load returns the count of the outputs and their bytes.
func (s *Segment) Load() exchange.Load {
	return exchange.Load{Count: s.Count, Bytes: max(len(s.data)-headRoom, 0)}
}

// Unpack appends the outputs, which point into the segment and into arena.
func (s *Segment) Unpack(outputs []connector.Output, arena *plugs.Arena) (_ []connector.Output, err error) {
	outputs = slices.Grow(outputs, s.Count)
	data := s.data[headRoom:]
	for i := 0; i < s.Count && err == nil; i++ {
		outputs = outputs[:len(outputs)+1]
		output := &outputs[len(outputs)-1]
		*output = connector.Output{}
		output.Done = s.Done != nil && s.Done[i]
		output.Message.UseArena(arena)
		output.Key, output.Record = kv.CutSized(data)
		data, err = output.Message.ReadRecord(output.Record)
		output.Record = output.Record[:len(output.Record)-len(data)]
	}
	return outputs, err
}

// Free ends the segment's charge and reuses its memory. Neither it nor its outputs may be used afterwards.
func (s *Segment) Free(budget *exchange.Budget) {
	budget.Release(s.charged)
	if cap(s.data) <= 4*segmentSize {
		s.AdmittedBy = nil
		segments.Put(s)
	}
}

const (
	runSize  = 20
	headRoom = 1 + runSize + binary.MaxVarintLen32
)

// row returns the stored form, within the segment: a zero and the run, if there is one; the count, which is never
// zero; and the outputs.
func (s *Segment) row() []byte {
	head := make([]byte, 0, headRoom)
	if s.run != "" {
		head = append(append(head, 0), s.run...)
	}
	head = binary.AppendUvarint(head, uint64(s.Count))
	row := s.data[headRoom-len(head):]
	copy(row, head)
	return row
}

// readSegment copies a segment out of its stored form.
func readSegment(first uint64, row []byte) (*Segment, error) {
	var run string
	if len(row) > runSize && row[0] == 0 {
		run, row = string(row[1:1+runSize]), row[1+runSize:]
	}
	count, size := binary.Uvarint(row)
	if size <= 0 || count > uint64(len(row)) {
		return nil, kv.ErrBadRecord
	}
	return &Segment{First: first, Count: int(count), run: run, data: append(make([]byte, headRoom, headRoom+len(row)), row[size:]...)}, nil
}

// Record returns the segment with its position, to be kept outside its log.
func (s *Segment) Record() [][]byte {
	return [][]byte{binary.BigEndian.AppendUint64(nil, s.First), s.row()}
}

// ReadRecord reads what Record returned.
func ReadRecord(record []byte) (*Segment, error) {
	if len(record) < 8 {
		return nil, kv.ErrBadRecord
	}
	return readSegment(binary.BigEndian.Uint64(record), record[8:])
}
