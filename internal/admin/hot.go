package admin

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// hotKeys finds the keys with the most attempts among the lanes' samples, in fixed memory. Keys that fall
// into one slot wear each other's weight down, as in a majority vote, so a share is never overstated by it.
type hotKeys struct {
	slots [256]hotSlot
	total float64
}

type hotSlot struct {
	hash    uint64
	key     []byte
	weight  float64
	samples int
}

type hotKey struct {
	Key   string  `json:"key,omitzero"`
	Share float64 `json:"share"`
}

func (h *hotKeys) add(key []byte, attempts int) {
	if len(key) == 0 {
		return
	}
	hash, weight := xxhash.Sum64(key), float64(attempts)
	h.total += weight
	switch slot := &h.slots[hash%uint64(len(h.slots))]; {
	case slot.hash == hash:
		slot.weight, slot.samples = slot.weight+weight, slot.samples+1
	case slot.weight > weight:
		slot.weight -= weight
	default:
		*slot = hotSlot{hash, append(slot.key[:0], key[:min(len(key), shownKeyBytes+1)]...), weight - slot.weight, 1}
	}
}

// fade is called each second, and halves the weight of the past in about five.
func (h *hotKeys) fade() {
	const factor = 0.87
	h.total *= factor
	for i := range h.slots {
		h.slots[i].weight *= factor
	}
}

func (h *hotKeys) top() (keys []hotKey) {
	const leastShare, shown = 0.01, 6
	for i := range h.slots {
		// One sample may be chance, and less than one attempt is long past.
		if slot := &h.slots[i]; slot.samples > 1 && slot.weight >= max(1, leastShare*h.total) {
			keys = append(keys, hotKey{excerpt(slot.key, shownKeyBytes), slot.weight / h.total})
		}
	}
	slices.SortFunc(keys, func(a, b hotKey) int { return cmp.Compare(b.Share, a.Share) })
	return keys[:min(len(keys), shown)]
}
