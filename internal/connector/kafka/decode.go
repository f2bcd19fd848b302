package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

// The attributes of a message that came from Kafka.
var (
	keyAttribute       = []byte("broker.key")
	topicAttribute     = []byte("broker.topic")
	partitionAttribute = []byte("broker.partition")
	offsetAttribute    = []byte("broker.offset")
	timestampAttribute = []byte("broker.timestamp")
	tombstoneAttribute = []byte("broker.tombstone")

	recordKey = plugs.MustSelector(string(keyAttribute))
	yes       = []byte("true")
)

// A decoder makes inputs of one partition's records.
type decoder struct {
	labels      []plugs.Label
	mostHeaders int
}

// sharedLabels is how many of a decoder's labels are the same for all records.
const sharedLabels = 3

func newDecoder(topic string, partition int32, limits *plugs.Limits) *decoder {
	return &decoder{mostHeaders: limits.Headers, labels: []plugs.Label{
		{Kind: plugs.KindSource, Value: []byte(topic)},
		attribute(topicAttribute, []byte(topic)),
		attribute(partitionAttribute, strconv.AppendInt(nil, int64(partition), 10)),
	}}
}

func attribute(name, value []byte) plugs.Label {
	return plugs.Label{Kind: plugs.KindAttribute, Name: name, Value: value}
}

func copyFor(message *plugs.Message, data []byte) []byte {
	return append(message.Buffer(len(data)), data...)
}

func (d *decoder) decode(record *kgo.Record, input *connector.Input) {
	message := &input.Message
	message.SetBody(copyFor(message, record.Value))
	const digits = 20
	d.labels = append(d.labels[:sharedLabels],
		attribute(offsetAttribute, strconv.AppendInt(message.Buffer(digits), record.Offset, 10)),
		attribute(timestampAttribute, strconv.AppendInt(message.Buffer(digits), record.Timestamp.UnixMilli(), 10)))
	if record.Key != nil {
		d.labels = append(d.labels, attribute(keyAttribute, copyFor(message, record.Key)))
	}
	if record.Value == nil {
		d.labels = append(d.labels, attribute(tombstoneAttribute, yes))
	}
	headers := record.Headers
	if len(headers) > d.mostHeaders {
		input.Fault = fmt.Errorf("the record has %d headers, more than the limit of %d (limits.headers)", len(headers), d.mostHeaders)
		headers = headers[:d.mostHeaders]
	}
	for _, header := range headers {
		header.Value = copyFor(message, header.Value)
		switch field, named := plugs.FieldNamed(header.Key); {
		case named && field == plugs.KindMessageID:
			message.SetID(header.Value)
		case named && broker.Travels(field):
			if len(header.Value) > 0 {
				d.set(plugs.Label{Kind: field, Value: header.Value})
			}
		case utf8.ValidString(header.Key):
			d.set(plugs.Label{Kind: plugs.KindHeader, Name: append(message.Buffer(len(header.Key)), header.Key...), Value: header.Value})
		default:
			input.Fault = fmt.Errorf("the name of the header %.80q is not UTF-8 text", header.Key)
		}
	}
	message.SetLabels(d.labels)
}

// set lets the last of a repeated header win, as Kafka's own clients do.
func (d *decoder) set(label plugs.Label) {
	at := slices.IndexFunc(d.labels, func(l plugs.Label) bool { return l.Kind == label.Kind && bytes.EqualFold(l.Name, label.Name) })
	if at < 0 {
		d.labels = append(d.labels, label)
	} else {
		d.labels[at].Value = label.Value
	}
}
