package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// Spaces returns where a running route keeps its data: its own space, and then those of its shards. It
// returns none if the route is not running. Only dead letters may be written there; for state there is Mend.
func (h *Host) Spaces(route string) (spaces []layout.Route) {
	if r := h.current.Load().routes[route]; r != nil {
		for _, each := range r.copies() {
			spaces = append(spaces, each.space)
		}
	}
	return spaces
}

// Replay has a route take up the letters that are among its layout.Replay rows.
func (h *Host) Replay(route string) {
	if r := h.current.Load().routes[route]; r != nil {
		for _, each := range r.copies() {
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

// Mend makes edits to a running route's state, and returns once they are stored. Each is made between two
// attempts of its key's lane, and does not wait behind the key's messages, so it can free a stuck key.
func (h *Host) Mend(ctx context.Context, route string, edits ...Edit) error {
	r := h.current.Load().routes[route]
	if r == nil {
		return fmt.Errorf("the route %q is not running", route)
	}
	receipt := &mendReceipt{make(chan error, len(edits))}
	for _, edit := range edits {
		owner, err := r.ownerOf(edit.Key)
		if err == nil {
			err = owner.submitEdit(edit, receipt)
		}
		if err != nil {
			return err
		}
	}
	for range edits {
		select {
		case err := <-receipt.done:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (r *route) ownerOf(key []byte) (*route, error) {
	if !r.sharded.Load() {
		return r, nil
	}
	for _, shard := range r.copies()[1:] {
		if owns := shard.shard.Owns; owns != nil && owns(key) {
			return shard, nil
		}
	}
	return nil, fmt.Errorf("the key %.80q is in a part of the source that this host does not hold", key)
}

func (r *route) submitEdit(edit Edit, receipt connector.Receipt) error {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return errStopped
	}
	r.errands.Add(1)
	r.mu.Unlock()
	defer r.errands.Done()
	j := errandJob(append([]byte{}, edit.Key...), &errand{mend: func(a *attempt) error {
		d, err := a.state.draft(layout.State, edit.Cell)
		if err == nil {
			d.content, d.written = content{edit.Value, uint64(a.Now().UnixMilli()), !edit.Delete}, true
		}
		return err
	}})
	r.internal.queueErrands(receipt, j)
	return nil
}

type mendReceipt struct{ done chan error }

func (*mendReceipt) Record(int, *connector.Result, *kv.Writes) bool { return true }

func (r *mendReceipt) Settle(_ int, result *connector.Result) {
	switch result.Outcome {
	case plugs.Left:
		r.done <- errStopped
	case plugs.Failed:
		r.done <- errors.Join(errors.New("the edit failed"), result.Failure.Err)
	default:
		r.done <- nil
	}
}
