package kafka

import (
	"bytes"
	"container/heap"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// rankHeader holds a repartitioned record's rank, and then a bound that was reached before it was written. With
// that, a merger that is far behind need not hold all that it reads up to the end.
const rankHeader = "rank"

var recordOffset = plugs.MustSelector(offsetAttribute)

// addRank gives the encoder's record its header.
func (w *progressWatcher) addRank(e *encoder, input int64, message *plugs.Message) {
	text, _, _ := message.Get(recordOffset)
	offset, _ := strconv.ParseInt(textOf(text), 10, 64) // it only breaks ties, so a plug may have removed it
	// The bound may leave this input out, for having been at its end. It no longer is.
	var bound rank
	if p := w.latest.Load(); p != nil {
		if bound = p.bound; p.next[input].before(bound) {
			bound = p.next[input]
		}
	}
	e.rank = bound.append(rank{connector.LatestOf(message), input, offset}.append(e.rank[:0]))
	e.record.Headers = append(e.record.Headers, kgo.RecordHeader{Key: rankHeader, Value: e.rank})
}

// The inputs together may be so far ahead of the bound, which is what mergers must hold.
const (
	mostHeld     = 64 << 20
	heldOverhead = 256 // for each record
)

// A throttle keeps an input partition from getting further ahead of the bound than its share of mostHeld.
type throttle struct {
	watcher *progressWatcher
	input   int64
	intake  connector.Intake

	ahead     []submitted // that are not known to be below the bound
	size      int         // of those
	committed []rank      // what the partition's progress has been, from the bound on
}

type submitted struct {
	end  int64 // the offset after its last record
	size int
}

func (t *throttle) share() int { return max(mostHeld/len(t.watcher.partitions), submitSize) }

func newThrottle(w *progressWatcher, input int64, intake connector.Intake, start commit) *throttle {
	t := &throttle{watcher: w, input: input, intake: intake}
	if start.Latest > 0 {
		// The last owner may have used the whole share.
		t.ahead, t.size = []submitted{{start.offset, t.share()}}, t.share()
	}
	return t
}

// submit is a submitter that waits for the slower partitions.
func (t *throttle) submit(ctx context.Context, batch *connector.Batch) error {
	for t.update(); t.size >= t.share() && pause(ctx, watchProgressEvery/4); {
		t.update()
	}
	s := submitted{end: int64(batch.Inputs[len(batch.Inputs)-1].To)}
	for i := range batch.Inputs {
		s.size += heldOverhead + batch.Inputs[i].Message.Size()
	}
	t.ahead, t.size = append(t.ahead, s), t.size+s.size
	return t.intake.Submit(ctx, batch)
}

func (t *throttle) update() {
	p := t.watcher.latest.Load()
	if p == nil {
		return
	}
	if next := p.next[t.input]; !slices.Contains(t.committed, next) {
		t.committed = append(t.committed, next)
	}
	for ; len(t.committed) > 0 && !p.bound.before(t.committed[0]); t.committed = t.committed[1:] {
		for ; len(t.ahead) > 0 && t.ahead[0].end <= t.committed[0].offset; t.ahead = t.ahead[1:] {
			t.size -= t.ahead[0].size
		}
	}
}

// A merger is the recordHandler of a partition of the repartition topic on event time.
type merger struct {
	watcher   *progressWatcher
	partition int32

	mu       sync.Mutex
	batcher  *batcher
	held     heldRecords
	position int64     // all below it has been taken
	awaited  *progress // whose bound holds once the position has reached its end
	caughtUp time.Time // all that the inputs held then has been taken
}

type heldRecord struct {
	record
	rank rank
	from int64 // the start of the gap before it
}

// heldRecords is a heap with the first to submit on top.
type heldRecords []*heldRecord

func (h heldRecords) Len() int      { return len(h) }
func (h heldRecords) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *heldRecords) Push(r any)   { *h = append(*h, r.(*heldRecord)) }

func (h heldRecords) Less(i, j int) bool {
	if h[i].rank == h[j].rank {
		return h[i].offset < h[j].offset
	}
	return h[i].rank.before(h[j].rank)
}

func (h *heldRecords) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}

func (m *merger) take(r *record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	// One that was written before the route had `time` has no rank, and goes first.
	held, bound := &heldRecord{record: *r, rank: rank{latest: -1}, from: m.batcher.next}, rank{}
	for name, value := range r.headers.all() {
		if string(name) == rankHeader {
			held.rank, value = cutRank(value)
			bound, _ = cutRank(value)
		}
	}
	held.key, held.value, held.headers = bytes.Clone(r.key), bytes.Clone(r.value), nil
	m.batcher.next = r.offset + 1
	heap.Push(&m.held, held)
	return m.release(bound, m.batcher.next)
}

// release passes on the records that rank before the bound, as long as they are below an offset.
func (m *merger) release(bound rank, below int64) error {
	for len(m.held) > 0 && m.held[0].rank.before(bound) && m.held[0].offset < below {
		r := heap.Pop(&m.held).(*heldRecord)
		if full := m.batcher.add(&r.record, r.from); full {
			if err := m.batcher.submitBatch(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *merger) flush(position int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.position = position
	m.batcher.skipTo(position)
	return m.followProgress()
}

// followProgress releases what the group's progress allows, and tells whether silence may count as idle.
func (m *merger) followProgress() error {
	const current = 2 * time.Second
	if m.awaited == nil {
		m.awaited = m.watcher.latest.Load()
	}
	if p := m.awaited; p != nil && m.position >= p.after[m.partition] {
		m.awaited, m.caughtUp = nil, p.caughtUp
		// A later record may have overtaken others of an input that was at its end.
		if err := m.release(p.bound, p.before[m.partition]); err != nil {
			return err
		}
	}
	err := m.batcher.submitBatch()
	m.batcher.intake.Ready(len(m.held) == 0 && time.Since(m.caughtUp) < current)
	return err
}

// run follows the group's progress while no records come.
func (m *merger) run(ctx context.Context) {
	for err := error(nil); err == nil && pause(ctx, watchProgressEvery/4); { // only ctx fails a submit
		m.mu.Lock()
		err = m.followProgress()
		m.mu.Unlock()
	}
}
