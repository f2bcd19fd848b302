// Package layout says where in the store a route keeps what, and in what form. All of it is part of
// store.Format.
//
// A route's keys are its name, a zero byte, and then one of these rows. ‹x› is x after its length, and
// numbers are big-endian, so that they sort.
//
//	s module 0 ‹key› name       a state value: when it was written, in Unix ms (8 bytes), and its bytes
//	a module 0 ‹key› name       a timer: when it is due, in Unix ms (8 bytes)
//	t due module 0 ‹key› name   the same timer, in the order in which timers are due
//	w ‹stage› …                 the marks of a dedup stage; see package dedup
//	o sink 0 position           output that is still to be delivered: its count (uvarint), then ‹key› and
//	                            a message record for each
//	k sink                      the position of that sink's next output, and the name of that sequence
//	m sink                      the position of its latest delivery, and its mark; see connector.Resumer
//	b ‹key› position            a message or timer that waits behind a stuck key; see package backlog
//	d sink 0 ‹key› position     likewise, an output for that sink: its position there, and its outbox row
//	p stream                    the finished positions of a stream; see Progress
//	q ‹stream› position part    a finished part of an input that prepare split, while others are not
//	e                           on event time, the latest time up to the first unfinished input, in Unix ms
//	e serial                    the latest time at each position of some later inputs; see engine.history
//	x id                        a dead letter; see Letter
//	r id                        a dead letter that is to be replayed
//	n name                      a module or dedup stage that the route is known to have: a byte that is 1 if its
//	                            source keeps that one's data, then as JSON how its keys were made; either may be
//	                            missing. The empty name is the route
//	c …                         the source's own
package layout

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/pluglane/pluglane/kv"
)

// A Row is a sort of thing that a route stores.
type Row byte

// The rows.
const (
	State       Row = 's'
	Timer       Row = 'a'
	TimerOrder  Row = 't'
	Marks       Row = 'w'
	Outbox      Row = 'o'
	OutboxNext  Row = 'k'
	SinkMark    Row = 'm'
	Backlog     Row = 'b'
	SinkBacklog Row = 'd'
	Stream      Row = 'p'
	Part        Row = 'q'
	Watermark   Row = 'e'
	Dead        Row = 'x'
	Replay      Row = 'r'
	Known       Row = 'n'
	Source      Row = 'c'
)

// A Route is the space of a route, or of one partition of it.
type Route struct{ kv.Space }

// RouteIn returns the space of the route of that name.
func RouteIn(store kv.Store, name string) Route {
	return Route{kv.Space{Store: store, Prefix: append([]byte(name), 0)}}
}

// Rows returns the space of one sort of row.
func (r Route) Rows(row Row) kv.Space { return r.Within([]byte{byte(row)}) }

// Of returns the space of the rows that belong to one module or sink.
func (r Route) Of(row Row, name string) kv.Space {
	return r.Within([]byte{byte(row)}, []byte(name), []byte{0})
}

// MarksOf returns the space of a dedup stage's marks.
func (r Route) MarksOf(name string) kv.Space {
	return r.Rows(Marks).Within(kv.AppendSized(nil, []byte(name)))
}

// MarkedStages names the dedup stages that have anything stored.
func (r Route) MarkedStages() (names []string, err error) {
	rows := r.Rows(Marks)
	for from := rows.Prefix; ; {
		key, err := rows.First(from)
		name, _ := kv.CutSized(key)
		if err != nil || name == nil {
			return names, err
		}
		names, from = append(names, string(name)), r.MarksOf(string(name)).End()
	}
}

// Watermark returns the committed watermark of a route that has `time`. It is the epoch before the first commit.
func (r Route) Watermark(lateness time.Duration) (time.Time, error) {
	stored, _, err := r.Get(r.Rows(Watermark).Prefix)
	latest, _, _ := CutNumber(stored)
	return time.UnixMilli(max(0, int64(latest)-lateness.Milliseconds())), err
}

// EditTime is when a value that an operator sets counts as written, given the time by which values expire.
// Before there is a watermark it is now, or the first message would find the value expired.
func EditTime(ttlTime time.Time) time.Time {
	if ttlTime.UnixMilli() == 0 {
		return time.Now()
	}
	return ttlTime
}

// A Cell names one state value or timer.
type Cell struct {
	Module    string
	Key, Name []byte
}

// Append appends the cell as it follows the row in a key.
func (c Cell) Append(dst []byte) []byte { return AppendCell(dst, c.Module, c.Key, c.Name) }

// AppendCell is Cell.Append for a caller that would only make a Cell to copy it.
func AppendCell(dst []byte, module string, key, name []byte) []byte {
	return append(kv.AppendSized(append(append(dst, module...), 0), key), name...)
}

// ReadCell reads what Cell.Append wrote. The result points into data.
func ReadCell(data []byte) (Cell, error) {
	module, rest, _ := bytes.Cut(data, []byte{0})
	key, name := kv.CutSized(rest)
	if name == nil {
		return Cell{}, kv.ErrBadRecord
	}
	return Cell{string(module), key, name}, nil
}

// Number returns the 8 bytes of a position, or of a time in Unix milliseconds.
func Number(n uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), n) }

// CutNumber splits off a leading Number.
func CutNumber(data []byte) (n uint64, rest []byte, err error) {
	if len(data) < 8 {
		return 0, nil, kv.ErrBadRecord
	}
	return binary.BigEndian.Uint64(data), data[8:], nil
}

// Expired reports whether a state value that was written at that time has outlived its TTL, if it has one.
func Expired(written uint64, ttl time.Duration, now time.Time) bool {
	return ttl > 0 && now.Sub(time.UnixMilli(int64(written))) >= ttl
}
