package amqp

import (
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

// A decoder makes inputs of deliveries.
type decoder struct {
	broker.Labeller
	names []string
}

func (d *decoder) decode(batch *connector.Batch, queue string, m *amqp.Delivery) *connector.Input {
	input := d.Begin(batch, m.Body)
	d.Field(plugs.KindSource, queue)
	d.Attribute("broker.routing_key", m.RoutingKey)
	d.Attribute("broker.exchange", m.Exchange)
	d.Attribute("broker.reply_to", m.ReplyTo)
	d.Attribute("broker.type", m.Type)
	d.Attribute("broker.expiration", m.Expiration)
	d.Attribute("broker.user_id", m.UserId)
	if m.Priority > 0 {
		d.Number("broker.priority", int64(m.Priority))
	}
	if m.Redelivered {
		d.Attribute("broker.redelivered", "true")
	}
	if !m.Timestamp.IsZero() {
		d.Field(plugs.KindCreatedAt, strconv.FormatInt(m.Timestamp.Unix(), 10))
	}
	d.names = broker.SortedNames(m.Headers, d.names)
	for _, name := range d.names {
		if text, ok := m.Headers[name].(string); ok {
			d.Header(name, d.Text(text), false)
		} else {
			value, isJSON := textOf(m.Headers[name])
			d.Header(name, value, isJSON)
		}
	}
	d.Field(plugs.KindMessageID, m.MessageId)
	d.Field(plugs.KindCorrelationID, m.CorrelationId)
	d.Field(plugs.KindContentType, m.ContentType)
	d.Field(plugs.KindContentEncoding, m.ContentEncoding)
	d.Field(plugs.KindCreatedBy, m.AppId)
	d.Field(plugs.KindUserID, m.UserId)
	d.End()
	return input
}

// hasID counts the header in which an id travels that is too long for the property.
func hasID(m *amqp.Delivery) bool {
	header, _ := m.Headers[plugs.KindMessageID.FieldName()].(string)
	return m.MessageId != "" || header != ""
}

// isSent reports whether a label is a header that goes on. CC and BCC would have the broker route the message
// wherever its sender chose.
func isSent(label plugs.Label) bool {
	return label.Kind == plugs.KindHeader && string(label.Name) != "CC" && string(label.Name) != "BCC"
}

// headerRoom is what is left for headers and fields in the one frame that carries them, at RabbitMQ's usual size.
const headerRoom = 120 << 10

func checkHeaders(message *plugs.Message) error {
	const perHeader = 32
	size := 0
	for label := range message.Labels() {
		if len(label.Name) > longestName && isSent(label) {
			return checkLength("the name of the header", string(label.Name))
		}
		if label.Kind != plugs.KindAttribute {
			size += perHeader + len(label.Name) + len(label.Value)
		}
		if label.JSON {
			size += 4 * len(label.Value) // a digit and a comma can become nine bytes
		}
	}
	if size > headerRoom {
		return fmt.Errorf("the headers and fields take more than the %s that AMQP can carry; remove some, or wrap the message", plugs.Size(headerRoom))
	}
	return nil
}

// encode returns the message as the user would publish it. A field that its property cannot hold is a header.
func encode(message *plugs.Message, user string) amqp.Publishing {
	p := amqp.Publishing{Body: message.Body(), DeliveryMode: amqp.Persistent}
	header := func(name string, value any) {
		if p.Headers == nil {
			p.Headers = amqp.Table{}
		}
		p.Headers[name] = value
	}
	for label := range message.Labels() {
		switch {
		case isSent(label):
			header(string(label.Name), valueOf(label))
		case broker.Travels(label.Kind) && !setProperty(&p, label.Kind, string(label.Value), user):
			header(label.Kind.FieldName(), valueOf(label))
		}
	}
	return p
}

// setProperty reports whether the property holds the whole of the field.
func setProperty(p *amqp.Publishing, field plugs.Kind, value, user string) bool {
	switch {
	case len(value) > longestName:
		return false
	case field == plugs.KindMessageID:
		p.MessageId = value
	case field == plugs.KindCorrelationID:
		p.CorrelationId = value
	case field == plugs.KindContentType:
		p.ContentType = value
	case field == plugs.KindContentEncoding:
		p.ContentEncoding = value
	case field == plugs.KindCreatedBy:
		p.AppId = value
	case field == plugs.KindUserID && value == user: // the broker refuses any other
		p.UserId = value
	case field == plugs.KindCreatedAt:
		p.Timestamp = readTime(value)
		return !p.Timestamp.IsZero() && strconv.FormatInt(p.Timestamp.Unix(), 10) == value
	default:
		return false
	}
	return true
}

// readTime reads the forms that the created_at plug writes, or returns zero.
func readTime(text string) time.Time {
	const year5138 = 1e11 // in seconds; in milliseconds it is 1973
	switch number, err := strconv.ParseInt(text, 10, 64); {
	case err == nil && number >= year5138:
		return time.UnixMilli(number)
	case err == nil && number > 0:
		return time.Unix(number, 0)
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil && at.Unix() > 0 {
		return at
	}
	return time.Time{}
}
