package http

import (
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A request is a POST on its way through the route, and the receipt of its batch. It belongs to its handler
// until it is queued, and then to the route's committer until done is closed.
type request struct {
	source  *source
	setup   *setup
	arrived time.Time
	whole   plugs.Message    // all the headers and the whole body
	batch   *connector.Batch // until it is submitted
	memory  plugs.Arena      // the batch's own is reused as soon as a message is parked
	reply
	only        [1]answer  // spares a single message's answer an allocation
	collector   *collector // of a request of lines
	block       []byte     // that holds the body
	fingerprint []byte     // nil unless its first replies are to be kept
	claimed     bool       // the fingerprint is stored under the key of a request of lines
	*acceptance            // nil if its caller waits

	unrecorded, unsettled int
	left                  bool // the host stopped before some of it
	done                  chan struct{}
	gone                  atomic.Bool // its caller waits no longer

	charged int // to the source's buffer, until the last holder lets go
	holders atomic.Int32
}

func (s *source) newRequest(setup *setup) *request {
	q := &request{source: s, setup: setup, arrived: time.Now(), batch: s.intake.NewBatch(), done: make(chan struct{})}
	q.whole.UseArena(&q.memory)
	q.holders.Store(1)
	return q
}

func (q *request) charge(bytes int) {
	q.charged += bytes
	q.source.buffer.Add(exchange.Load{Bytes: bytes})
}

// tryCharge lets a request that is alone pass the limit, since trying again would not help it.
func (q *request) tryCharge(bytes int) bool {
	switch buffer := &q.source.buffer; {
	case buffer.TryAcquire(exchange.Load{Bytes: bytes}):
		q.charged += bytes
	case buffer.Load().Bytes <= q.charged:
		q.charge(bytes)
	default:
		return false
	}
	return true
}

func (q *request) letGo() {
	if q.holders.Add(-1) > 0 {
		return
	}
	if returnBlock(q.block); q.collector != nil {
		q.collector.free()
	}
	q.source.buffer.Release(exchange.Load{Bytes: q.charged})
}

// Record makes an input's answer, and stores it with the outcome if it will be asked for again. A duplicate
// waits for Settle, as the first reply may be in this very write.
func (q *request) Record(input int, result *connector.Result, writes *kv.Writes) (told bool) {
	if result.Outcome == plugs.Duplicate {
		return false
	}
	a := &q.answers[input]
	a.set(q.answerTo(result, a.body))
	if q.fingerprint != nil && !result.RememberedUntil.IsZero() {
		q.keepFirst(writes, a, result.RememberedUntil)
	}
	if q.acceptance != nil {
		q.source.inbox.record(writes, q, input)
	}
	if q.setup.Verifies && result.Failure != nil {
		// A forgery is kept nowhere. What was signed is a dead letter, as webhooks are seldom sent again.
		return !result.Failure.Verified
	}
	// Many a client of lines reads only the status, which is a success even if one line failed.
	return q.acceptance == nil && !q.isLines && !q.gone.Load()
}

func (q *request) Settle(input int, result *connector.Result) {
	switch a := &q.answers[input]; {
	case result.Outcome == plugs.Left:
		q.left = true
		a.set(*stopping)
	case a.status == 0:
		a.set(q.answerToRepeat(a.line))
	}
	if q.unsettled--; q.unsettled > 0 {
		return
	}
	if q.acceptance != nil && !q.left {
		q.source.inbox.settle(q)
	}
	close(q.done)
	q.letGo()
}

// abandon ends a request that will not be submitted. One that was accepted stays in the inbox.
func (q *request) abandon() {
	for input := range q.answers {
		q.Settle(input, &connector.Result{Outcome: plugs.Left})
	}
}
