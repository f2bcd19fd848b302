package plugs

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/pluglane/pluglane/internal/jsonscan"
)

// Get returns the selected part. Selecting a member is an error if the body is neither JSON nor empty.
func (m *Message) Get(s Selector) (value []byte, found bool, err error) {
	switch s.Kind {
	case KindBody:
		return m.body, true, nil
	case KindMemberText, KindMemberJSON:
		if value, err = m.member(s); value != nil && s.Kind == KindMemberText {
			value, err = jsonscan.Text(value)
		}
		return value, value != nil, s.explain(err)
	case KindKey:
		return nil, false, ErrKeySelector
	case KindHeader, KindAttribute:
		value, found = m.label(s.Kind, s.name)
		return value, found, nil
	}
	value = m.Field(s.Kind)
	return value, len(value) > 0, nil
}

// Identity returns the selected part as a key or an id: it is empty if that is missing or JSON's null.
func (m *Message) Identity(s Selector) ([]byte, error) {
	if s.Kind != KindMemberText && s.Kind != KindMemberJSON {
		value, _, err := m.Get(s)
		return value, err
	}
	value, err := m.member(s)
	if value == nil || value[0] == 'n' {
		return nil, s.explain(err)
	}
	if s.Kind == KindMemberText {
		value, err = jsonscan.Text(value)
	}
	return value, s.explain(err)
}

// Tombstone is the attribute that, when it is "true" and the body is empty, makes a message a tombstone.
var Tombstone = MustSelector("broker.tombstone")

// IsTombstone reports whether the message has no value at all, which deletes its key, rather than an empty one.
func (m *Message) IsTombstone() bool {
	if len(m.body) > 0 {
		return false
	}
	mark, _ := m.label(KindAttribute, Tombstone.name)
	return string(mark) == "true"
}

// InBody reports whether the selector names the body or a member of it.
func (s Selector) InBody() bool {
	return s.Kind == KindBody || s.Kind == KindMemberText || s.Kind == KindMemberJSON
}

// Set gives the selected part a copy of value. Setting a member of an empty body makes it an object, but leaves
// a tombstone as it is. Setting Tombstone to "true" empties the body.
func (m *Message) Set(s Selector, value []byte) error {
	switch s.Kind {
	case KindBody:
		m.SetBody(m.arena.Copy(value))
	case KindKey:
		return ErrKeySelector
	case KindMemberText:
		quoted, err := jsonscan.AppendQuoted(m.Buffer(len(value)+2), value)
		if err == nil {
			err = m.setMember(s.name, quoted)
		}
		return s.explain(err)
	case KindMemberJSON:
		if _, err := jsonscan.Check(value, nil); err != nil {
			return s.explain(fmt.Errorf("the value is %w", err))
		}
		return s.explain(m.setMember(s.name, jsonscan.Trim(value)))
	default:
		if !utf8.Valid(s.name) {
			return fmt.Errorf("%q: a name must be UTF-8 text", s)
		}
		m.SetLabel(Label{Kind: s.Kind, Name: m.arena.Copy(s.name), Value: m.arena.Copy(value)})
		if string(value) == "true" && s.Kind == KindAttribute && bytes.Equal(s.name, Tombstone.name) {
			m.SetBody(nil)
		}
	}
	return nil
}

// SetMemberJSON is Set for a selector of KindMemberJSON and a value that the caller knows to be valid.
func (m *Message) SetMemberJSON(s Selector, value []byte) error {
	return s.explain(m.setMember(s.name, value))
}

// Delete removes the selected part, if it is there.
func (m *Message) Delete(s Selector) error {
	switch {
	case s.Kind == KindBody, s.Kind == KindMemberJSON && s.name == nil:
		m.SetBody(nil)
	case s.Kind == KindMemberText, s.Kind == KindMemberJSON:
		if len(m.body) == 0 {
			return nil
		}
		var doc jsonscan.Doc
		if err := m.doc(&doc); err != nil {
			return s.explain(fmt.Errorf("the body is %w", err))
		}
		body, err := doc.Delete(m.Buffer(len(m.body)), s.name)
		if err != nil {
			return s.explain(err)
		}
		m.SetBody(body)
		m.checked = true
	case s.Kind == KindKey:
		return ErrKeySelector
	case s.Kind == KindMessageID:
		m.id = nil
	default:
		m.deleteLabel(s.Kind, s.name)
	}
	return nil
}

func (m *Message) member(s Selector) ([]byte, error) {
	if len(m.body) == 0 {
		return nil, nil
	}
	var doc jsonscan.Doc
	if err := m.doc(&doc); err != nil {
		return nil, fmt.Errorf("the body is %w", err)
	}
	if s.name == nil {
		return jsonscan.Trim(m.body), nil
	}
	return doc.Get(s.name)
}

func (m *Message) setMember(path, value []byte) error {
	if path == nil {
		m.SetJSON(m.arena.Copy(value))
		return nil
	}
	if len(m.body) == 0 {
		if m.IsTombstone() {
			return nil
		}
		m.SetJSON([]byte("{}"))
	}
	var doc jsonscan.Doc
	if err := m.doc(&doc); err != nil {
		return fmt.Errorf("the body is %w", err)
	}
	const punctuation = len(`,"":`)
	body, err := doc.Set(m.Buffer(len(m.body)+len(path)+len(value)+punctuation), path, value)
	if err != nil {
		return err
	}
	m.SetBody(body)
	// The result is JSON, but a long path or a nested value may have made it too deep.
	m.checked = len(path)+len(value) < jsonscan.MaxDepth
	return nil
}

func (s Selector) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.200s: %w", s.String(), err)
}
