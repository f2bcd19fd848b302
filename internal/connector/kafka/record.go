package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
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

// travels reports whether a field is a header of its own name. Source and destination are each route's own.
func travels(field plugs.Kind) bool {
	return field.IsField() && field != plugs.KindSource && field != plugs.KindDestination
}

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
		case named && travels(field):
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

// headerName returns the name under which a label is written, if it is. The name is the label's memory.
func headerName(label *plugs.Label) (string, bool) {
	if travels(label.Kind) {
		return label.Kind.FieldName(), true
	}
	return unsafe.String(unsafe.SliceData(label.Name), len(label.Name)), label.Kind == plugs.KindHeader
}

// dropUnwritten takes from a message what no record has a place for, so that it is not stored on the way.
func dropUnwritten(message *plugs.Message) {
	kept := make([]plugs.Label, 0, 8)
	for label := range message.Labels() {
		if _, written := headerName(&label); written && label.Kind != plugs.KindMessageID {
			kept = append(kept, label)
		}
	}
	message.SetLabels(kept)
}

// recordSize returns at least the bytes that a message takes as a record, but for its key.
func recordSize(message *plugs.Message) int {
	const lengths = 8
	size := len(message.Body())
	for label := range message.Labels() {
		if name, written := headerName(&label); written {
			size += lengths + len(name) + len(label.Value)
		}
	}
	return size
}

// A draft is the records of one send. Its memory serves the next one too.
type draft struct {
	records []kgo.Record
	headers []kgo.RecordHeader
	values  []byte // for those that are made for the record
}

// byKey is the partition of a record that has not been given one.
const byKey = -1

func (d *draft) add(topic string, partition int32, key, value []byte) *kgo.Record {
	d.records = append(d.records, kgo.Record{Topic: topic, Partition: partition, Key: key, Value: value})
	return &d.records[len(d.records)-1]
}

func (d *draft) addHeaders(record *kgo.Record, message *plugs.Message) {
	first := len(d.headers)
	for label := range message.Labels() {
		if name, written := headerName(&label); written {
			d.headers = append(d.headers, kgo.RecordHeader{Key: name, Value: label.Value})
		}
	}
	record.Headers = d.headers[first:]
}

func (d *draft) reset() {
	clear(d.records)
	clear(d.headers)
	d.records, d.headers, d.values = d.records[:0], d.headers[:0], d.values[:0]
}
