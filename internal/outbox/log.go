// Package outbox holds committed output until it is delivered.
//
// A Log belongs to one sink of one partition. The committer appends segments to it. A reader takes them in
// the order of their positions, and then acknowledges each or gives it back. It is all the same to the log
// whether that reader sends to a sink, one segment after another or many keys at once, or feeds another route.
package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/signal"
	"github.com/pluglane/pluglane/kv"
)

// A Log is the output that waits for one sink. It has one reader at a time.
type Log struct {
	// Stream names the log's positions, by which a route that it feeds knows what it has seen.
	Stream string
	// run is new each time that the log is opened. A folder that was restored or copied gives out the same
	// positions again, but under another run.
	run string

	rows             kv.Space
	nextKey, markKey []byte
	durable          bool
	budget           *exchange.Budget
	next             uint64 // the position of the next output; the committer's
	unpublished      int    // segments; likewise

	// loading is held to load rows, and shared by all who change the rows of segments that were taken.
	loading sync.RWMutex
	changed signal.Signal

	mu       invariant.Mutex[invariant.Leaf]
	ready    []*Segment      // in order
	taken    map[uint64]bool // by position: read, and neither acknowledged nor given back
	unloaded layout.Span     // the positions of rows that may be only in the store
}

// Open opens the log of a sink. It is stored only if durable. Its segments are charged to budget while they
// are in memory.
func Open(space layout.Route, sink string, durable bool, budget *exchange.Budget) (*Log, error) {
	l := &Log{
		Stream: "route " + rand.Text(), rows: space.Of(layout.Outbox, sink), durable: durable, budget: budget,
		nextKey: space.Rows(layout.OutboxNext).Key([]byte(sink)), markKey: space.Rows(layout.SinkMark).Key([]byte(sink)),
		taken: map[uint64]bool{}, run: rand.Text()[:runSize],
	}
	stored, found, err := space.Get(l.nextKey)
	if found {
		l.next, stored, err = layout.CutNumber(stored)
		l.Stream, l.unloaded.To = string(stored), l.next
	}
	return l, err
}

// Append gives a segment its position, and adds it to a transaction's writes.
func (l *Log) Append(writes *kv.Writes, s *Segment) {
	s.First, s.run, l.next = l.next, l.run, l.next+uint64(s.Count)
	l.unpublished++
	if l.durable {
		l.store(writes, s)
		writes.Set(l.nextKey, layout.Number(l.next), []byte(l.Stream))
	}
}

// Publish lets a segment be read, once its transaction is stored.
func (l *Log) Publish(s *Segment) {
	l.mu.Lock()
	invariant.Check(len(l.ready) == 0 || l.ready[len(l.ready)-1].First < s.First, "segments are published in order")
	l.ready = append(l.ready, s)
	l.unpublished--
	l.mu.Unlock()
	l.changed.Announce()
}

// End returns the position after the last output. Only the committer may ask.
func (l *Log) End() uint64 { return l.next }

// RunOf returns a name under which no other output has the positions that a segment has.
func (l *Log) RunOf(s *Segment) string { return cmp.Or(s.run, l.Stream) }

// Floor returns a position below which all is acknowledged. It is 0 for a reader that has taken no segments.
func (l *Log) Floor() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.taken) == 0 {
		return 0
	}
	floor := slices.Min(slices.Collect(maps.Keys(l.taken)))
	if l.unloaded.From < l.unloaded.To {
		floor = min(floor, l.unloaded.From)
	}
	return floor
}

// IsEmpty reports whether all that was ever appended has been acknowledged. Only the committer may ask.
func (l *Log) IsEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unpublished+len(l.ready)+len(l.taken) == 0 && l.unloaded.From >= l.unloaded.To
}

// IsAckedBelow reports whether all the output of a durable log below a position has been acknowledged.
func (l *Log) IsAckedBelow(position uint64) (bool, error) {
	oldest, err := l.rows.First(l.rows.Prefix)
	return oldest == nil || bytes.Compare(oldest, layout.Number(position)) >= 0, err
}

// A read is about this large at most. What a sink was sending at a crash is thus within the first read after it.
const (
	readOutputs = 16384
	readBytes   = 64 << 20
)

// Read takes the oldest segments. If there are none it waits for some, and returns none once ctx has ended.
func (l *Log) Read(ctx context.Context) (read []*Segment, err error) {
	l.changed.Await(ctx, func() bool {
		if err = l.load(); err == nil {
			read = l.take()
		}
		return err != nil || len(read) > 0
	})
	return read, err
}

func (l *Log) take() []*Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := 0
	for read := (exchange.Load{}); count < len(l.ready) && !isFullRead(read); count++ {
		s := l.ready[count]
		if l.unloaded.From < l.unloaded.To && s.First >= l.unloaded.From {
			break
		}
		l.taken[s.First], read = true, read.Plus(s.Load())
	}
	taken := slices.Clone(l.ready[:count])
	l.ready = slices.Delete(l.ready, 0, count)
	return taken
}

func isFullRead(read exchange.Load) bool { return read.Count >= readOutputs || read.Bytes >= readBytes }

// load brings in one read's worth of the rows that are only in the store, unless older segments are ready.
func (l *Log) load() (err error) {
	l.mu.Lock()
	needed := l.unloaded.From < l.unloaded.To && (len(l.ready) == 0 || l.ready[0].First >= l.unloaded.From)
	l.mu.Unlock()
	if !needed {
		return nil
	}
	l.loading.Lock()
	defer l.loading.Unlock()
	span := l.unloaded // whoever changes it shares loading
	var loaded []*Segment
	var read exchange.Load
	rest := layout.Span{}
	scanErr := l.rows.Scan(l.keyAt(span.From), l.keyAt(span.To), func(key, row []byte) bool {
		var first uint64
		if first, _, err = layout.CutNumber(key[len(l.rows.Prefix):]); err != nil || l.knows(first) {
			return err == nil
		}
		if isFullRead(read) {
			rest = layout.Span{From: first, To: span.To}
			return false
		}
		var s *Segment
		if s, err = readSegment(first, row); err == nil {
			s.stored, s.charged = true, s.Load()
			loaded, read = append(loaded, s), read.Plus(s.charged)
		}
		return err == nil
	})
	l.budget.Add(read)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unloaded = rest
	l.insert(loaded)
	return errors.Join(err, scanErr)
}

func (l *Log) knows(first uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isReady := slices.BinarySearchFunc(l.ready, first, func(s *Segment, first uint64) int { return cmp.Compare(s.First, first) })
	return isReady || l.taken[first]
}

func (l *Log) insert(segments []*Segment) {
	l.ready = append(l.ready, segments...)
	slices.SortFunc(l.ready, func(a, b *Segment) int { return cmp.Compare(a.First, b.First) })
}

// Unread counts the outputs in memory that no reader has, and that are not done.
func (l *Log) Unread() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.ready {
		for i := range s.Count {
			if s.Done == nil || !s.Done[i] {
				count++
			}
		}
	}
	return count
}

// Close frees the segments that no reader has. Those that were taken can still be acknowledged.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.ready {
		s.Free(l.budget)
	}
	l.ready = nil
}

// AwaitTaken waits until all that was taken has been acknowledged or given back, and reports whether that
// came before ctx ended.
func (l *Log) AwaitTaken(ctx context.Context) bool {
	return l.changed.Await(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.taken) == 0
	})
}

func (l *Log) keyAt(position uint64) []byte { return l.rows.Key(layout.Number(position)) }

func (l *Log) store(writes *kv.Writes, s *Segment) {
	s.stored = true
	writes.SetBorrowed(l.keyAt(s.First), s.row())
}
