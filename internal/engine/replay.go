package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
)

// A replayer is the source of the letters that were marked for replay. A letter stays in the store until
// the commit that holds its new outcome.
type replayer struct {
	route    *route
	wanted   chan struct{}
	caughtUp chan struct{} // closed once what was waiting at the start is queued

	mu      sync.Mutex
	running map[string]bool // by store key; false once settled
}

func (p *replayer) poke() { nudge(p.wanted) }

func (p *replayer) run(ctx context.Context, f *feed) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wanted:
			p.replayAll(ctx, f)
		}
	}
}

func (p *replayer) replayAll(ctx context.Context, f *feed) {
	// A scan sees the store as it was, so a letter that settles during one is forgotten only by the next.
	p.mu.Lock()
	for key, running := range p.running {
		if !running {
			delete(p.running, key)
		}
	}
	p.mu.Unlock()
	space := p.route.space.Rows(layout.Replay)
	err := space.Each(func(id, record []byte) error {
		receipt := &replayReceipt{p, space.Key(id)}
		p.mu.Lock()
		_, known := p.running[string(receipt.key)]
		if !known {
			p.running[string(receipt.key)] = true
		}
		p.mu.Unlock()
		if known {
			return nil
		}
		letter, err := layout.ReadLetter(bytes.Clone(record))
		if err != nil {
			return err
		}
		return p.replay(ctx, f, letter, receipt)
	})
	if err != nil && ctx.Err() == nil {
		p.route.fail(err)
	}
}

func (p *replayer) replay(ctx context.Context, f *feed, letter *layout.Letter, receipt *replayReceipt) error {
	key := []byte{}
	if letter.Key != nil {
		key = []byte(*letter.Key)
	}
	switch {
	case letter.Sink != "":
		p.route.waitForRoom(ctx)
		defer receipt.Settle(0, nil)
		return p.route.ledger.do(func(g *group) {
			g.resend(letter, key)
			g.writes.Delete(receipt.key)
		})
	case letter.Timer != "":
		cell := layout.Cell{Module: letter.Stage, Key: key, Name: []byte(letter.Timer)}
		f.submitErrands(ctx, receipt, errandJob(key, &errand{timer: &firing{Cell: cell, due: uint64(letter.At.UnixMilli()), replayed: true}}))
		return ctx.Err()
	}
	batch := f.NewBatch()
	batch.Origin, batch.Receipt = letter.File+letter.Source, receipt
	input := batch.Add()
	input.Message, input.Line, input.Truncated, input.Mended = letter.Message, letter.Line, letter.Truncated, letter.Mended
	if letter.Prepared {
		input.Key = key
	}
	// Neither its format nor its size would be checked again on this way in.
	if letter.Stage == layout.StageSource && !letter.Mended {
		input.Fault = errors.New(letter.Error)
	}
	return f.Submit(ctx, batch)
}

// resend gives output that a sink refused to that sink again.
func (g *group) resend(letter *layout.Letter, key []byte) {
	output := connector.Output{Key: key, Message: letter.Message}
	if to := g.route.program.Load().sinks[letter.Sink]; to == nil {
		output.Refusal = fmt.Errorf("the route no longer has the sink %s", letter.Sink)
	} else if output.Refusal = to.admit(&output.Message); output.Refusal == nil {
		g.output(to, key, &output.Message)
		return
	}
	g.refused(letter.Sink, &output)
}

type replayReceipt struct {
	replayer *replayer
	key      []byte
}

func (r *replayReceipt) Record(_ int, _ *connector.Result, writes *kv.Writes) bool {
	writes.Delete(r.key)
	return false
}

func (r *replayReceipt) Settle(int, *connector.Result) {
	r.replayer.mu.Lock()
	defer r.replayer.mu.Unlock()
	r.replayer.running[string(r.key)] = false
}
