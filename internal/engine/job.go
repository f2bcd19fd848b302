package engine

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/dedup"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A job is a message from its admission until its outcome is settled, or only to be counted; see counted.
//
// Most jobs live in their source's batch, which is charged to the queue and reused as a whole. A job that
// may outlast the others is detached: it has its own copy of everything, and its own charge.
type job struct {
	arrived *connector.Input
	message *plugs.Message // after prepare and id
	key     []byte         // nil until it has been read
	digest  dedup.ID       // of its id, if the program has idMarks; or else zero
	origin  *origin
	index   int // among the inputs of its batch; -1 once it is settled

	// On event time:
	time       int64 // its own, in Unix µs
	watermark  int64 // in Unix ms
	submission *submission

	batch  *batch           // unless detached
	budget *exchange.Budget // that a detached job is charged to
	extra  *extra
}

// An origin is what the jobs of one batch share.
type origin struct {
	intake                *intake
	redelivers, immutable bool // see connector.SourceTraits
	name                  string
	stream                string
	progress              *progress // of the stream, in a durable run
	receipt               connector.Receipt
	wantsReplies          bool
	collect               func(input int, reply *plugs.Message) // see connector.Batch
	gate                  func(input int) plugs.Verdict
	admitted              time.Time

	// contiguous counts the batch's inputs if their positions make up span, and is 0 otherwise. recording is how many
	// of them the committer's transaction has.
	span                  layout.Span
	contiguous, recording int
}

func (j *job) span() layout.Span { return layout.Span{From: j.arrived.From, To: j.arrived.To} }

// jobOverhead is about what a message takes in memory besides its own bytes.
const jobOverhead = 400

func (j *job) load() exchange.Load {
	size := jobOverhead + len(j.key) + j.arrived.Message.Size()
	if j.message != &j.arrived.Message {
		size += j.message.Size()
	}
	return exchange.Load{Count: 1, Bytes: size}
}

// detach returns a copy of the job that needs no batch, charged to budget. The job keeps its own charge.
func (j *job) detach(budget *exchange.Budget) *job {
	detached := &struct {
		job
		input connector.Input
	}{*j, *j.arrived}
	detached.arrived, detached.message = &detached.input, &detached.input.Message
	detached.input.Message, detached.input.Key = j.arrived.Message.Clone(), bytes.Clone(j.arrived.Key)
	if j.message != &j.arrived.Message {
		detached.message = new(j.message.Clone())
	}
	detached.key, detached.batch, detached.budget = bytes.Clone(j.key), nil, budget
	budget.Add(detached.load())
	return &detached.job
}

// retries returns what is known of the job's failed attempts, to which one is about to be added.
func (j *job) retries() *retries {
	if j.extra == nil {
		j.extra = new(extra)
	}
	if j.extra.retries == nil {
		j.extra.retries = new(retries)
	}
	return j.extra.retries
}

// release ends the job's charge. It must not be used afterwards.
func (j *job) release() {
	if j.batch != nil {
		j.batch.release(1)
	} else if j.budget != nil {
		j.budget.Release(j.load())
	}
}

// A batch is a source's batch with the engine's memory for its jobs.
type batch struct {
	source *connector.Batch
	origin *origin
	jobs   []job
	items  []exchange.Item[*job]
	budget *exchange.Budget
	load   exchange.Load
	users  atomic.Int64

	prepared      []plugs.Message
	preparedBytes int
}

var (
	sourceBatches = sync.Pool{New: func() any { return new(connector.Batch) }}
	batches       = sync.Pool{New: func() any { return new(batch) }}
)

func (b *batch) charge() {
	unparsed := b.source.Unparsed
	b.load = exchange.Load{Count: len(b.source.Inputs) + unparsed.Records, Bytes: b.preparedBytes + unparsed.Records*jobOverhead + unparsed.Bytes}
	for i := range b.source.Inputs {
		b.load.Bytes += jobOverhead + b.source.Inputs[i].Message.Size()
	}
	b.budget.Add(b.load)
}

func (b *batch) release(users int) {
	if b.users.Add(-int64(users)) > 0 {
		return
	}
	b.budget.Release(b.load)
	b.origin.intake.partition.settled.Announce()
	source := b.source
	// What a large message points to must not stay alive in the pool.
	if b.load.Bytes > int(plugs.MiB) || source.Receipt != nil {
		clear(source.Inputs)
		clear(b.jobs)
		clear(b.prepared)
	}
	source.Reset()
	sourceBatches.Put(source)
	b.source, b.jobs, b.items, b.load = nil, b.jobs[:0], b.items[:0], exchange.Load{}
	b.origin, b.prepared, b.preparedBytes = nil, b.prepared[:0], 0
	batches.Put(b)
}
