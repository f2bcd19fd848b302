package connector

import (
	"context"
	"slices"
	"time"

	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// SourceSettings are a source's table in the TOML file. Equal settings mean the same source.
type SourceSettings interface {
	// String names the source for people. It holds no secret.
	String() string
	Traits() SourceTraits
	// Open claims what is local, such as a port, and waits for nothing remote.
	Open(env Env) (Source, error)
}

// SourceTraits are what the engine must know of a source before it opens it. Each may be left out.
type SourceTraits struct {
	Finite      bool   // it ends by itself
	AtRest      bool   // all its input is there before it is read, so no time passes between two messages
	Replies     bool   // senders can be given the output, so the route needs no sink
	Redelivers  bool   // what is left at a stop comes again, or its sender is told
	Unfeedable  bool   // no sink may feed it, even without a cycle
	Immutable   bool   // a position of a stream never holds another message
	Partitioned bool   // a stateful route runs on its partitions, which hold the state and the dead letters
	Sole        string // if set, no two routes may have a source with the same value

	// FedBy reports whether what the sink writes comes back through this source.
	FedBy func(sink SinkSettings) bool
	// CheckRoute has the rules that depend on the source's route, which are checked as the file is loaded.
	CheckRoute func(route Shape) error
	// Interpret changes a message from what was sent into what the route gets, so that the inputs of a test
	// case are treated alike. Its error is the input's Fault.
	Interpret func(message *plugs.Message) error
	// WorstMemory returns the most that the source holds beside the route's queues, if that is more than a message.
	WorstMemory func(limits *plugs.Limits) plugs.Size
}

// A Source brings messages to a route.
type Source interface {
	// Run submits messages until there are no more or ctx ends, and submits none after it has returned.
	// After an error that is not Fatal it is called again, with back-off. Inputs of an earlier call may
	// then still be unsettled; those must not be submitted a second time.
	Run(ctx context.Context, intake Intake) error
	// Close is called once every input is settled.
	Close() error
}

// A Reconfigurable source can take new settings on a reload while it runs.
type Reconfigurable interface {
	// Reconfigure prepares the change, which apply then makes. apply is nil if the source has to be closed
	// and opened instead.
	Reconfigure(settings SourceSettings, env Env) (apply func(), err error)
}

// A Recaller is a source whose inputs can be Parked although their callers ask later, as it can find a caller again
// by the input's position. It is asked while it is Ready, by many lanes at once.
type Recaller interface {
	// Recall is called before each attempt at a parked input. It returns nil if nobody wants the outcome.
	Recall(stream string, position uint64) (*Recalled, error)
}

// Recalled stands in for the Batch of a parked input. If the input is to wait again, its lane calls Settle alone,
// with Parked.
type Recalled struct {
	Input   int
	Receipt Receipt
	Collect func(input int, reply *plugs.Message)
	Gate    func(input int) plugs.Verdict
}

// Intake is a route as its source sees it. It is safe for concurrent use.
type Intake interface {
	// NewBatch returns an empty batch, which goes back with Submit.
	NewBatch() *Batch
	// Submit waits for room and takes the batch, which the caller must not touch again. If ctx ends
	// first it takes the batch all the same, and returns ctx's error.
	Submit(ctx context.Context, batch *Batch) error
	// Full reports whether Submit would wait.
	Full() bool
	// Progress returns the position in a stream below which everything is finished, and the Hint of the
	// latest batch that began at or below it.
	Progress(stream string) (position uint64, hint []byte)
	// Forget frees what is kept of a stream that will never be read again, and has no input unsettled.
	Forget(stream string) error
	// Ready tells whether the source is connected, for the readiness check. It starts out as false.
	Ready(ready bool)
	// Stalled tells that a part of the source, such as a file, cannot be read for now while the rest goes on.
	// The cause is logged, and shown in health until a call with nil.
	Stalled(part string, cause error)
	// Lost counts and logs messages that were removed before they could be read.
	Lost(count int64, cause string)
	// Commit has the route's committer call add for its next transaction, and waits until that is stored. What add
	// causes to be submitted is in a later one.
	Commit(add func(writes *kv.Writes)) error
	// AwaitOutput waits until the sinks have all the output that is committed by now.
	AwaitOutput(ctx context.Context) error
	// StateReader reads what this intake's own partition has committed.
	StateReader
	// RunPartition runs the route on a partition until ctx ends or the partition fails.
	RunPartition(ctx context.Context, partition Partition) error
	// Retry calls the work on one part of the source as the engine calls Run: until it returns nil or a Fatal
	// error, or ctx ends. After a failure the part counts as stalled, until Stalled says otherwise.
	Retry(ctx context.Context, part string, work func() error) error
}

// A Batch is messages that were ready together. A source takes what is ready and never waits for more.
type Batch struct {
	Inputs []Input
	// Arena is memory for the messages, which is reused once they are finished.
	Arena plugs.Arena
	// Origin says where they came from in a dead letter: a file's name, a queue.
	Origin string
	// Arrived, if set, is when the source got them, which may be well before it submits them.
	Arrived time.Time

	// Stream, if set, names a sequence in which every input has a position. A durable run stores the
	// finished positions with the attempts that finished them, and skips those if they come again.
	Stream string
	// Floor says that all positions below it are finished, so that gaps need not be remembered.
	Floor uint64
	// Hint is whatever the source needs to read the stream again from the start of this batch.
	Hint []byte

	// Parse, if set, completes the inputs with work that need not hold up the reading, such as checking JSON. It may
	// add inputs after the first, for the records that Unparsed counts. The engine runs it for several batches at once,
	// perhaps after Submit has returned, and keeps them in order.
	Parse    func()
	Unparsed struct{ Records, Bytes int } // at most

	Receipt Receipt // optional
	// WantsReplies has the outputs that name no destination put into each Result, as well as sent to `to`.
	WantsReplies bool
	// Collect, if set, takes those replies as they are made, so that no Result holds copies. It is called within
	// the attempt, by many lanes at once, and keeps nothing of the message. The input may yet fail.
	Collect func(input int, reply *plugs.Message)
	// Gate, if set, is called by many lanes at once, before each attempt at an input or at a part of it. It may
	// block for a moment. Pass runs the attempt, Requeue puts it off at no cost, and Repeat ends it as a
	// Duplicate once its sender has been verified.
	Gate func(input int) plugs.Verdict

	before int // inputs at the last Reset
}

// Reset empties the batch, and keeps its memory. The engine calls it.
func (b *Batch) Reset() {
	b.Arena.Reset()
	*b = Batch{Inputs: b.Inputs[:0], Arena: b.Arena, before: len(b.Inputs)}
}

// Warm is [plugs.Arena.Warm] for all of the batch. A fast source calls it just before it adds many inputs.
func (b *Batch) Warm() {
	clear(b.Inputs[len(b.Inputs):max(len(b.Inputs), b.before)])
	b.Arena.Warm()
}

// Add appends an empty input whose message uses the batch's arena. It is valid until the next Add.
func (b *Batch) Add() *Input {
	b.Inputs = slices.Grow(b.Inputs, 1)[:len(b.Inputs)+1]
	input := &b.Inputs[len(b.Inputs)-1]
	*input = Input{}
	input.Message.UseArena(&b.Arena)
	return input
}

// An Input is one message from a source. The engine refuses one that is over the size limit.
type Input struct {
	Message plugs.Message
	// The input is at position To-1 of the stream. From is at most that; positions from it on hold no
	// other input, and are finished with this one.
	From, To uint64
	Line     int
	// Fault, if set, fails the message with this reason before any stage has seen it. One that wraps
	// context.Canceled has the message left instead.
	Fault error
	// Truncated goes with a Fault, and says that the message holds only the start of its body.
	Truncated bool
	// Mended says that the body is an operator's, so that plugs which verify are skipped.
	Mended bool
	// Verified says that it has passed those plugs before, so that they are skipped too.
	Verified bool
	Caller   Caller
	// Key, if not nil, says that the message has been through prepare, key and id already.
	Key []byte
}

// A Caller says who wants to know how an input ends. An input that has one is Parked only if its source is a Recaller
// and the caller asks later.
type Caller uint8

// The sorts of caller.
const (
	NoCaller        Caller = iota
	CallerWaits            // so the input is not tried for ever
	CallerAsksLater        // as with a request that was accepted with a token
)

// A Receipt is told what became of each input of a batch, by its index. The committer of the batch's
// partition calls it, so it must not block for long. Each input gets Record and then Settle, or, if its outcome
// is Left, Settle alone; that may follow a Record whose write failed.
type Receipt interface {
	// Record is called before the write that holds the outcome, and may add to it. For a failure it
	// reports whether the sender will be told, in which case no dead letter is made.
	Record(input int, result *Result, writes *kv.Writes) (told bool)
	// Settle is called once that write is safe. It is the time to acknowledge or to reply.
	Settle(input int, result *Result)
}

// A Result is how an input ended. It is valid only during the call, but for Replies and what they hold.
type Result struct {
	Outcome plugs.Outcome
	Replies []plugs.Message
	Failure *Failure // of an outcome of Failed
	// Skipped says that the input's position was finished before. Its outcome is Duplicate.
	Skipped bool
	// Parked says that the input is stored behind its stuck key, and has no outcome yet. Unless Outcome is Left
	// it is to be acknowledged like any other, and the receipt hears no more of it, but see Recaller.
	Parked bool
	// RememberedUntil is when the dedup marks that the input made expire, if it made any.
	RememberedUntil time.Time
}

// A Failure is why a message failed.
type Failure struct {
	Err      error
	Stage    string // if empty, no dead letter is made; so it is for a split message, whose failed part has the letter
	Attempts int
	Cause    Cause
	Verified bool // the route has plugs that verify, and the message had passed them
}

// A Cause is a sort of failure.
type Cause uint8

// The causes.
const (
	Malformed Cause = iota // it could not be read, or has no key
	Rejected               // a stage rejected it
	Exhausted              // its attempts ran out
)
