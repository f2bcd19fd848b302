package plugs

import (
	"encoding/binary"

	"github.com/pluglane/pluglane/kv"
)

// The stored form of a message is a flags byte, the body, the id and a count of labels. Each label is
// its kind, with a bit each for JSON and Local, its name and its value. Bytes follow their length as a uvarint.
const (
	recordDecoded  = 1
	recordReplaced = 2
	labelIsJSON    = 0x80
	labelIsLocal   = 0x40
)

// AppendRecord appends the whole message in the form in which stores keep it.
func (m *Message) AppendRecord(dst []byte) []byte {
	var flags byte
	if m.decoded {
		flags = recordDecoded
	}
	if m.replaced {
		flags |= recordReplaced
	}
	dst = kv.AppendSized(kv.AppendSized(append(dst, flags), m.body), m.id)
	dst = binary.AppendUvarint(dst, uint64(len(m.labels)))
	for i := range m.labels {
		label := &m.labels[i]
		kind := byte(label.Kind)
		if label.JSON {
			kind |= labelIsJSON
		}
		if label.Local {
			kind |= labelIsLocal
		}
		dst = kv.AppendSized(kv.AppendSized(append(dst, kind), label.Name), label.Value)
	}
	return dst
}

// ReadRecord replaces the message with the one that starts data, and returns what follows it. The
// message points into data, and keeps its arena.
func (m *Message) ReadRecord(data []byte) (rest []byte, err error) {
	if len(data) == 0 {
		return nil, kv.ErrBadRecord
	}
	m.labels, m.index, m.checked, m.indexed = nil, nil, false, false
	m.decoded, m.replaced = data[0]&recordDecoded != 0, data[0]&recordReplaced != 0
	m.body, data = kv.CutSized(data[1:])
	m.id, data = kv.CutSized(data)
	count, size := binary.Uvarint(data)
	if size <= 0 || count > uint64(len(data)) {
		return nil, kv.ErrBadRecord
	}
	data = data[size:]
	if count > 0 {
		m.labels = m.arena.takeLabels(int(count))[:count]
	}
	for i := range m.labels {
		if len(data) == 0 {
			return nil, kv.ErrBadRecord
		}
		label := &m.labels[i]
		label.Kind = Kind(data[0] &^ (labelIsJSON | labelIsLocal))
		label.JSON, label.Local = data[0]&labelIsJSON != 0, data[0]&labelIsLocal != 0
		if label.Name, label.Value, data = cutLabel(data[1:]); data == nil || label.Kind < KindHeader || label.Kind > KindCreatedAt {
			return nil, kv.ErrBadRecord
		}
	}
	return data, nil
}

// cutLabel splits off a name and a value. Most are short, so that each length is one byte.
func cutLabel(data []byte) (name, value, rest []byte) {
	const long = 0x80
	if len(data) > 0 && data[0] < long {
		if middle := 1 + int(data[0]); middle < len(data) && data[middle] < long {
			if end := middle + 1 + int(data[middle]); end <= len(data) {
				return data[1:middle:middle], data[middle+1 : end : end], data[end:]
			}
		}
	}
	name, rest = kv.CutSized(data)
	value, rest = kv.CutSized(rest)
	return name, value, rest
}
