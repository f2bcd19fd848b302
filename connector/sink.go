package connector

import (
	"context"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

// SinkSettings are a sink's table in the TOML file. Equal settings mean the same sink.
type SinkSettings interface {
	// String names the sink for people. It holds no secret.
	String() string
	Traits() SinkTraits
	// Open claims what is local, such as a file. It may check a server for a few seconds, but does not fail
	// because that is down.
	Open(env Env) (Sink, error)
}

// SinkTraits say what a sink can do. Each may be left out.
type SinkTraits struct {
	// BodiesOnly says that it writes bodies alone, so its messages need no ids.
	BodiesOnly bool
	// Concurrency, if set, is how many calls of Send may be under way. Each then has one output, which is at the
	// same address on every try. The engine keeps each key's order, and a key whose output fails waits alone.
	Concurrency int
	// Unordered goes with Concurrency, and says that even a key's order may be lost.
	Unordered bool
	// Linger is for a sink with no Concurrency that would rather have many outputs in a call than have them at once.
	Linger Linger
	// Locate is for a sink that places output by its key or its time. It is called before Admit, and as that is, for
	// output that the sink is chosen for; not for output that a reload or a replay brings to it.
	Locate func(message *plugs.Message, key []byte, at time.Time) error
	// Places is for a sink with no Concurrency that wants each output's Place.
	Places bool
	// WorstMemory returns the most that the sink holds beside the route's queues, if that is more than a message.
	WorstMemory func(limits *plugs.Limits) plugs.Size
}

// A Linger holds output back for a time, unless that many outputs or bytes gather first, or no more can come.
type Linger struct {
	For     time.Duration
	Outputs int
	Size    plugs.Size
}

// An Admitter checks output before it is committed.
type Admitter interface {
	// Admit is called within the attempt, by many lanes at once. It returns an error for a message that
	// the sink could never take, and may change the message into the form that Send wants. It must be
	// idempotent: it runs again on output that was stored, after a restart, a reload or a replay.
	Admit(message *plugs.Message) error
}

// A Sink takes a route's committed output, from all its partitions.
type Sink interface {
	Admitter
	// Send delivers the outputs that are not Done, keeping the order of each key's. Returning nil says
	// that the receiver has all but the refused ones safely. After an error that is not Fatal it is called
	// again with the same outputs, with back-off, so it marks those that need not be sent again. It
	// returns soon after ctx ends, and keeps nothing of the outputs.
	Send(ctx context.Context, outputs []Output) error
	Close() error
}

// An Output is a committed message on its way to a sink. Unless the sink writes bodies only it has an id, which
// is the same each time that it is sent.
type Output struct {
	Key     []byte // the route's key; empty if it has none
	Message plugs.Message
	Place   *Place // if the sink's traits ask for it
	Record  []byte // Message as plugs.Message.AppendRecord gave it, when it was committed
	Done    bool
	Retries int   // for its dead letter; the engine sets it
	Refusal error // with Done: the receiver will never take it, so it becomes a dead letter
}

// A Resumer is a sink that can see what it has written, so that a durable run writes each output once.
type Resumer interface {
	// Resume is called in a durable run for each partition, before any Send of that one's output. It marks as Done those of the waiting outputs
	// that were written, going by the mark that was last kept for outputs that start as these do, if any.
	// keep stores a mark safely. It is for use within Resume, if there is a mark, and within Send.
	Resume(mark []byte, outputs []Output, keep func(mark []byte) error) error
}
