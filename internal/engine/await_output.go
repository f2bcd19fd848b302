package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/layout"
)

// AwaitOutput waits until the sinks have all the output that is committed by now, or ctx ends.
func (f *feed) AwaitOutput(ctx context.Context) error {
	r := f.route
	outlets := r.allOutlets()
	letters := outlets[config.SinkDeadLetter]
	delete(outlets, config.SinkDeadLetter)
	if err := r.awaitOutlets(ctx, slices.Collect(maps.Values(outlets))...); err != nil || letters == nil {
		return err
	}
	// Dead letters go last, as the other sinks may add to them.
	return r.awaitOutlets(ctx, letters)
}

// awaitOutlets watches the outbox, which also holds what a route that is fed has taken but not finished.
func (r *route) awaitOutlets(ctx context.Context, outlets ...*outlet) error {
	ends := make([][]byte, len(outlets))
	noteEnds := func(*group) {
		for i, o := range outlets {
			ends[i] = layout.Number(o.next)
		}
	}
	err := r.ledger.do(noteEnds)
	// A source that is being closed may ask too. Nothing more is delivered then.
	finished := errors.Is(err, errStopped)
	if finished {
		noteEnds(nil)
		err = context.Cause(r.broken)
	}
	for i := 0; err == nil && i < len(outlets); {
		var oldest []byte
		if oldest, err = outlets[i].outbox.First(outlets[i].outbox.Prefix); oldest == nil || bytes.Compare(oldest, ends[i]) >= 0 {
			i++
			continue
		}
		if finished {
			return errors.New("output is still waiting for a sink")
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
