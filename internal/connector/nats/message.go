package nats

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

const (
	contentTypeHeader = "Content-Type"
	// Headers that start so were conditions for storing the message, and say nothing of it.
	conditionHeaders = "Nats-Expected-"
)

// A decoder makes inputs of messages.
type decoder struct {
	broker.Labeller
	names []string
}

// begin adds the message to the batch. The caller may set more attributes, and then calls End.
func (d *decoder) begin(batch *connector.Batch, m *nats.Msg) *connector.Input {
	input := d.Begin(batch, m.Data)
	d.Field(plugs.KindSource, m.Subject)
	d.Attribute("broker.subject", m.Subject)
	d.Field(plugs.KindMessageID, m.Header.Get(nats.MsgIdHdr))
	d.names = broker.SortedNames(m.Header, d.names)
	for _, name := range d.names {
		switch value := strings.Join(m.Header[name], ", "); {
		case name == nats.MsgIdHdr, strings.HasPrefix(name, conditionHeaders):
		case strings.EqualFold(name, contentTypeHeader):
			d.Field(plugs.KindContentType, value)
		default:
			d.Header(name, d.Text(value), false)
		}
	}
	return input
}

// headerName returns the name under which a label is sent, or "" if it is not. Headers that start with Nats-
// are orders to the server, such as to purge a stream, which no sender is to give through the host.
func headerName(label plugs.Label) string {
	const orders = "Nats-"
	switch {
	case label.Kind == plugs.KindContentType:
		return contentTypeHeader
	case broker.Travels(label.Kind):
		return label.Kind.FieldName()
	case label.Kind != plugs.KindHeader, bytes.EqualFold(label.Name[:min(len(label.Name), len(orders))], []byte(orders)):
		return ""
	}
	return string(label.Name)
}

// checkHeaders refuses what the protocol cannot carry, and the library would change in silence.
func checkHeaders(message *plugs.Message) error {
	for label := range message.Labels() {
		switch name := headerName(label); {
		case name == "":
		case label.Kind == plugs.KindHeader && strings.ContainsFunc(name, notInNames):
			return fmt.Errorf("NATS cannot carry a header named %.80q; remove it, or wrap the message", name)
		case bytes.ContainsAny(label.Value, "\r\n"):
			return fmt.Errorf("NATS cannot carry the line break in the header %.80q; remove it, or wrap the message", name)
		}
	}
	return nil
}

func notInNames(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"()/,:;<=>?@[\]{}`, r)
}

// An encoder makes messages for the library, each of which is valid until the next.
type encoder struct {
	message nats.Msg
	values  []string
}

func (e *encoder) encode(subject string, message *plugs.Message) *nats.Msg {
	header := e.message.Header
	if clear(header); header == nil {
		header = nats.Header{}
	}
	e.message, e.values = nats.Msg{Subject: subject, Data: message.Body(), Header: header}, e.values[:0]
	for label := range message.Labels() {
		if name := headerName(label); name != "" {
			e.set(name, string(label.Value))
		}
	}
	return &e.message
}

func (e *encoder) set(name, value string) {
	e.values = append(e.values, value)
	e.message.Header[name] = e.values[len(e.values)-1:]
}
