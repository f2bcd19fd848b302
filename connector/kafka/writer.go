package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A writer turns a route's output into records, for a sink's own producer or for a task's transactions.
type writer struct {
	*sinkSettings
	known        sync.Map     // *topic by name
	leastMaxSize atomic.Int64 // of any topic so far; 0 until one has been found
}

func (w *writer) topicOf(message *plugs.Message) (string, error) {
	if w.TopicFrom.IsZero() {
		return w.Topic, nil
	}
	named, err := message.Identity(w.TopicFrom)
	switch name := string(named); {
	case err != nil:
		return "", err
	case name == "" && w.Topic == "":
		return "", fmt.Errorf("the message names no topic in %s, and the sink has none of its own", w.TopicFrom)
	case name == "":
		return w.Topic, nil
	case !w.allows(name):
		return "", fmt.Errorf("the topic %.300q is not among the sink's topics", name)
	default:
		return name, checkTopicName(name)
	}
}

func (w *writer) cached(name string) *topic {
	known, _ := w.known.Load(name)
	t, _ := known.(*topic)
	return t
}

// Admit checks what is known already. It asks no broker, as a lane must not wait for one.
func (w *writer) Admit(message *plugs.Message) error {
	name, err := w.topicOf(message)
	if err != nil {
		return err
	}
	if w.TopicFrom.IsZero() {
		message.TrimLabels(isUnwritten) // so that they need not be packed on the way to the record
	}
	if message.Size() <= int(w.leastMaxSize.Load()) {
		return nil
	}
	if t := w.cached(name); t != nil && t.fresh() {
		// The route's key is not known here, and Send reports a wrong timestamp.
		record, _ := w.encode(new(encoder), t, new(connector.Shape), &connector.Output{Message: *message})
		if size := sizeOf(record) - len(record.Key); size > t.maxRecordSize() {
			return t.tooLarge(size)
		}
	}
	return nil
}

func isUnwritten(label *plugs.Label) bool {
	return label.Kind == plugs.KindSource ||
		label.Kind == plugs.KindAttribute && (string(label.Name) == topicAttribute || string(label.Name) == offsetAttribute)
}

// addOutputs adds a record for each output that is still to be sent, but refuses those that no topic would take.
func (w *writer) addOutputs(ctx context.Context, client *kgo.Client, list *recordList, shape *connector.Shape, outputs []connector.Output, added func(*queue)) (err error) {
	var t *topic
	missing, now := map[string]error{}, time.Now()
	for i := range outputs {
		output := &outputs[i]
		if output.Done {
			continue
		}
		name, refusal := w.topicOf(&output.Message)
		if refusal == nil && (t == nil || t.name != name) && missing[name] == nil {
			t, err = w.lookUp(ctx, client, name)
			if name != w.Topic && refusesTopic(err) {
				missing[name] = err
			} else if err != nil {
				return err
			}
		}
		if refusal = cmp.Or(refusal, missing[name]); refusal == nil {
			record, err := w.encode(&list.encoder, t, shape, output)
			if refusal = cmp.Or(err, t.refusal(record, now)); refusal == nil {
				added(list.add(t, record))
			}
		}
		output.Done, output.Refusal = refusal != nil, refusal
	}
	return nil
}

func (w *writer) lookUp(ctx context.Context, client *kgo.Client, name string) (t *topic, err error) {
	if t = w.cached(name); t == nil || !t.fresh() {
		if t, err = w.find(ctx, client, topicSpec{name: name}); err != nil {
			return nil, fatalAtFirst(err, w.leastMaxSize.Load() != 0)
		}
		w.known.Store(name, t)
		w.leastMaxSize.Store(min(cmp.Or(w.leastMaxSize.Load(), largestBatch), int64(t.maxRecordSize())))
	}
	return t, nil
}

func (t *topic) fresh() bool { return time.Since(t.learned) < time.Minute }
