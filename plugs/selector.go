package plugs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/pluglane/pluglane/internal/jsonscan"
)

// A Kind is a sort of part that a message has. The values are stored, so new ones go at the end.
type Kind uint8

// The kinds. Those from KindSource to KindCreatedAt are the fields.
const (
	KindBody       Kind = iota + 1 // body
	KindMemberText                 // body.a.b.0
	KindMemberJSON                 // json, json.a.b.0
	KindHeader                     // header.NAME
	KindAttribute                  // query.NAME, path.NAME, broker.NAME
	KindSource
	KindDestination
	KindUserID
	KindCorrelationID
	KindMessageID
	KindContentType
	KindContentEncoding
	KindCreatedBy
	KindCreatedAt
)

var fieldNames = []string{
	"source", "destination", "user_id", "correlation_id", "message_id",
	"content_type", "content_encoding", "created_by", "created_at",
}

// IsField reports whether the kind is one of the message's fields.
func (k Kind) IsField() bool { return k >= KindSource && k <= KindCreatedAt }

// FieldName returns the name of a field, which is also its selector.
func (k Kind) FieldName() string { return fieldNames[k-KindSource] }

// FieldNamed returns the field of that name.
func FieldNamed(name string) (Kind, bool) {
	at := slices.Index(fieldNames, name)
	return KindSource + Kind(at), at >= 0
}

// ErrUnknownSelector is wrapped by the error for a selector that names no part of a message.
var ErrUnknownSelector = errors.New("unknown selector")

// A Selector names a part of a message. The zero Selector names nothing.
type Selector struct {
	Kind Kind
	name []byte // a path, a header's name, or an attribute's whole selector
}

// ParseSelector reads a selector without allocating. The result points into text.
func ParseSelector(text []byte) (Selector, error) {
	if string(text) == "body" {
		return Selector{Kind: KindBody}, nil
	}
	head, name, dotted := bytes.Cut(text, []byte{'.'})
	if !dotted {
		if string(head) == "json" {
			return Selector{Kind: KindMemberJSON}, nil
		}
		if field, ok := FieldNamed(string(head)); ok {
			return Selector{Kind: field}, nil
		}
	} else if len(name) > 0 {
		switch string(head) {
		case "body":
			return Selector{KindMemberText, name}, nil
		case "json":
			return Selector{KindMemberJSON, name}, nil
		case "header":
			return Selector{KindHeader, name}, nil
		case "query", "path", "broker":
			return Selector{KindAttribute, text}, nil
		}
	}
	return Selector{}, fmt.Errorf("%w %.80q; write body, body.MEMBER, json.MEMBER, header.NAME or a field (%s)",
		ErrUnknownSelector, string(text), strings.Join(fieldNames, ", "))
}

// MustSelector is ParseSelector for a selector written in the program; it panics on a wrong one.
func MustSelector(text string) Selector {
	selector, err := ParseSelector([]byte(text))
	if err != nil {
		panic(err)
	}
	return selector
}

// UnmarshalText reads a selector that a person wrote, so it also refuses one that is likely a mistake.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	if *s, err = ParseSelector(bytes.Clone(text)); err != nil {
		if guess := nearestSelector(string(text)); guess != "" {
			return fmt.Errorf("%w %.80q; did you mean %.90q?", ErrUnknownSelector, text, guess)
		}
	} else if (s.Kind == KindMemberText || s.Kind == KindMemberJSON) && otherLanguage.Match(text) {
		return fmt.Errorf(`%.80q: a selector has no wildcards, and names an element as in body.items.0; `+
			`for a * or a [ that is part of a name, write \* or \[`, text)
	}
	return err
}

// otherLanguage finds the paths of jq and JSONPath, which would select nothing and say nothing.
var otherLanguage = regexp.MustCompile(`\.\*(\.|$)|[^\\]\[(\d*|\*)\](\.|\[|$)`)

// nearestSelector mends a misspelt start, and takes anything else for a path that lacks its "body.".
func nearestSelector(text string) string {
	head, name, dotted := strings.Cut(text, ".")
	heads := []string{"body", "json", "header", "query", "path", "broker"}
	if !dotted {
		heads = fieldNames
	}
	for _, known := range heads {
		if levenshtein.ComputeDistance(strings.ToLower(head), known) <= max(1, len(known)/4) && (!dotted || name != "") {
			return known + text[len(head):]
		}
	}
	if path := strings.TrimLeft(text, "$."); path != "" && !strings.HasSuffix(path, ".") {
		return "body." + path
	}
	return ""
}

// IsZero reports whether the selector names nothing.
func (s Selector) IsZero() bool { return s.Kind == 0 }

func (s Selector) String() string {
	switch s.Kind {
	case 0, KindAttribute:
		return string(s.name)
	case KindBody:
		return "body"
	case KindMemberText:
		return "body." + string(s.name)
	case KindMemberJSON:
		if s.name == nil {
			return "json"
		}
		return "json." + string(s.name)
	case KindHeader:
		return "header." + string(s.name)
	}
	return s.Kind.FieldName()
}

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

// Set gives the selected part a copy of value. Setting a member of an empty body makes it an object.
func (m *Message) Set(s Selector, value []byte) error {
	switch s.Kind {
	case KindBody:
		m.SetBody(m.arena.Copy(value))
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
	}
	return nil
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
		doc, err := m.doc()
		if err != nil {
			return s.explain(fmt.Errorf("the body is %w", err))
		}
		body, err := doc.Delete(m.Buffer(len(m.body)), s.name)
		if err != nil {
			return s.explain(err)
		}
		m.SetBody(body)
		m.checked = true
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
	doc, err := m.doc()
	if err != nil {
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
		m.SetJSON([]byte("{}"))
	}
	doc, err := m.doc()
	if err != nil {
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
