package kafka

import (
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

// headerName returns the name under which a label is written, if it is. The name is the label's memory.
func headerName(label *plugs.Label) (string, bool) {
	if broker.Travels(label.Kind) {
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
