package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A keyGuard keeps a key's state from being split between partitions that are read directly. It lets in only
// keys that one hash puts in its partition: the hash that the file names, or else any that has fitted so far.
type keyGuard struct {
	stated                string
	partition, partitions int
	space                 layout.Route

	mu      sync.Mutex
	fitting []partitioner // none if the hash is a custom one
}

func newKeyGuard(stated string, t *topic, partition int32, space layout.Route) *keyGuard {
	fitting := slices.DeleteFunc(slices.Clone(partitioners), func(p partitioner) bool { return stated != "" && stated != p.name })
	return &keyGuard{stated: stated, partition: int(partition), partitions: int(t.partitions), space: space, fitting: fitting}
}

// admit forgets the hashes that put the key elsewhere. If that is all of them it keeps them, and says why.
func (g *keyGuard) admit(key []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	kept := g.fitting[:0]
	for _, p := range g.fitting {
		if p.place(key, g.partitions) == g.partition {
			kept = append(kept, p)
		}
	}
	if len(kept) == 0 && len(g.fitting) > 0 {
		return fmt.Errorf("%s puts its key in %d", g.fitting[0].name, g.fitting[0].place(key, g.partitions))
	}
	g.fitting = kept
	return nil
}

// learn goes on from the partition's earlier owners, whose hash shows in the keys that have state.
func (g *keyGuard) learn() error {
	const enough = 32 // a wrong hash fits at most every other key
	states := g.space.Rows(layout.State)
	for from, seen := states.Prefix, 0; seen < enough; seen++ {
		cell, found, err := firstCell(states, from)
		if !found {
			return err
		}
		if err := g.admit(cell.Key); err != nil {
			return fmt.Errorf("partition %d has state for the key %.80q, and %w; "+
				"undo the change of partitioner (and try again after deleting that state, if the key is a stray), or %s", g.partition, cell.Key, err, startAfresh)
		}
		from = g.stateOf(cell.Module, cell.Key).End()
	}
	return nil
}

// check fails a message whose key's state may be in another partition.
func (g *keyGuard) check(key []byte, arrived *plugs.Message) error {
	if g.partitions == 1 {
		return nil
	}
	named := g.stated != "" && g.stated != customPartitioner
	if own, _ := arrived.Identity(recordKey); !named && !bytes.Equal(own, key) {
		return fmt.Errorf("the key is not the record's own (%.80q), so its state may be in any partition; set repartition = true on the source", own)
	}
	switch err := g.admit(key); {
	case err == nil:
		return nil
	case named:
		return fmt.Errorf("the record is in partition %d, and %w; mend the producer or the source's partitioner, or remove that to repartition", g.partition, err)
	}
	return fmt.Errorf("no known hash puts both this key and the earlier ones in partition %d, so its state may be in another; "+
		`if producers use different hashes set repartition = true on the source, and if they share one of their own, partitioner = "custom"`, g.partition)
}

// owns reports whether a key is surely this partition's: each hash that may be the producers' puts it here,
// or some module has state for it.
func (g *keyGuard) owns(key []byte) bool {
	g.mu.Lock()
	agreed := len(g.fitting) > 0 && !slices.ContainsFunc(g.fitting, func(p partitioner) bool { return p.place(key, g.partitions) != g.partition })
	g.mu.Unlock()
	if agreed || g.partitions == 1 {
		return true
	}
	// A store that fails has stopped the host.
	states := g.space.Rows(layout.State)
	for from := states.Prefix; ; {
		cell, found, _ := firstCell(states, from)
		if !found {
			return false
		}
		values := g.stateOf(cell.Module, key)
		if name, _ := values.First(values.Prefix); name != nil {
			return true
		}
		from = g.space.Of(layout.State, cell.Module).End()
	}
}

func (g *keyGuard) stateOf(module string, key []byte) kv.Space {
	return g.space.Rows(layout.State).Within(layout.Cell{Module: module, Key: key}.Append(nil))
}

func firstCell(states kv.Space, from []byte) (cell layout.Cell, found bool, err error) {
	row, err := states.First(from)
	if row != nil && err == nil {
		cell, err = layout.ReadCell(row)
	}
	return cell, row != nil && err == nil, err
}
