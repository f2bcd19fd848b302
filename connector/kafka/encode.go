package kafka

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// recordAttributes are what a message's attributes say of its record.
type recordAttributes struct {
	fromKafka, empty bool
	key              []byte // nil if null
	timestamp        []byte
	headers          headerBlock
}

func (a *recordAttributes) note(label *plugs.Label) {
	switch string(label.Name) {
	case partitionAttribute:
		a.fromKafka = true
	case keyAttribute:
		if a.key = label.Value; a.key == nil {
			a.key = []byte{}
		}
	case timestampAttribute:
		a.timestamp = label.Value
	case tombstoneAttribute:
		a.empty = a.empty || string(label.Value) == "false"
	case emptyAttribute:
		a.empty = true
	case headersAttribute:
		a.headers = label.Value
	}
}

// An encoder is the memory for one record after another.
type encoder struct {
	record  kgo.Record
	rank    []byte // the value of that header
	headers headerWriter
	// The last timestamp that was read, which the next record mostly shares.
	timestamp time.Time
	digits    []byte
}

func (e *encoder) next(partition int32, key, value []byte) *kgo.Record {
	r := &e.record
	r.Partition, r.Key, r.Value, r.Headers, r.Timestamp = partition, key, value, r.Headers[:0], time.Time{}
	return r
}

// encode returns an output's record, which points into it.
func (w *writer) encode(e *encoder, to *topic, shape *connector.Shape, output *connector.Output) (*kgo.Record, error) {
	message := &output.Message
	record := e.next(byKey, output.Key, message.Body())
	var came recordAttributes
	for label := range message.Labels() {
		if label.Kind == plugs.KindAttribute {
			came.note(&label)
		} else if header, written := headerOf(&label); written {
			record.Headers = append(record.Headers, header)
		}
	}
	if came.headers != nil {
		record.Headers = e.headers.append(record.Headers[:0], message, came.headers)
	}

	// Without a key of its own the route keeps the record's. What it ran in order must still share a partition.
	if len(output.Key) == 0 {
		if record.Key = came.key; !shape.Unordered {
			record.Partition = 0
		}
	} else if came.fromKafka && string(output.Key) == shape.DefaultKey {
		record.Key, record.Partition = came.key, int32(murmur2(output.Key, int(to.partitions)))
	}
	if len(record.Value) == 0 {
		if record.Value = []byte{}; message.IsTombstone() || w.Tombstones && !came.empty {
			record.Value = nil
		}
	}
	if !came.fromKafka || came.timestamp == nil {
		return record, nil
	}
	if e.digits == nil || !bytes.Equal(came.timestamp, e.digits) {
		// Go's client counts in nanoseconds.
		milliseconds, err := strconv.ParseInt(textOf(came.timestamp), 10, 64)
		if err != nil || milliseconds < noTimestamp || milliseconds > math.MaxInt64/int64(time.Millisecond) {
			return record, fmt.Errorf("%s is %.40q, which is no time in Unix milliseconds; %s", timestampAttribute, came.timestamp, useThePresent)
		}
		e.timestamp, e.digits = time.UnixMilli(milliseconds), append(e.digits[:0], came.timestamp...)
	}
	record.Timestamp = e.timestamp
	return record, nil
}

const useThePresent = "remove " + timestampAttribute + " to write the present time"
