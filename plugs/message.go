package plugs

import (
	"bytes"
	"iter"
	"slices"

	"github.com/pluglane/pluglane/internal/cacheline"
	"github.com/pluglane/pluglane/internal/jsonscan"
)

// A Message is a body with headers and fields. The zero Message is empty and ready to use.
//
// Nothing that a message points to is ever changed in place, so assigning a Message makes an
// independent copy. Callers keep to that too: they change neither what they get nor what they gave to
// SetBody, SetJSON, SetID, SetField or SetLabel, which do not copy.
type Message struct {
	body     []byte
	id       []byte // message_id, apart from the labels because most routes set it on every message
	labels   []Label
	index    []jsonscan.Member
	arena    *Arena
	decoded  bool // the body counts as JSON rather than as text or bytes
	checked  bool // the body is known to be valid JSON
	indexed  bool // index is that of this body
	replaced bool // it has had another body
}

// A Label is a field, a header or an attribute of a message.
type Label struct {
	Kind Kind
	JSON bool // Value is a number or other JSON that came from a foreign envelope
	// Local marks a header that selectors can read, but that Labels and envelopes leave out, so that it does
	// not leave the host. Setting the header clears the mark.
	Local bool
	Name  []byte // of a header; of an attribute, its whole selector; nil for a field
	Value []byte
}

// UseArena has the message take the memory for its changes from arena.
func (m *Message) UseArena(arena *Arena) { m.arena = arena }

// Buffer returns an empty slice with room for size bytes, which lives as long as the message.
func (m *Message) Buffer(size int) []byte { return m.arena.Take(size) }

// Clone returns a copy that shares no memory with the message or its arena.
func (m *Message) Clone() Message {
	memory := make([]byte, 0, m.Size())
	keep := func(data []byte) []byte {
		if data == nil {
			return nil
		}
		memory = append(memory, data...)
		return slices.Clip(memory[len(memory)-len(data):])
	}
	clone := Message{
		body: keep(m.body), id: keep(m.id), labels: slices.Clone(m.labels), index: slices.Clone(m.index),
		decoded: m.decoded, checked: m.checked, indexed: m.indexed, replaced: m.replaced,
	}
	for i := range clone.labels {
		label := &clone.labels[i]
		label.Name, label.Value = keep(label.Name), keep(label.Value)
	}
	return clone
}

// Size is the count of bytes in the body, the headers and the fields.
func (m *Message) Size() int {
	size := len(m.body) + len(m.id)
	for i := range m.labels {
		size += len(m.labels[i].Name) + len(m.labels[i].Value)
	}
	return size
}

// Body returns the body.
func (m *Message) Body() []byte { return m.body }

// SetBody replaces the body. One that was decoded JSON still counts as such, if it proves to be JSON.
func (m *Message) SetBody(body []byte) {
	m.replaced = m.replaced || m.body != nil
	m.body, m.index, m.checked, m.indexed = body, nil, false, false
}

// SetJSON replaces the body with decoded JSON that the caller knows to be valid.
func (m *Message) SetJSON(body []byte) {
	m.SetBody(body)
	m.decoded, m.checked = true, true
}

// Decode checks that the body is JSON, and has it count as such from now on.
func (m *Message) Decode() error {
	if body := jsonscan.Trim(m.body); len(body) != len(m.body) {
		trimmed := *m
		trimmed.SetBody(body)
		if err := trimmed.Decode(); err != nil {
			return err
		}
		*m = trimmed
	}
	if !m.checked {
		if err := m.check(); err != nil {
			return err
		}
	}
	m.decoded = true
	return nil
}

// Undecode has the body count as text or bytes.
func (m *Message) Undecode() { m.decoded = false }

// IsJSON reports whether the body is decoded JSON, checking it again if it was replaced.
func (m *Message) IsJSON() bool {
	if m.decoded && !m.checked {
		return m.check() == nil
	}
	return m.decoded
}

// BodyReplaced reports whether the message has had another body, which its content_type may have been for.
func (m *Message) BodyReplaced() bool { return m.replaced }

func (m *Message) check() error {
	index, err := m.arena.check(m.body)
	if err == nil {
		m.index, m.checked, m.indexed = index, true, true
	}
	return err
}

// ByteOrderMark is what some programs put before UTF-8 text.
const ByteOrderMark = "\uFEFF"

// doc fills in the body as a document, for reading or changing its members. That is too large to return at no cost.
func (m *Message) doc(doc *jsonscan.Doc) (err error) {
	if !m.indexed {
		err = m.indexBody()
	}
	doc.Text, doc.Index = m.body, m.index
	return err
}

