package engine

import (
	"slices"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// While the lanes are behind their source, a transaction grows. It then needs fewer syncs or requests for each
// message, and writes a value that changes often fewer times.

// Growth returns how long the transaction may grow for, or 0 unless the lanes are behind.
func (g *group) Growth() time.Duration {
	const longQueue = 256 * plugs.KiB
	switch p := g.partition; {
	case g.gatherer != nil && g.gatherer.Gathering():
		return 500 * time.Millisecond
	case g.gatherer == nil && p.durable && p.queued.Load().Bytes >= int(longQueue):
		return 50 * time.Millisecond
	}
	return 0
}

// Gather reports whether the transaction can wait for more: nobody is to be told of its results, and the lanes have
// room to go on. A backend that can takes the outputs now, so that they need none of that room.
func (g *group) Gather(transaction *connector.Transaction) (bool, error) {
	if len(g.results) > 0 {
		return false, nil
	}
	if g.gatherer != nil && !slices.ContainsFunc(g.outputs, targetSegment.needsLog) {
		if err := g.giveOutputs(transaction); err != nil {
			return false, err
		}
	}
	room := &g.partition.undelivered
	outputs, bytes := 0, 0
	for _, o := range g.outputs {
		outputs, bytes = outputs+o.Count, bytes+o.Load().Bytes
	}
	// The rest is for the lanes to go on in, while this transaction is stored and its output sent. Bytes of
	// output take longest, and the store flushes those of a large transaction before they can be deleted.
	limit := room.Limit()
	return !room.Full() && 2*outputs < limit.Count && 6*bytes+2*g.heldBytes < limit.Bytes, nil
}

func (g *group) giveOutputs(t *connector.Transaction) error {
	g.transaction = t
	err := g.addOutputs()
	if err == nil {
		err = g.gatherer.Gather(t.Outputs)
	}
	if err == nil {
		g.releaseOutputs(true)
		t.Gathered, t.Outputs = t.Gathered || len(t.Outputs) > 0, t.Outputs[:0]
	}
	return err
}
