package connector

import (
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A Shard is a part of a source that has a state of its own, such as a Kafka partition, and that can move
// between hosts. The engine runs a copy of the route for it, with the same stages and counts.
type Shard struct {
	Name string
	// Space holds all that the copy keeps. The committer makes one Apply with sync for each group of
	// attempts, after Receipt.Record and before Receipt.Settle. An error from the store fails the copy.
	Space  kv.Space
	Source Source
	// Owns reports whether the state of a key is in this shard.
	Owns func(key []byte) bool
	// Check, if set, is shown each key as it is read, with the message as it arrived. An error fails the
	// message, whose state would be in another shard.
	Check func(key []byte, arrived *plugs.Message) error
	// Adopt may return a sink to stand in for one of the route's. The committer itself sends to that one,
	// just before the Apply with sync, so that both can be one transaction; nothing is stored for it.
	// The outputs' bytes stay valid until that Apply returns. An error from its Send fails the copy.
	Adopt func(settings SinkSettings) Sink
	// Rekey, if set, has the copy stop after prepare, key and id, and send each message there as if to
	// an adopted sink. Only its failures are counted; the rest are when they come back with Input.Key.
	Rekey Sink
}
