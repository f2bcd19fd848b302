package engine

import (
	"math"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
)

// resume has a sink find out what it has of the backlog.
func (o *outlet) resume(sink connector.Resumer, first bool) error {
	stored, _, err := o.route.space.Get(o.markKey())
	if err != nil {
		return err
	}
	var mark []byte
	if first && len(stored) > 0 {
		backlog, err := o.loadBacklog(math.MaxInt)
		if err == nil {
			err = o.unpack(backlog)
		}
		if err != nil {
			return err
		}
		if position, rest, err := layout.CutNumber(stored); err == nil && len(backlog) > 0 && position == backlog[0].first {
			mark = rest
		}
	}
	return sink.Resume(mark, o.outputs, o.keepMark)
}

// keepMark stores a mark with the position of the delivery that it is about, so that it lapses with that.
func (o *outlet) keepMark(mark []byte) error {
	var writes kv.Writes
	writes.Set(o.markKey(), layout.Number(o.parcels[0].first), mark)
	if o.route.shard != nil {
		return connector.Fatal(o.route.applyNow(&writes))
	}
	// Waiting for the committer's turn would cost a tenth of a durable run's speed.
	return connector.Fatal(o.route.space.Apply(&writes, true))
}

func (o *outlet) markKey() []byte { return o.route.space.Rows(layout.SinkMark).Key([]byte(o.name)) }
