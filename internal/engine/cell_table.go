package engine

// A cellTable finds cells by their key. It is not a map because a look-up is bound by cache misses, and this
// has one before it reaches the cell, where a map has two. Cells are never removed: a whole table is dropped.
type cellTable struct {
	slots []cellSlot // a power of two, at most half of them used
	count int
}

type cellSlot struct {
	hash uint64
	cell *cell
}

func (t *cellTable) find(hash uint64, key []byte) *cell {
	if t.count == 0 {
		return nil
	}
	for at := hash; ; at++ {
		slot := t.home(at)
		if slot.cell == nil || slot.hash == hash && slot.cell.key == string(key) {
			return slot.cell
		}
	}
}

// home returns the slot at which a search of a table that is not empty begins.
func (t *cellTable) home(hash uint64) *cellSlot { return &t.slots[hash&uint64(len(t.slots)-1)] }

// likely is find with no look at the cell, which may therefore be another.
func (t *cellTable) likely(hash uint64) *cell {
	for at := hash; ; at++ {
		if slot := t.home(at); slot.cell == nil || slot.hash == hash {
			return slot.cell
		}
	}
}

// add adds a cell that the table does not have.
func (t *cellTable) add(hash uint64, added *cell) {
	if t.count++; 2*t.count > len(t.slots) {
		old := t.slots
		t.slots = make([]cellSlot, max(16, 2*len(old)))
		for _, slot := range old {
			if slot.cell != nil {
				t.place(slot)
			}
		}
	}
	t.place(cellSlot{hash, added})
}

func (t *cellTable) place(slot cellSlot) {
	at, mask := slot.hash, uint64(len(t.slots)-1)
	for t.slots[at&mask].cell != nil {
		at++
	}
	t.slots[at&mask] = slot
}

func (t *cellTable) all(yield func(hash uint64, c *cell) bool) {
	for _, slot := range t.slots {
		if slot.cell != nil && !yield(slot.hash, slot.cell) {
			return
		}
	}
}
