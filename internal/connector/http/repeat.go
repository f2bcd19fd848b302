package http

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// The route's dedup stage decides what is a repeat. The source only keeps, for as long as that stage keeps
// its mark, the first answer to each id, behind a fingerprint of the request that had it.

const fingerprintSize = 16

var keyReused = refusal(http.StatusUnprocessableEntity, "this %s was used for a different request", idempotencyHeader)

// idOf returns the message_id of a line, or with 0 of the whole request.
func (q *request) idOf(line int) []byte {
	key := q.whole.ID()
	if len(key) == 0 || line == 0 {
		return key
	}
	const suffix = len("#4294967295")
	return strconv.AppendInt(append(append(q.whole.Buffer(len(key)+suffix), key...), '#'), int64(line), 10)
}

func firstName(id []byte) []byte { return append([]byte{'f'}, id...) }

// takeFingerprint covers what says what a request does. Other headers may differ from one try to the next.
func (q *request) takeFingerprint() {
	if len(q.whole.ID()) == 0 || !q.setup.Dedups {
		return
	}
	head := strconv.AppendBool(make([]byte, 0, 128), q.isLines)
	for label := range q.whole.Labels() {
		if label.Kind == plugs.KindAttribute {
			head = kv.AppendSized(kv.AppendSized(head, label.Name), label.Value)
		}
	}
	for _, selector := range q.setup.Key {
		if selector.Kind == plugs.KindHeader {
			value, _, _ := q.whole.Get(selector) // only a member can fail
			head = kv.AppendSized(head, value)
		}
	}
	body := sha256.Sum256(q.whole.Body())
	sum := sha256.Sum256(append(head, body[:]...))
	q.fingerprint = sum[:fingerprintSize]
}

// checkRepeat refuses a key that is known from a different request. The dedup stage would let that one
// through if the route takes its id from the body, or if it has more lines.
func (q *request) checkRepeat() *answer {
	if q.fingerprint == nil {
		return nil
	}
	switch record, err := q.source.shelf.get(firstName(q.whole.ID()), q.arrived); {
	case err != nil:
		return stopping
	case record != nil && !bytes.HasPrefix(record, q.fingerprint):
		return keyReused
	}
	return nil
}

func (q *request) keepFirst(writes *kv.Writes, a *answer, until time.Time) {
	record := a.appendRecord(slices.Grow(slices.Clip(q.fingerprint), len(a.body)+128))
	q.source.shelf.put(writes, firstName(q.idOf(a.line)), until, record)
	if q.isLines && !q.claimed {
		q.claimed = true
		q.source.shelf.put(writes, firstName(q.whole.ID()), until, q.fingerprint)
	}
}

// answerToRepeat returns the first answer again, if there is one, marked as a duplicate.
func (q *request) answerToRepeat(line int) answer {
	a := answer{status: http.StatusNoContent}
	if q.fingerprint != nil {
		record, err := q.source.shelf.get(firstName(q.idOf(line)), q.arrived)
		first, same := bytes.CutPrefix(record, q.fingerprint)
		switch {
		case err != nil:
			return *broken
		case record == nil:
		case !same:
			return *keyReused
		case a.read(first) != nil:
			return *broken
		case q.acceptance == nil && q.source.buffer.Full() && len(record) > q.charged:
			return *full // small repeats must not each hold a large reply
		case q.isLines:
			a.body = q.collector.keep(a.body)
		default:
			q.charge(len(record))
		}
	}
	a.outcome = plugs.Duplicate.String()
	return a
}
