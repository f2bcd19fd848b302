package kafka

import (
	"fmt"
	"strconv"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// The attributes of a message that came from Kafka.
const (
	keyAttribute       = "broker.key"
	topicAttribute     = "broker.topic"
	partitionAttribute = "broker.partition"
	offsetAttribute    = "broker.offset"
	timestampAttribute = "broker.timestamp"
	tombstoneAttribute = "broker.tombstone"

	// No selector reaches these, which keep for a sink what the rest of the message cannot say.
	emptyAttribute   = "kafka.empty"   // the value was empty, and not null
	headersAttribute = "kafka.headers" // their block, if the labels alone would not give it back
)

var (
	recordKey = plugs.MustSelector(keyAttribute)
	yes       = []byte("true")
)

// A decoder makes inputs of one partition's records.
type decoder struct {
	labels      []plugs.Label
	mostHeaders int
	timestamp   int64 // of the last record, which the next mostly shares
	digits      []byte
}

// The places of the labels that every record has. Those that no sink needs come first; see writer.Admit.
const (
	offsetAt     = 2
	timestampAt  = 4
	commonLabels = 5
)

func newDecoder(topic string, partition int32, limits *plugs.Limits) *decoder {
	return &decoder{mostHeaders: limits.Headers, digits: []byte("0"), labels: []plugs.Label{
		{Kind: plugs.KindSource, Value: []byte(topic)},
		attribute(topicAttribute, []byte(topic)),
		offsetAt: attribute(offsetAttribute, nil),
		attribute(partitionAttribute, strconv.AppendInt(nil, int64(partition), 10)),
		timestampAt: attribute(timestampAttribute, nil),
	}}
}

func (d *decoder) add(name string, value []byte) {
	d.labels = append(d.labels, plugs.Label{})
	label := &d.labels[len(d.labels)-1]
	label.Kind, label.Name, label.Value = plugs.KindAttribute, bytesOf(name), value
}

func attribute(name string, value []byte) plugs.Label {
	return plugs.Label{Kind: plugs.KindAttribute, Name: bytesOf(name), Value: value}
}

func copyFor(message *plugs.Message, data []byte) []byte {
	return append(message.Buffer(len(data)), data...)
}

func (d *decoder) decode(r *record, input *connector.Input) {
	message := &input.Message
	message.SetBody(copyFor(message, r.value))
	input.Fault, input.Truncated = r.fault, r.fault != nil
	if r.timestamp != d.timestamp {
		d.timestamp, d.digits = r.timestamp, strconv.AppendInt(d.digits[:0], r.timestamp, 10)
	}
	const longestOffset = 20
	d.labels = d.labels[:commonLabels]
	d.labels[offsetAt].Value = strconv.AppendInt(message.Buffer(longestOffset), r.offset, 10)
	d.labels[timestampAt].Value = copyFor(message, d.digits)
	if r.key != nil {
		d.add(keyAttribute, copyFor(message, r.key))
	}
	switch {
	case len(r.value) > 0, r.fault != nil:
	case r.value == nil:
		d.add(tombstoneAttribute, yes)
	default:
		d.add(emptyAttribute, yes)
	}
	if count := r.headers.count(); count > d.mostHeaders {
		input.Fault = fmt.Errorf("the record has %d headers, more than the limit of %d (limits.headers)", count, d.mostHeaders)
	}
	if r.headers.count() > 0 {
		block := copyFor(message, r.headers)
		read := readHeaders(d.labels, block, d.mostHeaders)
		d.labels = read.labels
		message.SetID(read.id)
		if read.fault != nil {
			input.Fault = read.fault
		}
		if read.irregular {
			d.add(headersAttribute, block)
		}
	}
	message.SetLabels(d.labels)
}