// indexBody has JSON lose its byte order mark if it still has one, because it came packed or signed.
func (m *Message) indexBody() error {
	body := m.body
	m.body = bytes.TrimPrefix(body, []byte(ByteOrderMark))
	err := m.check()
	if err != nil {
		m.body = body
	}
	return err
}

// Prefetch loads the start of the body and its index into the processor's cache. The result means nothing, but
// must be used, or the compiler drops the reads.
func (m *Message) Prefetch() int {
	sum := cacheline.Touch(m.body)
	if m.indexed && len(m.index) > 0 {
		sum += m.index[0].Size() + m.index[len(m.index)/2].Size() + m.index[len(m.index)-1].Size()
	}
	return sum
}

// ID returns message_id, which is empty if the message has none.
func (m *Message) ID() []byte { return m.id }

// SetID sets message_id; an empty one is none.
func (m *Message) SetID(id []byte) { m.id = id }

// Field returns a field, which is empty if it is not set.
func (m *Message) Field(field Kind) []byte {
	if field == KindMessageID {
		return m.id
	}
	value, _ := m.label(field, nil)
	return value
}

// SetField sets a field; an empty value unsets it.
func (m *Message) SetField(field Kind, value []byte) { m.SetLabel(Label{Kind: field, Value: value}) }

// Header returns the header of that name, in any letter case.
func (m *Message) Header(name string) ([]byte, bool) { return m.label(KindHeader, []byte(name)) }

// SetHeader sets a header. One that exists keeps its spelling.
func (m *Message) SetHeader(name string, value []byte) {
	m.SetLabel(Label{Kind: KindHeader, Name: append(m.Buffer(len(name)), name...), Value: value})
}

// SetAttribute records something that a source knows about a message, under the selector that reads
// it: "query.page", "broker.key". Attributes reach neither sinks nor envelopes.
func (m *Message) SetAttribute(selector string, value []byte) {
	m.SetLabel(Label{Kind: KindAttribute, Name: append(m.Buffer(len(selector)), selector...), Value: value})
}

// Labels yields the fields that are set, message_id among them, the headers that are not local and the attributes.
func (m *Message) Labels() iter.Seq[Label] { return m.eachLabel(false) }

// AllLabels is Labels with the local headers.
func (m *Message) AllLabels() iter.Seq[Label] { return m.eachLabel(true) }

func (m *Message) eachLabel(withLocal bool) iter.Seq[Label] {
	return func(yield func(Label) bool) {
		if len(m.id) > 0 && !yield(Label{Kind: KindMessageID, Value: m.id}) {
			return
		}
		for _, label := range m.labels {
			if (withLocal || !label.Local) && !yield(label) {
				return
			}
		}
	}
}

// SetLabel sets a field, a header or an attribute.
func (m *Message) SetLabel(label Label) {
	switch {
	case label.Kind == KindMessageID:
		m.id = label.Value
	case label.Kind.IsField() && len(label.Value) == 0:
		m.deleteLabel(label.Kind, nil)
	default:
		at := m.findLabel(label.Kind, label.Name)
		if at < 0 {
			m.labels = append(append(m.arena.takeLabels(len(m.labels)+1), m.labels...), label)
			return
		}
		label.Name = m.labels[at].Name
		m.labels = append(m.arena.takeLabels(len(m.labels)), m.labels...)
		m.labels[at] = label
	}
}

// SetLabels replaces all the fields, headers and attributes but message_id with a copy of the list, which
// holds no message_id, no empty field and no label twice.
func (m *Message) SetLabels(labels []Label) {
	m.labels = append(m.arena.takeLabels(len(labels)), labels...)
}

// TrimLabels removes the first labels, for as long as they are unwanted. That copies nothing.
func (m *Message) TrimLabels(unwanted func(*Label) bool) {
	for len(m.labels) > 0 && unwanted(&m.labels[0]) {
		m.labels = m.labels[1:]
	}
}

func (m *Message) deleteLabel(kind Kind, name []byte) {
	if at := m.findLabel(kind, name); at >= 0 {
		m.labels = append(append(m.arena.takeLabels(len(m.labels)-1), m.labels[:at]...), m.labels[at+1:]...)
	}
}

func (m *Message) label(kind Kind, name []byte) ([]byte, bool) {
	if at := m.findLabel(kind, name); at >= 0 {
		return m.labels[at].Value, true
	}
	return nil, false
}

func (m *Message) findLabel(kind Kind, name []byte) int {
	for i := range m.labels {
		label := &m.labels[i]
		if label.Kind == kind && (bytes.Equal(label.Name, name) || kind == KindHeader && bytes.EqualFold(label.Name, name)) {
			return i
		}
	}
	return -1
}
