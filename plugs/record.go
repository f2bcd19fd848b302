package plugs

import (
	"encoding/binary"
	"errors"
)

// The stored form of a message is a flags byte, the body, the id and a count of labels. Each label is
// its kind, with the top bit set for JSON, its name and its value. Bytes follow their length as a uvarint.
const (
	recordDecoded = 1
	labelIsJSON   = 0x80
)

// ErrBadRecord reports stored bytes that are not what was written.
var ErrBadRecord = errors.New("a stored record is damaged")

// AppendRecord appends the whole message in the form in which stores keep it.
func (m *Message) AppendRecord(dst []byte) []byte {
	var flags byte
	if m.decoded {
		flags = recordDecoded
	}
	dst = AppendSized(AppendSized(append(dst, flags), m.body), m.id)
	dst = binary.AppendUvarint(dst, uint64(len(m.labels)))
	for i := range m.labels {
		label := &m.labels[i]
		kind := byte(label.Kind)
		if label.JSON {
			kind |= labelIsJSON
		}
		dst = AppendSized(AppendSized(append(dst, kind), label.Name), label.Value)
	}
	return dst
}

// ReadRecord replaces the message with the one that starts data, and returns what follows it. The
// message points into data, and keeps its arena.
func (m *Message) ReadRecord(data []byte) (rest []byte, err error) {
	if len(data) == 0 {
		return nil, ErrBadRecord
	}
	*m = Message{arena: m.arena, decoded: data[0] == recordDecoded}
	m.body, data = CutSized(data[1:])
	m.id, data = CutSized(data)
	count, size := binary.Uvarint(data)
	if size <= 0 || count > uint64(len(data)) {
		return nil, ErrBadRecord
	}
	data = data[size:]
	if count > 0 {
		m.labels = m.arena.takeLabels(int(count))[:count]
	}
	for i := range m.labels {
		if len(data) == 0 {
			return nil, ErrBadRecord
		}
		label := &m.labels[i]
		label.Kind, label.JSON = Kind(data[0]&^labelIsJSON), data[0]&labelIsJSON != 0
		label.Name, data = CutSized(data[1:])
		if label.Value, data = CutSized(data); data == nil || label.Kind < KindHeader || label.Kind > KindCreatedAt {
			return nil, ErrBadRecord
		}
	}
	return data, nil
}

// AppendSized appends data after its length.
func AppendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// CutSized splits off what AppendSized wrote. Both results are nil if data is too short for it.
func CutSized(data []byte) (sized, rest []byte) {
	length, start := binary.Uvarint(data)
	if start <= 0 || length > uint64(len(data)-start) {
		return nil, nil
	}
	end := start + int(length)
	return data[start:end:end], data[end:]
}
