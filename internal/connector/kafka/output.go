package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// An outlet turns a route's output into records, for a sink of its own or for a shard's transactions.
type outlet struct {
	*sinkSettings
	unordered bool
	known     sync.Map     // *topic by name
	leastRoom atomic.Int64 // of any topic so far; 0 until one has been found
}

func (o *outlet) topicOf(message *plugs.Message) (string, error) {
	if o.TopicFrom.IsZero() {
		return o.Topic, nil
	}
	named, err := message.Identity(o.TopicFrom)
	switch name := string(named); {
	case err != nil:
		return "", err
	case name == "" && o.Topic == "":
		return "", fmt.Errorf("the message names no topic in %s, and the sink has none of its own", o.TopicFrom)
	case name == "":
		return o.Topic, nil
	case !o.allows(name):
		return "", fmt.Errorf("the topic %.300q is not among the sink's topics", name)
	default:
		return name, checkTopicName(name)
	}
}

func (o *outlet) recall(name string) *topic {
	known, _ := o.known.Load(name)
	t, _ := known.(*topic)
	return t
}

// Admit checks what is known already. It asks no broker, as a lane must not wait for one.
func (o *outlet) Admit(message *plugs.Message) error {
	name, err := o.topicOf(message)
	if err != nil {
		return err
	}
	if o.TopicFrom.IsZero() {
		dropUnwritten(message)
	}
	size := recordSize(message)
	if size <= int(o.leastRoom.Load()) {
		return nil
	}
	if t := o.recall(name); t != nil && size > t.room() && t.fresh() {
		return t.tooLarge(size)
	}
	return nil
}

// address shows take each output that is still to be sent, with its topic. It refuses those that no topic
// would take.
func (o *outlet) address(ctx context.Context, p *producer, outputs []connector.Output, take func(*topic, *connector.Output)) (err error) {
	var t *topic
	missing := map[string]error{}
	for i := range outputs {
		output := &outputs[i]
		if output.Done {
			continue
		}
		name, refusal := o.topicOf(&output.Message)
		if refusal == nil && (t == nil || t.name != name) && missing[name] == nil {
			t, err = o.lookUp(ctx, p, name)
			if name != o.Topic && (errors.Is(err, errNoTopic) || errors.Is(err, kerr.TopicAuthorizationFailed)) {
				missing[name] = err
			} else if err != nil {
				return err
			}
		}
		if refusal = cmp.Or(refusal, missing[name]); refusal == nil {
			refusal = t.refusal(output)
		}
		if output.Done, output.Refusal = refusal != nil, refusal; refusal == nil {
			take(t, output)
		}
	}
	return nil
}

func (o *outlet) lookUp(ctx context.Context, p *producer, name string) (t *topic, err error) {
	if t = o.recall(name); t == nil || !t.fresh() {
		if t, err = o.find(ctx, p.Client, wanted{name: name}); err != nil {
			return nil, fatalAtFirst(err, o.leastRoom.Load() != 0)
		}
		o.known.Store(name, t)
		o.leastRoom.Store(min(cmp.Or(o.leastRoom.Load(), largestBatch), int64(t.room())))
	}
	if !p.learn(t) {
		return nil, fmt.Errorf("max.message.bytes of the topic %s has changed", name)
	}
	return t, nil
}

func (t *topic) fresh() bool { return time.Since(t.learned) < time.Minute }

func (t *topic) refusal(output *connector.Output) error {
	if size := recordSize(&output.Message) + len(output.Key); size > t.room() {
		return t.tooLarge(size)
	}
	if len(output.Key) == 0 && t.compacted {
		return fmt.Errorf("the topic %s is compacted, and takes no record without a key", t.name)
	}
	return nil
}

func (t *topic) tooLarge(size int) error {
	return fmt.Errorf("the record has %d bytes, and the topic %s takes %d (its max.message.bytes)", size, t.name, t.room())
}

// add appends an output's record, which points into it.
func (o *outlet) add(d *draft, to *topic, output *connector.Output) {
	record := d.add(to.name, byKey, output.Key, output.Message.Body())
	if len(record.Key) == 0 {
		// One ordered stream stays in order only in one partition.
		if record.Key = nil; !o.unordered {
			record.Partition = 0
		}
	}
	if len(record.Value) == 0 {
		if record.Value = []byte{}; o.Tombstones {
			record.Value = nil
		}
	}
	d.addHeaders(record, &output.Message)
}
