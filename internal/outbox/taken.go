package outbox

import (
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/kv"
)

// What a reader can do with the segments that it has taken.

// Ack removes segments from the log and frees them. That is one write with the given ones, which it makes
// through apply. It needs no sync: if it is lost, the outputs are delivered again under the same ids.
func (l *Log) Ack(writes *kv.Writes, apply func(*kv.Writes) error, acked ...*Segment) error {
	for _, s := range acked {
		if s.stored {
			writes.Delete(l.keyAt(s.First))
		}
	}
	// No lock is held meanwhile, as apply may wait for a commit. A row that is being loaded stays known till the end.
	err := apply(writes)
	l.loading.RLock()
	defer l.loading.RUnlock()
	l.untake(acked)
	for _, s := range acked {
		s.Free(l.budget)
	}
	return err
}

// Apply makes writes to the log's store with no sync.
func (l *Log) Apply(writes *kv.Writes) error {
	if writes.Len() == 0 {
		return nil
	}
	return l.rows.Apply(writes, false)
}

// GiveBack returns segments to the log, for the next Read.
func (l *Log) GiveBack(segments ...*Segment) {
	l.mu.Lock()
	l.insert(segments)
	l.mu.Unlock()
	l.untake(segments)
}

func (l *Log) untake(segments []*Segment) {
	l.mu.Lock()
	for _, s := range segments {
		invariant.Check(l.taken[s.First], "a segment that was read is acknowledged or given back once")
		delete(l.taken, s.First)
	}
	l.mu.Unlock()
	l.changed.Announce()
}

// Split replaces segments by one for each output that is not done, so that each can be acknowledged alone.
func (l *Log) Split(wholes ...*Segment) (parts []*Segment, err error) {
	var writes kv.Writes
	var load exchange.Load
	for _, whole := range wholes {
		if parts, err = l.split(&writes, whole, parts); err != nil {
			return nil, err
		}
	}
	l.loading.RLock()
	defer l.loading.RUnlock()
	l.mu.Lock()
	for _, whole := range wholes {
		delete(l.taken, whole.First)
	}
	for _, part := range parts {
		part.charged = part.Load()
		l.taken[part.First], load = true, load.Plus(part.charged)
	}
	l.mu.Unlock()
	l.budget.Add(load)
	for _, whole := range wholes {
		whole.Free(l.budget)
	}
	return parts, l.Apply(&writes)
}

func (l *Log) split(writes *kv.Writes, whole *Segment, parts []*Segment) ([]*Segment, error) {
	outputs, err := whole.Unpack(nil, nil)
	if err != nil {
		return nil, err
	}
	if whole.stored && outputs[0].Done {
		writes.Delete(l.keyAt(whole.First))
	}
	for i := range outputs {
		if output := &outputs[i]; !output.Done {
			part := &Segment{First: whole.First + uint64(i), AdmittedBy: whole.AdmittedBy, run: whole.run, stored: whole.stored}
			part.data = make([]byte, headRoom, headRoom+packedSize(output.Key, &output.Message))
			part.Add(output.Key, &output.Message)
			if whole.stored && whole.Count > 1 {
				l.store(writes, part)
			}
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// Unload frees the memory of a segment whose reader has a copy of its outputs. It returns what stands for it
// in Ack or Rewind.
func (l *Log) Unload(s *Segment) *Segment {
	unloaded := &Segment{First: s.First, Count: s.Count, stored: s.stored}
	s.Free(l.budget)
	return unloaded
}

// Rewind is GiveBack for an unloaded segment of a durable log. Only the outputs that are not done stay in the store.
func (l *Log) Rewind(unloaded *Segment) error {
	l.loading.RLock()
	defer l.loading.RUnlock()
	defer l.untake([]*Segment{unloaded})
	row, _, err := l.rows.Get(l.keyAt(unloaded.First))
	if err != nil {
		return err
	}
	whole, err := readSegment(unloaded.First, row)
	if err != nil || whole.Count != unloaded.Count {
		return kv.ErrBadRecord
	}
	whole.stored, whole.Done = true, unloaded.Done
	var writes kv.Writes
	if _, err = l.split(&writes, whole, nil); err != nil {
		return err
	}
	l.markUnloaded(whole)
	return l.Apply(&writes)
}

// Restore puts segments that were kept outside the log back at their positions, in one write with the given ones.
func (l *Log) Restore(writes *kv.Writes, restored ...*Segment) error {
	l.loading.RLock()
	defer l.loading.RUnlock()
	for _, s := range restored {
		l.store(writes, s)
		l.markUnloaded(s)
	}
	return l.Apply(writes)
}

func (l *Log) markUnloaded(s *Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	span := layout.Span{From: s.First, To: s.First + uint64(s.Count)}
	if was := l.unloaded; was.From < was.To {
		span = layout.Span{From: min(span.From, was.From), To: max(span.To, was.To)}
	}
	l.unloaded = span
}

// KeepResumeMark safely stores a sink's mark for the read that begins with a segment. The mark lapses with that.
func (l *Log) KeepResumeMark(first *Segment, mark []byte) error {
	var writes kv.Writes
	writes.Set(l.markKey, layout.Number(first.First), mark)
	return l.rows.Apply(&writes, true)
}

// ResumeMark returns the mark that was kept for a read that begins with the segment, or nil.
func (l *Log) ResumeMark(first *Segment) ([]byte, error) {
	stored, _, err := l.rows.Get(l.markKey)
	if position, mark, cutErr := layout.CutNumber(stored); cutErr == nil && position == first.First {
		return mark, err
	}
	return nil, err
}
