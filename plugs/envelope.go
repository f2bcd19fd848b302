package plugs

import (
	"encoding/base64"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/pluglane/pluglane/internal/jsonscan"
)

// The envelope is Conduit's: {"fields": {…}, "headers": {…}, "body": …}. Where a JSON string alone would
// be ambiguous, a fourth member, "encoded", maps the selector of that part to one of these markers.
const (
	markBase64 = `"base64"` // bytes that are not UTF-8
	markJSON   = `"json"`   // a body that is a JSON string, rather than the text within it
)

// AppendEnvelope appends the message as a JSON envelope.
func (m *Message) AppendEnvelope(dst []byte) []byte {
	e := envelopeWriter{out: append(dst, `{"fields":{`...)}
	for label := range m.Labels() {
		if label.Kind.IsField() {
			e.out = append(append(append(separate(e.out), '"'), label.Kind.FieldName()...), `":`...)
			e.value(label)
		}
	}
	e.out = append(e.out, `},"headers":{`...)
	for _, label := range m.labels {
		if label.Kind == KindHeader && !label.Local {
			e.out = append(appendName(separate(e.out), label.Name), ':')
			e.value(label)
		}
	}
	e.out = append(e.out, `},"body":`...)
	body := Label{Kind: KindBody, Value: m.body, JSON: m.IsJSON()}
	if body.JSON {
		if body.Value = jsonscan.Trim(m.body); body.Value[0] == '"' {
			e.mark(body, markJSON)
		}
	}
	e.value(body)
	if e.marks != nil {
		e.out = append(append(e.out, e.marks...), '}')
	}
	return append(e.out, '}')
}

type envelopeWriter struct{ out, marks []byte }

func (e *envelopeWriter) value(label Label) {
	switch {
	case label.JSON:
		e.out = append(e.out, label.Value...)
	case utf8.Valid(label.Value):
		e.out = appendName(e.out, label.Value)
	default:
		e.out = append(base64.StdEncoding.AppendEncode(append(e.out, '"'), label.Value), '"')
		e.mark(label, markBase64)
	}
}

func (e *envelopeWriter) mark(label Label, marker string) {
	if e.marks == nil {
		e.marks = []byte(`,"encoded":{`)
	}
	selector := Selector{label.Kind, label.Name}.String()
	e.marks = append(append(appendName(separate(e.marks), []byte(selector)), ':'), marker...)
}

func separate(object []byte) []byte {
	if object[len(object)-1] == '{' {
		return object
	}
	return append(object, ',')
}

// appendName quotes text. Only a broker can supply a name that is not UTF-8; it is quoted as Go would.
func appendName(dst, text []byte) []byte {
	quoted, err := jsonscan.AppendQuoted(dst, text)
	if err != nil {
		return appendName(dst, fmt.Appendf(nil, "%q", text))
	}
	return quoted
}

// Unwrap replaces the body, which must be an envelope, with the body within it. It sets the envelope's
// fields, but for source and destination, and merges its headers, which win. On an error the message
// is unchanged.
func (m *Message) Unwrap() error { return m.unwrap(false) }

// ReadEnvelope returns the whole message that an envelope holds.
func ReadEnvelope(envelope []byte) (Message, error) {
	message := Message{body: envelope}
	err := message.unwrap(true)
	return message, err
}

var envelopeMembers = [...][]byte{[]byte("body"), []byte("fields"), []byte("headers"), []byte("encoded")}

// maxEnvelopeHeaders bounds the work of merging headers, which grows with the square of their count.
const maxEnvelopeHeaders = 1000

func (m *Message) unwrap(withAddresses bool) error {
	var doc jsonscan.Doc
	err := m.doc(&doc)
	if err != nil {
		return fmt.Errorf("the envelope is %w", err)
	}
	var parts [len(envelopeMembers)][]byte
	for i, name := range envelopeMembers {
		if parts[i], err = doc.Get(name); err != nil {
			return err
		}
		if i > 0 && parts[i] != nil && parts[i][0] != '{' && parts[i][0] != 'n' {
			return fmt.Errorf("the envelope's %q is not an object", name)
		}
	}
	body, fields, headers := parts[0], parts[1], parts[2]
	if body == nil {
		return errors.New(`the body is not an envelope: it has no "body" member`)
	}
	inner := envelopeReader{Message: *m, withAddresses: withAddresses}
	err = errors.Join(inner.readMarks(parts[3]), inner.readLabels(fields, 0), inner.readLabels(headers, KindHeader), inner.readBody(body))
	if err == nil {
		*m = inner.Message
	}
	return err
}

type envelopeReader struct {
	Message
	withAddresses bool
	marks         map[string]string
}

func (e *envelopeReader) readMarks(object []byte) error {
	for quoted, marker := range jsonscan.Members(object) {
		selector, err := jsonscan.Text(quoted)
		if err != nil {
			return err
		}
		if string(marker) != markBase64 && string(marker) != markJSON {
			return fmt.Errorf("the envelope has the unknown encoding %.40s", marker)
		}
		if e.marks == nil {
			e.marks = map[string]string{}
		}
		e.marks[string(selector)] = string(marker)
	}
	return nil
}

// readLabels reads the headers or, if kind is zero, the fields.
func (e *envelopeReader) readLabels(object []byte, kind Kind) error {
	count := 0
	for quoted, value := range jsonscan.Members(object) {
		name, err := jsonscan.Text(quoted)
		if err != nil {
			return err
		}
		if count++; count > maxEnvelopeHeaders {
			return fmt.Errorf("the envelope has more than the limit of %d headers or fields", maxEnvelopeHeaders)
		}
		label := Label{Kind: kind, Name: name}
		if kind == 0 {
			field, known := FieldNamed(string(name))
			if !known || value[0] == 'n' || field <= KindDestination && !e.withAddresses {
				continue
			}
			label = Label{Kind: field}
		}
		if err := e.readValue(&label, value); err != nil {
			return err
		}
		e.SetLabel(label)
	}
	return nil
}

func (e *envelopeReader) readBody(value []byte) error {
	body := Label{Kind: KindBody}
	err := e.readValue(&body, value)
	e.SetBody(body.Value)
	e.decoded, e.checked = body.JSON, body.JSON
	return err
}

func (e *envelopeReader) readValue(label *Label, value []byte) (err error) {
	var marker string
	if e.marks != nil {
		marker = e.marks[Selector{label.Kind, label.Name}.String()]
	}
	if value[0] != '"' || marker == markJSON {
		label.Value, label.JSON = value, true
		return nil
	}
	if label.Value, err = jsonscan.Text(value); err == nil && marker == markBase64 {
		label.Value, err = base64.StdEncoding.AppendDecode(e.Buffer(len(value)), label.Value)
	}
	return Selector{label.Kind, label.Name}.explain(err)
}
