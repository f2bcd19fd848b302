package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// Spaces returns where a running route keeps its data: its own space, and then those of its source's partitions. It
// returns none if the route is not running. Only dead letters may be written there; for state there is EditState.
func (h *Host) Spaces(route string) (spaces []layout.Route) {
	if r := h.current.Load().routes[route]; r != nil {
		for _, each := range r.partitions() {
			spaces = append(spaces, each.space)
		}
	}
	return spaces
}

// Replay has a route take up the letters that are among its layout.Replay rows.
func (h *Host) Replay(route string) {
	if r := h.current.Load().routes[route]; r != nil {
		for _, each := range r.partitions() {
			each.replayer.poke()
		}
	}
}

// An Edit sets or removes a state value.
type Edit struct {
	layout.Cell
	Value  []byte
	Delete bool
}

// EditState makes edits to a running route's state, and returns once they are stored. Each is made between two
// attempts of its key's lane, and does not wait behind the key's messages, so it can free a stuck key.
func (h *Host) EditState(ctx context.Context, route string, edits ...Edit) error {
	r, err := h.route(route)
	if err != nil {
		return err
	}
	receipt := &editReceipt{make(chan error, len(edits))}
	for _, edit := range edits {
		owner, err := r.ownerOf(edit.Key)
		if err == nil {
			err = owner.submitEdit(edit.Key, receipt, edit.apply)
		}
		if err != nil {
			return err
		}
	}
	return receipt.await(ctx, len(edits))
}

func (e Edit) apply(r *runner) error {
	d, err := r.state.draft(layout.State, e.Module, e.Key, e.Name)
	if err == nil {
		d.write(e.Value, uint64(layout.EditTime(r.ttlTime()).UnixMilli()), !e.Delete)
	}
	return err
}

func (r *route) ownerOf(key []byte) (*partition, error) {
	if !r.definition.Load().sourceHoldsState {
		return r.local, nil
	}
	for _, p := range r.partitions()[1:] {
		if owns := p.spec.Owns; owns != nil && owns(key) {
			return p, nil
		}
	}
	return nil, fmt.Errorf("the key %.80q is in a part of the source that this host does not hold", key)
}

func (p *partition) submitEdit(key []byte, receipt connector.Receipt, edit func(*runner) error) error {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return errStopped
	}
	p.edits.Add(1)
	p.mu.Unlock()
	defer p.edits.Done()
	p.queueOwn(receipt, jobWithoutMessage(append([]byte{}, key...), extra{edit: edit}))
	return nil
}

type editReceipt struct{ done chan error }

func (r *editReceipt) await(ctx context.Context, edits int) error {
	for range edits {
		select {
		case err := <-r.done:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (*editReceipt) Record(int, *connector.Result, *kv.Writes) bool { return true }

func (r *editReceipt) Settle(_ int, result *connector.Result) {
	switch result.Outcome {
	case plugs.Left:
		r.done <- errStopped
	case plugs.Failed:
		r.done <- errors.Join(errors.New("the edit failed"), result.Failure.Err)
	default:
		r.done <- nil
	}
}
