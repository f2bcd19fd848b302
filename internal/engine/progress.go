package engine

import (
	"bytes"
	"sync"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/kv"
)

// streams is the progress of each stream that a durable partition has read from since it started.
type streams struct {
	partition *partition
	mu        sync.Mutex // outside the lock order: it is held while a stream is loaded, which may wait for the committer
	byName    map[string]*progress
}

// progress is how each input changes state exactly once: its position is stored as finished in the same
// write as all that it did. A nil progress belongs to a batch with no stream, or to a filter run.
type progress struct {
	name  string
	key   []byte
	parts kv.Space

	mu       invariant.Mutex[invariant.Leaf]
	stored   layout.Progress
	hints    []hint          // of the batches that began above the first unfinished position
	floor    uint64          // see connector.Batch
	oldParts map[string]bool // finished before this run

	finished []layout.Span // in the committer's present group
}

// A hint is a batch's connector.Batch.Hint, with the position at which the batch began. It is stored only once all
// before that is finished, as reading again from there would otherwise pass over unfinished input.
type hint struct {
	from uint64
	data []byte
}

func (s *streams) named(name string) *progress {
	if name == "" || !s.partition.durable {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.byName[name]
	if p == nil {
		space := s.partition.space
		p = &progress{
			name:     name,
			key:      space.Rows(layout.Stream).Key([]byte(name)),
			parts:    space.Rows(layout.Part).Within(kv.AppendSized(nil, []byte(name))),
			oldParts: map[string]bool{},
		}
		if err := p.load(); err != nil {
			_ = s.partition.committer.Do(func(*kv.Writes) error { return err }) // so that nothing more is committed
		}
		s.byName[name] = p
	}
	return p
}

func (s *streams) forget(name string) error {
	p := s.named(name)
	if p == nil {
		return nil
	}
	s.mu.Lock()
	delete(s.byName, name)
	s.mu.Unlock()
	var writes kv.Writes
	writes.Delete(p.key)
	return s.partition.space.Apply(&writes, true)
}

func (p *progress) load() error {
	stored, found, err := p.parts.Get(p.key)
	if found {
		p.stored, err = layout.ReadProgress(stored)
	}
	if err != nil {
		return err
	}
	return p.parts.Each(func(part, _ []byte) error {
		p.oldParts[string(part)] = true
		return nil
	})
}

// begin notes where a batch starts, and returns the progress of its stream.
func (s *streams) begin(batch *connector.Batch) *progress {
	p := s.named(batch.Stream)
	if p == nil || len(batch.Inputs) == 0 {
		return p
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.floor = max(p.floor, batch.Floor)
	if batch.Hint != nil {
		p.hints = append(p.hints, hint{batch.Inputs[0].From, bytes.Clone(batch.Hint)})
	}
	return p
}

func (p *progress) position() (uint64, []byte) {
	if p == nil {
		return 0, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored.FirstUnfinished(), p.stored.Hint
}

// takeFinished removes from a batch the jobs whose positions are finished, and returns their results.
func (p *progress) takeFinished(b *batch) (ended []result) {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range b.jobs {
		if j := &b.jobs[i]; p.stored.Has(j.arrived.To - 1) {
			ended = append(ended, notRun(new(*j)))
		} else if len(ended) > 0 {
			b.jobs[i-len(ended)] = *j
		}
	}
	b.jobs = b.jobs[:len(b.jobs)-len(ended)]
	return ended
}

// spanOf returns the positions of inputs and their count, unless there is a gap between two.
func spanOf(inputs []connector.Input) (span layout.Span, count int) {
	for i := range inputs {
		if i == 0 {
			span.From = inputs[i].From
		} else if inputs[i].From != span.To {
			return layout.Span{}, 0
		}
		span.To = inputs[i].To
	}
	return span, len(inputs)
}

func (p *progress) finish(g *group, spans ...layout.Span) {
	if len(p.finished) == 0 {
		g.streams = append(g.streams, p)
	}
	for _, span := range spans {
		if last := len(p.finished) - 1; last >= 0 && p.finished[last].To == span.From {
			p.finished[last].To = span.To
		} else {
			p.finished = append(p.finished, span)
		}
	}
}

func (p *progress) record(writes *kv.Writes) connector.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored.Add(append(p.finished, layout.Span{To: p.floor}))
	p.finished = p.finished[:0]
	for len(p.hints) > 0 && p.hints[0].from <= p.stored.FirstUnfinished() {
		p.stored.Hint, p.hints = p.hints[0].data, p.hints[1:]
	}
	writes.Set(p.key, p.stored.Append(nil))
	return connector.Position{Stream: p.name, Next: p.stored.FirstUnfinished()}
}

func partName(position uint64, part int) []byte {
	return append(layout.Number(position), layout.Number(uint64(part))...)
}

func (p *progress) hasPart(position uint64, part int) bool {
	return p != nil && p.oldParts[string(partName(position, part))]
}

func (p *progress) finishPart(writes *kv.Writes, position uint64, part int) {
	if p != nil {
		writes.Set(p.parts.Key(partName(position, part)))
	}
}

func (p *progress) forgetParts(writes *kv.Writes, position uint64, parts int) {
	for part := 0; p != nil && part < parts; part++ {
		writes.Delete(p.parts.Key(partName(position, part)))
	}
}
